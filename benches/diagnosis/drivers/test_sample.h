// What the drivers compress, and their `main`.
//   program                            a large sample at each level
//   program STYLE BYTES LEVEL [SIZE]   one test: the sample comes back whole, and takes SIZE bytes when it is packed
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_BYTES = 80000, ROOM_BYTES = 2 * LARGE_BYTES, LEVELS = 4 };
enum Style { MIXED, WORDS, NOISE, RUNS };

// Gives the packed size, and leaves in `bytes` how many came back. `level` counts from 0.
static size_t round_trip(char *sample, size_t *bytes, int level, char *packed, char *unpacked);

static char *make_sample(enum Style style, size_t bytes) {
    static const char *const words[] = {"the ", "harbour ", "lights ", "went ", "out ", "one by one.\n"};
    char *sample = malloc(bytes);
    unsigned state = 1;
    for (size_t at = 0; at < bytes;) {
        state = state * 1103515245 + 12345;
        unsigned choice = style == NOISE ? 30 : style == RUNS ? 39 : (state >> 16) % (style == WORDS ? 30 : 40);
        const char *word = words[choice % 6];
        size_t length = choice < 30 ? strlen(word) : choice < 39 ? 1 : (state >> 8) % 300;
        for (size_t i = 0; i < length && at < bytes; i++)
            sample[at++] = choice < 30 ? word[i] : (char)(state >> 24);
    }
    return sample;
}

// Ends the program with status 1 if the test fails.
static void test(enum Style style, size_t sample_bytes, int level, size_t size) {
    char *sample = make_sample(style, sample_bytes), *packed = malloc(ROOM_BYTES), *unpacked = calloc(1, sample_bytes);
    size_t bytes = sample_bytes, packed_bytes = round_trip(sample, &bytes, level, packed, unpacked);
    int is_whole = bytes == sample_bytes && memcmp(sample, unpacked, bytes) == 0;
    printf("%zu bytes, %s\n", packed_bytes, is_whole ? "whole" : "damaged");
    if (!is_whole || (size && packed_bytes != size))
        exit(1);
    free(sample);
    free(packed);
    free(unpacked);
}

int main(int count, char **words) {
    if (count > 3)
        test(atoi(words[1]), atoi(words[2]), atoi(words[3]), count > 4 ? atoi(words[4]) : 0);
    for (int level = 0; count <= 3 && level < LEVELS; level++)
        test(MIXED, LARGE_BYTES, level, 0);
}
