/* Spends three parts of its time on the line marked HOT, and one in `warm`.
 * Arguments: tenths of a second of CPU time (0 for ever), then "fixed" or "stubborn". */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void hot(long rounds) {
    for (long i = 0; i < rounds; i++) sink += i * i; /* HOT */
}

__attribute__((noinline)) static void warm(long rounds) {
    for (long i = 0; i < rounds; i++) sink ^= i * i;
}

__attribute__((noinline)) static void work(int is_fixed) {
    hot(is_fixed ? 1 : 3000000); /* CALL */
    warm(1000000);
    sink++;
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[2] : "";
    clock_t limit = atol(argv[1]) * (CLOCKS_PER_SEC / 10);
    if (strcmp(mode, "stubborn") == 0) {
        signal(SIGTERM, SIG_IGN);
        if (fork() == 0 && setsid() > 0)
            for (;;) pause();
    }
    while (limit == 0 || clock() < limit)
        work(strcmp(mode, "fixed") == 0);
    return 0;
}
