// What the drivers compress, and how they tell of the outcome.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLE_BYTES = 80000, ROOM_BYTES = 2 * SAMPLE_BYTES };

// Words, runs and noise, so that a compressor takes each of its paths.
static char *make_sample(void) {
    static const char *const words[] = {"the ", "harbour ", "lights ", "went ", "out ", "one by one.\n"};
    char *sample = malloc(SAMPLE_BYTES);
    unsigned state = 1;
    for (size_t at = 0; at < SAMPLE_BYTES;) {
        state = state * 1103515245 + 12345;
        unsigned choice = (state >> 16) % 40;
        const char *word = words[choice % 6];
        size_t length = choice < 30 ? strlen(word) : choice < 39 ? 1 : (state >> 8) % 300;
        for (size_t i = 0; i < length && at < SAMPLE_BYTES; i++)
            sample[at++] = choice < 30 ? word[i] : (char)(state >> 24);
    }
    return sample;
}

// Ends the program with status 1 unless the sample came back whole.
static void check(int level, size_t packed_bytes, const char *sample, const char *unpacked, size_t bytes) {
    int is_whole = bytes == SAMPLE_BYTES && memcmp(sample, unpacked, bytes) == 0;
    printf("level %d: %zu bytes, %s\n", level, packed_bytes, is_whole ? "whole" : "damaged");
    if (!is_whole)
        exit(1);
}
