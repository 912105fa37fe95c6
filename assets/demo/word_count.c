/* Counts the words of a made-up book, slowly. With --fast it uses a hash table, for a comparison. */
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Keeps each step a frame of its own in an optimised build. */
#define STEP __attribute__((noinline))

enum { WORDS = 250000, VOCABULARY = 6000, SLOTS = 16384, WORD_SIZE = 16 };

struct entry {
    char word[WORD_SIZE];
    unsigned count;
};

static struct entry entries[SLOTS];
static size_t entry_count;

STEP static unsigned next_random(unsigned *state) {
    *state = *state * 1664525u + 1013904223u;
    return *state >> 8;
}

STEP static char *write_book(void) {
    char *book = malloc((size_t)WORDS * WORD_SIZE), *end = book;
    unsigned state = 1;
    for (int i = 0; book && i < WORDS; i++)
        end += sprintf(end, "%s%x ", i % 12 ? "word" : "Word", next_random(&state) % VOCABULARY);
    return book;
}

STEP static void to_lower_case(char *word) {
    for (; *word; word++)
        *word = (char)tolower((unsigned char)*word);
}

STEP static struct entry *find_by_scanning(const char *word) {
    for (size_t i = 0; i < entry_count; i++)
        if (strcmp(entries[i].word, word) == 0)
            return &entries[i];
    return &entries[entry_count++];
}

STEP static struct entry *find_by_hash(const char *word) {
    size_t slot = 5381;
    for (const char *letter = word; *letter; letter++)
        slot = slot * 131 + (unsigned char)*letter;
    while (entries[slot % SLOTS].count && strcmp(entries[slot % SLOTS].word, word) != 0)
        slot += 97;
    return &entries[slot % SLOTS];
}

STEP static void count_words(char *book, int is_fast) {
    for (char *word = strtok(book, " "); word; word = strtok(NULL, " ")) {
        to_lower_case(word);
        struct entry *entry = is_fast ? find_by_hash(word) : find_by_scanning(word);
        snprintf(entry->word, WORD_SIZE, "%s", word);
        entry->count++;
    }
}

STEP static unsigned crc32(const char *text) {
    unsigned crc = ~0u;
    for (; *text; text++) {
        crc ^= (unsigned char)*text;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? (crc >> 1) ^ 0xedb88320u : crc >> 1;
    }
    return ~crc;
}

STEP static void *verify_copies(void *book) {
    unsigned sum = 0;
    for (int copy = 0; copy < 10; copy++)
        sum += crc32((char *)book + copy);
    printf("checksum %08x\n", sum);
    return NULL;
}

static int by_count(const void *a, const void *b) {
    return (int)((const struct entry *)b)->count - (int)((const struct entry *)a)->count;
}

STEP static void print_ranking(void) {
    qsort(entries, SLOTS, sizeof *entries, by_count);
    for (int rank = 0; rank < 3; rank++)
        printf("%s %u\n", entries[rank].word, entries[rank].count);
}

int main(int argc, char **argv) {
    char *book = write_book(), *copy = book ? strdup(book) : NULL;
    pthread_t verifier;
    if (!copy || pthread_create(&verifier, NULL, verify_copies, copy) != 0)
        return 1;
    count_words(book, argc > 1 && strcmp(argv[1], "--fast") == 0);
    pthread_join(verifier, NULL);
    print_ranking();
    free(book);
    free(copy);
    return 0;
}
