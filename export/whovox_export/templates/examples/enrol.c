/* Enrolls a speaker as a device would. A file simulates a flash page.
 *
 *     enrol NAME RECORD < speech.raw
 *
 * If RECORD exists, the speech is added to it. At each boot, firmware passes its stored records to
 * whovox_add.
 */
#include <stdio.h>

#include "whovox.h"

#define CHUNK_LENGTH 1600

static whovox vox;
static whovox_record record;

static int report_error(const char *subject, whovox_status status)
{
    fprintf(stderr, "%s was rejected: see status %d in whovox.h\n", subject, (int)status);
    return 1;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: enrol NAME RECORD < speech.raw\n");
        return 2;
    }
    whovox_status status = whovox_init(&vox, whovox_model, whovox_model_size);
    if (status != WHOVOX_OK) return report_error("the model", status);

    FILE *file = fopen(argv[2], "rb");
    if (file == NULL) {
        status = whovox_enrol_begin(&vox, &record, argv[1]);
        if (status != WHOVOX_OK) return report_error(argv[1], status);
    } else {
        status = whovox_enrol_resume(&vox, &record, &record, fread(&record, 1, sizeof record, file));
        fclose(file);
        if (status != WHOVOX_OK) return report_error(argv[2], status);
    }

    int16_t samples[CHUNK_LENGTH];
    for (size_t count; (count = fread(samples, sizeof *samples, CHUNK_LENGTH, stdin)) > 0;) {
        const whovox_progress progress = whovox_enrol_push(&vox, &record, samples, count);
        const whovox_level level = whovox_measure(samples, count);
        fprintf(stderr, "\r%3d%%  %3d dB %s", (int)progress.percent, (int)(level.rms_db_q8 / 256),
                level.clipped > 0 ? "clipping" : "        ");
    }
    fprintf(stderr, "\n");
    status = whovox_enrol_finish(&vox, &record);
    if (status != WHOVOX_OK) return report_error("the speech", status);

    /* On a device, write to a second page and erase the first afterwards, in case power fails. */
    file = fopen(argv[2], "wb");
    if (file == NULL || fwrite(&record, WHOVOX_RECORD_SIZE, 1, file) != 1 || fclose(file) != 0) {
        perror(argv[2]);
        return 1;
    }
    return 0;
}
