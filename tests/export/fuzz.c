/* A libFuzzer target. Each input is loaded as a blob and seeds mutations of a record, and the API
 * then runs on speech.raw. Sizes and checksums are recomputed, so that inputs pass validation. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "whovox.h"

static int16_t speech[48000];
static whovox_record valid_record;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Most of a blob is weights, which are always valid, so half of the mutations are in its prefix. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    const size_t prefix_size = seed & 2 ? 96 : 1800;
    if (seed & 1 || size < prefix_size) return LLVMFuzzerMutate(data, size, max_size);
    const size_t offset = (seed >> 2) % (prefix_size - 4);
    LLVMFuzzerMutate(data + offset, 4, 4);
    return size;
}

__attribute__((no_sanitize("coverage", "address", "undefined")))
static void recompute_header(uint8_t *data, size_t size)
{
    whovox_header *header = (whovox_header *)data;
    uint32_t crc = ~0u;
    header->size = (uint32_t)size;
    for (size_t index = 8; index < size; index++) {
        crc ^= data[index];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
    }
    header->checksum = ~crc;
}

static void exercise_api(whovox *vox, size_t count)
{
    whovox_record record;
    whovox_push(vox, speech, count);
    whovox_begin_utterance(vox);
    whovox_push(vox, speech + count, count / 4);
    const char *name = whovox_finish_utterance(vox).name;
    if (name != NULL && whovox_find(vox, name) < 0) abort();
    whovox_enrol_begin(vox, &record, "new");
    whovox_enrol_push(vox, &record, speech, count / 2);
    record.stats.frame_count += 400; /* It reaches the minimum without processing more audio. */
    whovox_enrol_finish(vox, &record);
    whovox_forget(vox, 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    static whovox vox;
    FILE *file = fopen("speech.raw", "rb");
    if (file == NULL || fread(speech, sizeof speech, 1, file) != 1) abort();
    fclose(file);
    whovox_init(&vox, whovox_model, whovox_model_size);
    whovox_enrol_begin(&vox, &valid_record, "valid");
    for (int index = 0; index < 4; index++) whovox_enrol_push(&vox, &valid_record, speech, 48000);
    if (whovox_enrol_finish(&vox, &valid_record) != WHOVOX_OK) abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static whovox vox;
    uint8_t *blob = memcpy(malloc(size), data, size); /* The exact size lets ASan detect overreads. */
    whovox_status status = whovox_init(&vox, blob, size);
    if (status != WHOVOX_OK && size >= sizeof(whovox_header)) {
        recompute_header(blob, size);
        status = whovox_init(&vox, blob, size);
    }
    if (status != WHOVOX_OK) {
        exercise_api(&vox, 1000);
        free(blob);
        return 0;
    }
    whovox_record record = valid_record, resumed;
    record.fingerprint = vox.fingerprint;
    for (size_t index = 0; index < 4; index++) { /* The blob's checksum serves as the random seed. */
        const uint32_t hash = ((whovox_header *)blob)->checksum * (2654435761u + 2 * (uint32_t)index);
        ((uint8_t *)&record)[(hash >> 8) % sizeof record] = (uint8_t)hash;
    }
    recompute_header((uint8_t *)&record, sizeof record);
    whovox_add(&vox, &record, sizeof record);
    if (whovox_enrol_resume(&vox, &resumed, &record, sizeof record) == WHOVOX_OK) {
        whovox_enrol_push(&vox, &resumed, speech, 2000);
    }
    exercise_api(&vox, 16000);
    free(blob);
    return 0;
}
