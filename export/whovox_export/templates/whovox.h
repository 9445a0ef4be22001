/* whovox: speaker identification in C99, with no heap, floating point, globals or operating system.
 *
 *     static whovox vox;
 *     whovox_init(&vox, whovox_model, whovox_model_size);
 *     ...
 *     if (whovox_push(&vox, samples, count)) show(whovox_read(&vox).name);
 *
 * Audio is 16 kHz mono. Scores are in bits, times 256 (Q8): an impostor reaches s bits in about one
 * of 2^s trials. Use one `whovox` from one thread at a time, and not from an interrupt handler. No
 * pointer may be NULL, except where that is stated.
 */
#ifndef WHOVOX_H
#define WHOVOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WHOVOX_RATE @RATE@
#define WHOVOX_MAX_SPEAKERS @MAX_SPEAKERS@ /* from the blob and records together; 12 bytes of RAM each */
#define WHOVOX_ENCODERS @ENCODERS@ /* 1: it accepts a codebook, or an encoder that needs no more RAM; 0: a codebook */
#define WHOVOX_NAME_SIZE 64 /* bytes of a record's name with its NUL; a blob's may be longer */
#define WHOVOX_STATE_SIZE sizeof(whovox)
#define WHOVOX_RECORD_SIZE sizeof(whovox_record)

typedef struct whovox whovox;               /* one audio stream and its enrolled speakers */
typedef struct whovox_record whovox_record; /* one speaker who was enrolled on the device */

typedef enum whovox_status {
    WHOVOX_OK = 0,
    WHOVOX_MISALIGNED = 1,        /* the data's address is not a multiple of 4 */
    WHOVOX_BAD_MAGIC = 2,         /* the data is NULL or of another type, such as erased flash */
    WHOVOX_TRUNCATED = 3,         /* the data's stored size exceeds `size` */
    WHOVOX_BAD_CHECKSUM = 4,      /* the data is corrupt or partly written */
    WHOVOX_BAD_VERSION = 5,       /* the data has another format version: export again */
    WHOVOX_MALFORMED = 6,         /* a size, an index or a parameter is out of range */
    WHOVOX_OTHER_BASE = 7,        /* the record was made with another base: enroll again */
    WHOVOX_FULL = 8,              /* the speaker count would exceed WHOVOX_MAX_SPEAKERS */
    WHOVOX_NO_SUCH_SPEAKER = 9,   /* the speaker index is out of range */
    WHOVOX_BAD_NAME = 10,         /* the name is empty, or does not fit WHOVOX_NAME_SIZE */
    WHOVOX_TOO_LITTLE_SPEECH = 11, /* push more speech, and finish again */
    WHOVOX_NO_ENCODERS = 12,      /* the blob has an encoder, or a larger one: export the library with that model */
    WHOVOX_NOT_INITIALISED = 13,  /* whovox_init has not succeeded on this `whovox` */
    WHOVOX_RECORD_IN_USE = 14     /* `record` was added under another name: see whovox_add */
} whovox_status;

enum { WHOVOX_SILENCE = @SILENCE@, WHOVOX_UNKNOWN = @UNKNOWN@, WHOVOX_SPEAKER = @SPEAKER@ };

/* Why an answer's state is WHOVOX_UNKNOWN. */
enum {
    WHOVOX_REASON_NONE = 0,                /* the state is not WHOVOX_UNKNOWN */
    WHOVOX_REASON_BELOW_THRESHOLD = 1,     /* the best score is below the threshold */
    WHOVOX_REASON_AMBIGUOUS = 2,           /* the two best scores are within the base's margin */
    WHOVOX_REASON_INSUFFICIENT_SPEECH = 3, /* there are too few speech frames for a decision */
    WHOVOX_REASON_NO_SPEAKERS = 4          /* no speaker is enrolled */
};

typedef struct whovox_answer {
    int32_t state;     /* WHOVOX_SILENCE, WHOVOX_UNKNOWN or WHOVOX_SPEAKER */
    int32_t speaker;   /* the accepted speaker's index, or -1 */
    const char *name;  /* that speaker's name in UTF-8, or NULL */
    int32_t likeliest; /* the best speaker, accepted or not; -1 in silence or without speakers */
    int32_t score_q8;  /* the score of `likeliest` */
    int32_t age;       /* samples pushed since `state` or `speaker` changed, up to 2^30 */
    int32_t reason;    /* a WHOVOX_REASON_ constant */
} whovox_answer;

typedef struct whovox_progress {
    int32_t speech_ms; /* speech in the record, without pauses and noise */
    int32_t percent;   /* of the advised duration, up to 100 */
    bool enough;       /* whovox_enrol_finish would accept this duration */
} whovox_progress;

typedef struct whovox_level {
    int32_t rms_db_q8; /* dBFS times 256, without the DC offset; at least -96 dB */
    int32_t offset;    /* the DC offset: the mean of the samples */
    int32_t peak;      /* the largest magnitude */
    int32_t clipped;   /* the number of samples within 1% of full scale */
} whovox_level;

/* ---- Initialisation ---- */

/* The model that was exported with this code. Omit whovox_model.c to use only other blobs. */
extern const uint32_t whovox_model[];
extern const size_t whovox_model_size;

/* Validate `blob` and initialise `vox` with it. It is used in place, so it must outlive `vox`.
 * `size` may be that of a larger partition. After an error, `vox` ignores audio and has no speakers,
 * and every other function that returns a status returns WHOVOX_NOT_INITIALISED. */
whovox_status whovox_init(whovox *vox, const void *blob, size_t size);

/* Reset the audio state, including the noise floor. The speakers and the threshold are kept. */
void whovox_reset(whovox *vox);

/* Set the score that accepts a speaker. The calibrated default rises with the speaker count.
 * WHOVOX_CLOSED_SET accepts the best speaker whenever there is speech, so an impostor gets a name. */
#define WHOVOX_DEFAULT_THRESHOLD INT32_MIN
#define WHOVOX_CLOSED_SET (@CLOSED_SET@)
void whovox_set_threshold(whovox *vox, int32_t threshold_q8);

/* ---- Streaming identification ---- */

/* Process `count` samples, and return whether the state or the accepted speaker changed. A chunk
 * may have any length; one of up to 160 samples contains at most one change. */
bool whovox_push(whovox *vox, const int16_t *samples, size_t count);

/* Return the current decision. */
whovox_answer whovox_read(const whovox *vox);

/* Return the JSON name of `reason`, such as "ambiguous", or NULL for WHOVOX_REASON_NONE. */
const char *whovox_get_reason_name(int32_t reason);

/* Return the score of `speaker` in the last decision or utterance, or INT32_MIN without one. */
int32_t whovox_score(const whovox *vox, int32_t speaker);

/* ---- Utterance identification ---- */

/* Accumulate the following chunks for one decision. The noise floor is kept, and the previous
 * speaker's statistics are discarded. The audio need not be contiguous with the previous audio, so
 * a wake word detector's buffer may be pushed. */
void whovox_begin_utterance(whovox *vox);

/* Return the decision on the utterance. `vox` then resumes streaming, in the silence state. */
whovox_answer whovox_finish_utterance(whovox *vox);

/* ---- The speaker list, indexed from 0 ---- */

int32_t whovox_speaker_count(const whovox *vox);
const char *whovox_name(const whovox *vox, int32_t speaker); /* NULL if there is none */
int32_t whovox_find(const whovox *vox, const char *name);    /* -1 if there is none */

/* Validate a stored `record` and add its speaker, replacing any with the same name. It is used in
 * place, so it must stay unchanged until the speaker is removed or replaced. Until then its memory
 * cannot hold another name: whovox_add, whovox_enrol_begin and whovox_enrol_resume return
 * WHOVOX_RECORD_IN_USE. To enroll several speakers with one whovox_record, add a copy of each. */
whovox_status whovox_add(whovox *vox, const void *record, size_t size);

/* Remove `speaker` until the next whovox_init. Higher indices decrease by one. To remove a speaker
 * permanently, erase the stored record. */
whovox_status whovox_forget(whovox *vox, int32_t speaker);

/* ---- Enrolment: begin or resume, push, finish, store WHOVOX_RECORD_SIZE bytes, add ---- */

/* Start a new enrolment in `record`, which is in RAM. If `record` was added under this `name`, the
 * previous enrolment stays in effect until whovox_enrol_finish succeeds. */
whovox_status whovox_enrol_begin(whovox *vox, whovox_record *record, const char *name);

/* Start from the `stored` record, to add speech to it. `stored` may be `record` itself. */
whovox_status whovox_enrol_resume(whovox *vox, whovox_record *record, const void *stored,
                                  size_t size);

/* Add `count` samples to `record`. Call this instead of whovox_push while enrolling.
 * To cancel, call whovox_push again. */
whovox_progress whovox_enrol_push(whovox *vox, whovox_record *record, const int16_t *samples,
                                  size_t count);

/* Compute the speaker template and the checksum of `record`. */
whovox_status whovox_enrol_finish(whovox *vox, whovox_record *record);

/* ---- Level metering, for microphone bring-up ---- */

/* Return the level of `count` samples. Only the first 65,535 are measured. */
whovox_level whovox_measure(const int16_t *samples, size_t count);

/* ---- Private: defined here only so that the caller can allocate the memory ---- */

@STRUCTS@

typedef struct whovox_header {
    uint32_t magic;
    uint32_t checksum; /* CRC-32 of all following bytes */
    uint32_t version;
    uint32_t size; /* in an unfinished record, the frame count at the start of the enrolment */
} whovox_header;

struct whovox_record {
    whovox_header header;
    uint32_t fingerprint; /* of the base */
    char name[WHOVOX_NAME_SIZE];
    whovox_speaker_template speaker_template;
    whovox_enrolment_stats stats;
};

struct whovox {
    const whovox_base_parameters *base; /* NULL unless whovox_init succeeded */
    uint32_t blob_size; /* bytes from `base` to the end of the blob's templates */
    uint32_t fingerprint;
    int32_t speaker_count;
    int32_t requested_threshold_q8; /* may be WHOVOX_DEFAULT_THRESHOLD */
    int32_t threshold_q8;
    int32_t decision_age; /* samples */
    uint8_t mode;
    bool has_scores;
    const whovox_speaker_template *templates[WHOVOX_MAX_SPEAKERS];
    union {
        const char *text;  /* for a speaker of the blob */
        uint32_t checksum; /* for a record: of its name when it was added */
    } names[WHOVOX_MAX_SPEAKERS];
    int32_t scores_q8[WHOVOX_MAX_SPEAKERS];
    whovox_state state;
};

#ifdef __cplusplus
}
#endif

#endif
