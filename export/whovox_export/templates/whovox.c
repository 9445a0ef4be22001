/* The API of whovox.h. All signal processing and scoring is in whovox_kernels.h. */
#include "whovox_kernels.h"

#define TAG(a, b, c, d) ((uint32_t)(a) | (uint32_t)(b) << 8 | (uint32_t)(c) << 16 | (uint32_t)(d) << 24)
#define BLOB_MAGIC @MAGIC@u
#define BLOB_VERSION @VERSION@u
#define RECORD_MAGIC TAG('W', 'V', 'X', 'S')
#define RECORD_VERSION 1u
#define SECTION_HEADER_SIZE 8u /* bytes: the tag and the payload size */
#define MAX_DECISION_AGE (1 << 30) /* samples */
#define MAX_THRESHOLD_Q8 (1 << 28)
#define CLIPPING_MAGNITUDE 32440 /* 99% of full scale */

enum { MODE_STREAMING, MODE_UTTERANCE, MODE_ENROLLING };

/* A static assertion that whovox.h and the kernels give the reasons the same values. */
typedef char assert_reasons_match[WHOVOX_REASON_BELOW_THRESHOLD == (int)BELOW_THRESHOLD &&
                                  WHOVOX_REASON_AMBIGUOUS == (int)AMBIGUOUS &&
                                  WHOVOX_REASON_INSUFFICIENT_SPEECH == (int)INSUFFICIENT_SPEECH &&
                                  WHOVOX_REASON_NO_SPEAKERS == (int)NO_SPEAKERS ? 1 : -1];

typedef struct byte_span {
    const uint8_t *bytes;
    uint32_t size;
} byte_span;

/* ---- Validation of blobs and records ---- */

/* Return the CRC-32 of `bytes`, with zlib's polynomial. */
MINSIZE static uint32_t compute_crc32(const uint8_t *bytes, uint32_t size)
{
    uint32_t crc = 0xFFFFFFFFu;
    for (uint32_t index = 0; index < size; index++) {
        crc ^= bytes[index];
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ (0xEDB88320u & (0u - (crc & 1u)));
        }
    }
    return ~crc;
}

/* Return the CRC-32 of all bytes of a blob or record after the `checksum` field of its `header`. */
MINSIZE static uint32_t compute_container_checksum(const whovox_header *header)
{
    const uint32_t offset = offsetof(whovox_header, version);
    return compute_crc32((const uint8_t *)header + offset, header->size - offset);
}

MINSIZE static whovox_status check_header(const void *data, size_t size, uint32_t magic, uint32_t version)
{
    if (data == NULL) return WHOVOX_BAD_MAGIC;
    if ((uintptr_t)data % 4 != 0) return WHOVOX_MISALIGNED;
    if (size < sizeof(whovox_header)) return WHOVOX_TRUNCATED;
    const whovox_header *header = (const whovox_header *)data;
    if (header->magic != magic) return WHOVOX_BAD_MAGIC;
    if (header->size > size) return WHOVOX_TRUNCATED;
    if (header->size < sizeof *header || header->size % 4 != 0) return WHOVOX_MALFORMED;
    if (header->checksum != compute_container_checksum(header)) return WHOVOX_BAD_CHECKSUM;
    return header->version == version ? WHOVOX_OK : WHOVOX_BAD_VERSION;
}

/* Set `payload` to the next section of `input`, whose size is a multiple of 4, and advance `input`.
 * Returns false if the section has another `tag`, or extends beyond `input`. */
MINSIZE static bool read_section(byte_span *input, uint32_t tag, byte_span *payload)
{
    const uint32_t *words = (const uint32_t *)(const void *)input->bytes;
    if (input->size < SECTION_HEADER_SIZE || words[0] != tag || words[1] > input->size - SECTION_HEADER_SIZE) {
        return false;
    }
    payload->bytes = input->bytes + SECTION_HEADER_SIZE;
    payload->size = words[1];
    const uint32_t section_size = SECTION_HEADER_SIZE + ((payload->size + 3) & ~3u);
    input->bytes += section_size;
    input->size -= section_size;
    return true;
}

/* Return the size of `name` with its NUL, or 0 if it is empty or that exceeds `max_size`. */
MINSIZE static uint32_t get_name_size(const char *name, uint32_t max_size)
{
    uint32_t length = 0;
    while (length < max_size && name[length] != '\0') length++;
    return length > 0 && length < max_size ? length + 1 : 0;
}

MINSIZE static whovox_status check_record(const whovox *vox, const void *data, size_t size)
{
    if (vox->base == NULL) return WHOVOX_NOT_INITIALISED;
    const whovox_status status = check_header(data, size, RECORD_MAGIC, RECORD_VERSION);
    if (status != WHOVOX_OK) return status;
    if (((const whovox_header *)data)->size != sizeof(whovox_record)) return WHOVOX_MALFORMED;
    const whovox_record *record = (const whovox_record *)data;
    if (record->fingerprint != vox->fingerprint) return WHOVOX_OTHER_BASE;
    const bool is_valid = get_name_size(record->name, WHOVOX_NAME_SIZE) > 0 &&
                          is_enrolment_valid(vox->base, &record->stats) &&
                          record->speaker_template.frame_count == record->stats.frame_count;
    return is_valid ? WHOVOX_OK : WHOVOX_MALFORMED;
}

MINSIZE static uint32_t compute_name_checksum(const char *name)
{
    return compute_crc32((const uint8_t *)name, get_name_size(name, WHOVOX_NAME_SIZE));
}

/* Return whether `record` was added under a name other than `name`. This compares checksums because
 * the name is stored only in the record, which the caller may have overwritten since. */
MINSIZE static bool is_used_by_other_speaker(const whovox *vox, const whovox_record *record, const char *name)
{
    for (int32_t speaker = 0; speaker < vox->speaker_count; speaker++) {
        if (vox->templates[speaker] == &record->speaker_template) {
            return vox->names[speaker].checksum != compute_name_checksum(name);
        }
    }
    return false;
}

/* ---- Initialisation ---- */

/* These replace memset and memcpy, so that a bare-metal build needs no C library. `volatile` stops
 * the compiler from turning the loops back into calls. */
MINSIZE static void clear_bytes(void *destination, size_t size)
{
    for (volatile uint8_t *byte = (volatile uint8_t *)destination; size > 0; size--) *byte++ = 0;
}

MINSIZE static void copy_bytes(void *destination, const void *source, size_t size)
{
    for (size_t index = 0; index < size; index++) {
        ((volatile uint8_t *)destination)[index] = ((const uint8_t *)source)[index];
    }
}

/* Switch to `mode`, and discard the statistics and the decision. The noise floor is kept. */
MINSIZE static void enter_mode(whovox *vox, uint8_t mode)
{
    if (vox->base != NULL) begin_utterance(&vox->state, vox->base);
    vox->mode = mode;
    vox->has_scores = false;
    vox->decision_age = 0;
}

/* The default threshold depends on the speaker count, and a decision refers to a speaker index. */
MINSIZE static void handle_speaker_list_change(whovox *vox)
{
    whovox_set_threshold(vox, vox->requested_threshold_q8);
    if (vox->mode == MODE_STREAMING) enter_mode(vox, MODE_STREAMING);
}

MINSIZE whovox_status whovox_init(whovox *vox, const void *blob, size_t size)
{
    clear_bytes(vox, sizeof *vox);
    const whovox_status status = check_header(blob, size, BLOB_MAGIC, BLOB_VERSION);
    if (status != WHOVOX_OK) return status;

    const whovox_header *header = (const whovox_header *)blob;
    byte_span input = {(const uint8_t *)(header + 1), header->size - (uint32_t)sizeof *header};
    byte_span parameters, templates, names;
    if (!read_section(&input, TAG('B', 'A', 'S', 'E'), &parameters) ||
        !read_section(&input, TAG('R', 'O', 'W', 'S'), &templates) ||
        !read_section(&input, TAG('N', 'A', 'M', 'E'), &names)) {
        return WHOVOX_MALFORMED;
    }
    const whovox_base_parameters *base = (const whovox_base_parameters *)(const void *)parameters.bytes;
    if (parameters.size < sizeof *base) return WHOVOX_MALFORMED;
    if (!WHOVOX_ENCODERS && is_encoder(base)) return WHOVOX_NO_ENCODERS;
#if WHOVOX_ENCODERS
    /* Validation reads the layers' descriptors, so they must be inside the section. */
    if ((uint32_t)base->layer_count > (parameters.size - sizeof *base) / (4 * DESCRIPTOR_WORDS)) {
        return WHOVOX_MALFORMED;
    }
#endif
    if (!is_base_valid(base) || parameters.size != sizeof *base + 4 * (uint32_t)count_weight_words(base)) {
        return WHOVOX_MALFORMED;
    }
#if WHOVOX_ENCODERS
    if (is_encoder(base) && 4 * (size_t)count_workspace_pairs(base) > sizeof vox->state.encoder.workspace) {
        return WHOVOX_NO_ENCODERS;
    }
#endif
    int32_t speaker_count = 0;
    for (; templates.size > 0; speaker_count++) {
        const uint32_t name_size = get_name_size((const char *)names.bytes, names.size);
        if (name_size == 0 || templates.size < sizeof(whovox_speaker_template)) return WHOVOX_MALFORMED;
        if (speaker_count == WHOVOX_MAX_SPEAKERS) return WHOVOX_FULL;
        vox->templates[speaker_count] = (const whovox_speaker_template *)(const void *)templates.bytes;
        vox->names[speaker_count].text = (const char *)names.bytes;
        templates.bytes += sizeof(whovox_speaker_template);
        templates.size -= (uint32_t)sizeof(whovox_speaker_template);
        names.bytes += name_size;
        names.size -= name_size;
    }
    if (names.size > 0) return WHOVOX_MALFORMED;

    vox->base = base;
    vox->blob_size = (uint32_t)(templates.bytes - parameters.bytes);
    const uint32_t offset = offsetof(whovox_base_parameters, frontend);
    vox->fingerprint = compute_crc32(parameters.bytes + offset, parameters.size - offset) ^ (uint32_t)base->fingerprint_mask;
    vox->speaker_count = speaker_count;
    whovox_set_threshold(vox, WHOVOX_DEFAULT_THRESHOLD);
    return WHOVOX_OK;
}

MINSIZE void whovox_reset(whovox *vox)
{
    clear_bytes(&vox->state, sizeof vox->state);
    enter_mode(vox, MODE_STREAMING);
}

MINSIZE void whovox_set_threshold(whovox *vox, int32_t threshold_q8)
{
    vox->requested_threshold_q8 = threshold_q8;
    vox->threshold_q8 = threshold_q8 == WHOVOX_DEFAULT_THRESHOLD && vox->base != NULL
                            ? compute_default_threshold_q8(vox->base, vox->speaker_count)
                            : max_int32(-MAX_THRESHOLD_Q8, min_int32(threshold_q8, MAX_THRESHOLD_Q8));
}

/* ---- Identification ---- */

/* Return the part of `count` samples that one call of a kernel can take. */
MINSIZE static int32_t limit_chunk_length(size_t count)
{
    return sizeof count <= 4 || count < INT32_MAX ? (int32_t)count : INT32_MAX;
}

MINSIZE bool whovox_push(whovox *vox, const int16_t *samples, size_t count)
{
    bool has_changed = false;
    if (vox->mode == MODE_ENROLLING) enter_mode(vox, MODE_STREAMING);
    while (count > 0 && vox->base != NULL) {
        int32_t length = limit_chunk_length(count), change_offset = 0;
        if (vox->mode == MODE_UTTERANCE) {
            accumulate_utterance(&vox->state, vox->base, samples, length);
        } else {
            change_offset = track_samples(&vox->state, vox->base, vox->templates, vox->speaker_count,
                                          vox->threshold_q8, vox->scores_q8, samples, length);
        }
        vox->decision_age =
            length < MAX_DECISION_AGE - vox->decision_age ? vox->decision_age + length : MAX_DECISION_AGE;
        if (change_offset > 0) {
            has_changed = true;
            length = change_offset;
            vox->decision_age = 0;
            vox->has_scores = vox->state.decision.status != STATUS_SILENCE;
        }
        samples += length;
        count -= (size_t)length;
    }
    return has_changed;
}

MINSIZE whovox_answer whovox_read(const whovox *vox)
{
    const whovox_decision_state *decision = &vox->state.decision;
    whovox_answer answer;
    answer.state = decision->status;
    answer.likeliest = decision->status == STATUS_SILENCE ? -1 : decision->speaker_index;
    answer.speaker = decision->status == STATUS_SPEAKER ? decision->speaker_index : -1;
    answer.name = whovox_name(vox, answer.speaker);
    answer.score_q8 = answer.likeliest < 0 ? 0 : decision->score_q8;
    answer.age = vox->decision_age;
    answer.reason = decision->status == STATUS_UNKNOWN ? decision->reason : WHOVOX_REASON_NONE;
    return answer;
}

MINSIZE const char *whovox_get_reason_name(int32_t reason)
{
    /* Characters, not pointers, which would need relocation in position-independent code. */
    static const char names[][20] = {"below_threshold", "ambiguous", "insufficient_speech", "no_speakers"};
    return reason > WHOVOX_REASON_NONE && reason <= WHOVOX_REASON_NO_SPEAKERS ? names[reason - 1] : NULL;
}

MINSIZE int32_t whovox_score(const whovox *vox, int32_t speaker)
{
    return vox->has_scores && whovox_name(vox, speaker) != NULL ? vox->scores_q8[speaker] : INT32_MIN;
}

MINSIZE void whovox_begin_utterance(whovox *vox)
{
    enter_mode(vox, MODE_UTTERANCE);
}

MINSIZE whovox_answer whovox_finish_utterance(whovox *vox)
{
    if (vox->mode == MODE_UTTERANCE && vox->base != NULL) {
        decide_utterance(&vox->state, vox->base, vox->templates, vox->speaker_count,
                         vox->threshold_q8, vox->scores_q8);
    } else {
        enter_mode(vox, MODE_STREAMING); /* Without an utterance, the answer is silence. */
    }
    const whovox_answer answer = whovox_read(vox);
    enter_mode(vox, MODE_STREAMING);
    vox->has_scores = answer.state != STATUS_SILENCE;
    return answer;
}

/* ---- The speaker list ---- */

MINSIZE int32_t whovox_speaker_count(const whovox *vox)
{
    return vox->speaker_count;
}

MINSIZE const char *whovox_name(const whovox *vox, int32_t speaker)
{
    if (speaker < 0 || speaker >= vox->speaker_count) return NULL;
    const char *address = (const char *)vox->templates[speaker];
    if ((uintptr_t)address - (uintptr_t)vox->base < vox->blob_size) return vox->names[speaker].text;
    return address - offsetof(whovox_record, speaker_template) + offsetof(whovox_record, name);
}

MINSIZE int32_t whovox_find(const whovox *vox, const char *name)
{
    for (int32_t speaker = 0; speaker < vox->speaker_count; speaker++) {
        const char *enrolled_name = whovox_name(vox, speaker);
        for (size_t index = 0; enrolled_name[index] == name[index]; index++) {
            if (name[index] == '\0') return speaker;
        }
    }
    return -1;
}

MINSIZE whovox_status whovox_add(whovox *vox, const void *record, size_t size)
{
    const whovox_status status = check_record(vox, record, size);
    if (status != WHOVOX_OK) return status;
    const whovox_record *valid_record = (const whovox_record *)record;
    if (is_used_by_other_speaker(vox, valid_record, valid_record->name)) return WHOVOX_RECORD_IN_USE;
    int32_t speaker = whovox_find(vox, valid_record->name);
    if (speaker < 0) {
        if (vox->speaker_count == WHOVOX_MAX_SPEAKERS) return WHOVOX_FULL;
        speaker = vox->speaker_count++;
    }
    vox->templates[speaker] = &valid_record->speaker_template;
    vox->names[speaker].checksum = compute_name_checksum(valid_record->name);
    handle_speaker_list_change(vox);
    return WHOVOX_OK;
}

MINSIZE whovox_status whovox_forget(whovox *vox, int32_t speaker)
{
    if (vox->base == NULL) return WHOVOX_NOT_INITIALISED;
    if (whovox_name(vox, speaker) == NULL) return WHOVOX_NO_SUCH_SPEAKER;
    const size_t move_count = (size_t)(--vox->speaker_count - speaker);
    copy_bytes(vox->templates + speaker, vox->templates + speaker + 1, move_count * sizeof vox->templates[0]);
    copy_bytes(vox->names + speaker, vox->names + speaker + 1, move_count * sizeof vox->names[0]);
    handle_speaker_list_change(vox);
    return WHOVOX_OK;
}

/* ---- Enrolment ---- */

/* Open `record` under `name`, with a copy of `stats`, or with empty statistics if that is NULL.
 * Both may point into `record`. Its template may be in use, so only whovox_enrol_finish writes it.
 * The noise floor is reset, as it is for each recording on the host. */
MINSIZE static whovox_status start_enrolment(whovox *vox, whovox_record *record, const char *name,
                                             const whovox_enrolment_stats *stats)
{
    if (is_used_by_other_speaker(vox, record, name)) return WHOVOX_RECORD_IN_USE;
    const uint32_t name_size = get_name_size(name, WHOVOX_NAME_SIZE);
    copy_bytes(record->name, name, name_size);
    clear_bytes(record->name + name_size, WHOVOX_NAME_SIZE - name_size);
    if (stats == NULL) {
        clear_bytes(&record->stats, sizeof record->stats);
    } else {
        copy_bytes(&record->stats, stats, sizeof record->stats);
    }
    record->header.magic = 0; /* The record is invalid until it is finished. */
    record->header.size = (uint32_t)record->stats.frame_count;
    record->fingerprint = vox->fingerprint;
    whovox_reset(vox);
    vox->mode = MODE_ENROLLING;
    return name_size > 0 ? WHOVOX_OK : WHOVOX_BAD_NAME;
}

MINSIZE whovox_status whovox_enrol_begin(whovox *vox, whovox_record *record, const char *name)
{
    return vox->base == NULL ? WHOVOX_NOT_INITIALISED : start_enrolment(vox, record, name, NULL);
}

MINSIZE whovox_status whovox_enrol_resume(whovox *vox, whovox_record *record, const void *stored, size_t size)
{
    const whovox_status status = check_record(vox, stored, size);
    if (status != WHOVOX_OK) return status;
    const whovox_record *valid_record = (const whovox_record *)stored;
    return start_enrolment(vox, record, valid_record->name, &valid_record->stats);
}

MINSIZE static bool is_record_open(const whovox *vox, const whovox_record *record)
{
    return vox->base != NULL && record->header.magic == 0 && record->fingerprint == vox->fingerprint;
}

MINSIZE static bool has_enough_speech(const whovox *vox, const whovox_record *record)
{
    const int32_t initial_frame_count = (int32_t)record->header.size;
    const int32_t added_samples = (record->stats.frame_count - initial_frame_count) * get_frame_period(vox->base);
    return added_samples >= (initial_frame_count > 0 ? MIN_ADDED_SPEECH_SAMPLES : MIN_SPEECH_SAMPLES);
}

MINSIZE whovox_progress whovox_enrol_push(whovox *vox, whovox_record *record, const int16_t *samples, size_t count)
{
    whovox_progress progress;
    int32_t speech_samples = 0;
    progress.enough = false;
    if (is_record_open(vox, record)) {
        if (vox->mode != MODE_ENROLLING) enter_mode(vox, MODE_ENROLLING);
        for (int32_t length; (length = limit_chunk_length(count)) > 0; samples += length, count -= (size_t)length) {
            accumulate_enrolment(&vox->state, vox->base, &record->stats, samples, length);
        }
        speech_samples = record->stats.frame_count * get_frame_period(vox->base);
        progress.enough = has_enough_speech(vox, record);
    }
    progress.speech_ms = speech_samples / (WHOVOX_RATE / 1000);
    progress.percent = min_int32(speech_samples / (ADVISED_SPEECH_SAMPLES / 100), 100);
    return progress;
}

MINSIZE whovox_status whovox_enrol_finish(whovox *vox, whovox_record *record)
{
    if (vox->base == NULL) return WHOVOX_NOT_INITIALISED;
    if (!is_record_open(vox, record)) return WHOVOX_MALFORMED;
    if (record->name[0] == '\0') return WHOVOX_BAD_NAME;
    if (!has_enough_speech(vox, record)) return WHOVOX_TOO_LITTLE_SPEECH;
    clear_bytes(&record->speaker_template, sizeof record->speaker_template);
    compute_template(vox->base, &record->stats, &record->speaker_template);
    record->header.magic = RECORD_MAGIC;
    record->header.version = RECORD_VERSION;
    record->header.size = sizeof *record;
    record->header.checksum = compute_container_checksum(&record->header);
    enter_mode(vox, MODE_STREAMING);
    return WHOVOX_OK;
}

/* ---- Level metering ---- */

MINSIZE whovox_level whovox_measure(const int16_t *samples, size_t count)
{
    const int32_t length = min_int32(limit_chunk_length(count), 65535);
    int32_t sum = 0, peak = 0, clipped_count = 0;
    for (int32_t index = 0; index < length; index++) {
        sum += samples[index];
        peak = max_int32(peak, abs_int32(samples[index]));
        clipped_count += abs_int32(samples[index]) >= CLIPPING_MAGNITUDE;
    }
    const int32_t dc_offset = sum / max_int32(length, 1);
    uint64_t energy = 0;
    for (int32_t index = 0; index < length; index++) {
        const uint32_t deviation = (uint32_t)abs_int32(samples[index] - dc_offset);
        energy += deviation * deviation;
    }
    int32_t exponent = -30; /* Full scale has a power of 2^30. */
    for (; energy > INT32_MAX; energy >>= 1) exponent++;
    whovox_level level = {-96 * 256, dc_offset, peak, clipped_count};
    if (energy > 0) {
        const int32_t log_power_q8 = log2_q8((int32_t)energy) - log2_q8(length) + 256 * exponent;
        level.rms_db_q8 = max_int32(level.rms_db_q8, (log_power_q8 * 12330) >> 12); /* 3.0103 dB per bit */
    }
    return level;
}
