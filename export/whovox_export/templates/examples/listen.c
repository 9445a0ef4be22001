/* Reads 16 kHz mono s16le from stdin, and prints the same JSON events as `whovox listen -`.
 *
 *     listen [BLOB] < speech.raw
 */
#include <stdio.h>

#include "whovox.h"

#define CHUNK_LENGTH 160 /* samples; a chunk of this length contains at most one change */

static whovox vox;
static uint32_t partition[1 << 18]; /* simulates the flash partition of an updated blob */

/* Print the UTF-8 `name` as an ASCII JSON string. */
static void print_json_string(const unsigned char *name)
{
    static const char special_chars[] = "\"\\\b\f\n\r\t", escapes[] = "\"\\bfnrt";
    putchar('"');
    while (*name != 0) {
        unsigned long code_point = *name++;
        int continuation_count = (code_point >= 0xC0) + (code_point >= 0xE0) + (code_point >= 0xF0);
        if (continuation_count > 0) code_point &= 0x3Fu >> continuation_count;
        for (; continuation_count > 0 && *name != 0; continuation_count--) {
            code_point = code_point << 6 | (*name++ & 0x3Fu);
        }
        size_t index = 0;
        while (special_chars[index] != 0 && (unsigned long)special_chars[index] != code_point) index++;
        if (special_chars[index] != 0) {
            printf("\\%c", escapes[index]);
        } else if (code_point > 0xFFFF) {
            printf("\\u%04lx\\u%04lx", 0xD7C0 + (code_point >> 10), 0xDC00 + (code_point & 0x3FF));
        } else if (code_point < ' ' || code_point > '~') {
            printf("\\u%04lx", code_point);
        } else {
            putchar((int)code_point);
        }
    }
    putchar('"');
}

static void print_hundredths(long long value)
{
    const long long magnitude = value < 0 ? -value : value;
    printf("%s%ld.%02d", value < 0 ? "-" : "", (long)(magnitude / 100), (int)(magnitude % 100));
}

static void print_event(whovox_answer answer, long long sample_count)
{
    printf("{\"time\": ");
    print_hundredths((sample_count - answer.age) / (WHOVOX_RATE / 100));
    printf(", \"state\": \"%s\", \"speaker\": ", answer.state == WHOVOX_SPEAKER   ? "speaker"
                                                 : answer.state == WHOVOX_UNKNOWN ? "unknown"
                                                                                  : "silence");
    if (answer.name != NULL) {
        print_json_string((const unsigned char *)answer.name);
    } else {
        printf("null");
    }
    printf(", \"score\": ");
    if (answer.likeliest >= 0) {
        print_hundredths((answer.score_q8 * 100LL + 128) >> 8);
    } else {
        printf("null");
    }
    if (answer.state == WHOVOX_UNKNOWN) {
        printf(", \"reason\": \"%s\"", whovox_get_reason_name(answer.reason));
    }
    printf("}\n");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const void *blob = whovox_model;
    size_t size = whovox_model_size;
    if (argc > 1) {
        FILE *file = fopen(argv[1], "rb");
        if (file == NULL) {
            perror(argv[1]);
            return 1;
        }
        blob = partition;
        size = fread(partition, 1, sizeof partition, file);
        fclose(file);
    }
    const whovox_status status = whovox_init(&vox, blob, size);
    if (status != WHOVOX_OK) {
        fprintf(stderr, "the model was rejected: see status %d in whovox.h\n", (int)status);
        return 1;
    }

    int16_t samples[CHUNK_LENGTH];
    long long sample_count = 0;
    for (size_t count; (count = fread(samples, sizeof *samples, CHUNK_LENGTH, stdin)) > 0;) {
        sample_count += (long long)count;
        if (whovox_push(&vox, samples, count)) print_event(whovox_read(&vox), sample_count);
    }
    return 0;
}
