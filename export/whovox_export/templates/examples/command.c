/* Identifies the speaker of a voice command, from the ring buffer of a wake word detector.
 *
 *     command SECONDS... < speech.raw
 *
 * The detector is simulated: each argument is a time at which it reports the end of a command.
 */
#include <stdio.h>
#include <stdlib.h>

#include "whovox.h"

#define CHUNK_LENGTH 160
#define RING_LENGTH (2 * WHOVOX_RATE) /* the wake word and the command, in whole chunks */

static whovox vox;
static int16_t ring_buffer[RING_LENGTH];

/* Once the buffer has wrapped, its oldest sample is at `write_index`. */
static whovox_answer identify_command(size_t write_index, bool has_wrapped)
{
    whovox_begin_utterance(&vox);
    if (has_wrapped) whovox_push(&vox, ring_buffer + write_index, RING_LENGTH - write_index);
    whovox_push(&vox, ring_buffer, write_index);
    return whovox_finish_utterance(&vox);
}

int main(int argc, char **argv)
{
    if (whovox_init(&vox, whovox_model, whovox_model_size) != WHOVOX_OK) return 1;
    size_t sample_count = 0;
    for (int index = 1; index < argc; index++) {
        while (sample_count < strtoul(argv[index], NULL, 10) * WHOVOX_RATE) {
            int16_t *chunk = ring_buffer + sample_count % RING_LENGTH;
            if (fread(chunk, sizeof *chunk, CHUNK_LENGTH, stdin) < CHUNK_LENGTH) return 0;
            sample_count += CHUNK_LENGTH;
        }
        const whovox_answer answer =
            identify_command(sample_count % RING_LENGTH, sample_count >= RING_LENGTH);
        if (answer.state == WHOVOX_UNKNOWN) {
            printf("(unknown: %s)\n", whovox_get_reason_name(answer.reason));
        } else {
            puts(answer.name != NULL ? answer.name : "(silence)");
        }
    }
    return 0;
}
