/* The listen example on QEMU's MPS2 board, with files for stdin and stdout. */
#define main listen
#include "listen.c"
#undef main

extern void _start(void);
__attribute__((section(".vectors"))) void (*const vectors[])(void) = {(void (*)(void))0x20010000, _start};

int main(void)
{
    if (!freopen("speech.raw", "rb", stdin) || !freopen("events.jsonl", "w", stdout)) return 1;
    return listen(1, NULL);
}
