/* Runs the test that its argument names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int postage(int grams, int cubic_cm, int is_abroad);

#define CHECK(actual, expected) \
    do { \
        int got = (actual); \
        if (got != (expected)) { \
            printf("%s:%d: expected %d, got %d\n", __FILE__, __LINE__, (expected), got); \
            exit(1); \
        } \
    } while (0)

static void postcard(void) { CHECK(postage(5, 10, 0), 85); }
static void letter(void) { CHECK(postage(21, 40, 0), 100); }
static void full_letter(void) { CHECK(postage(50, 40, 0), 100); }
static void bulky(void) { CHECK(postage(30, 255, 0), 160); }
static void abroad(void) { CHECK(postage(51, 100, 1), 240); }
static void heaviest(void) { CHECK(postage(1000, 900, 0), 275); }
static void too_heavy(void) { CHECK(postage(1001, 900, 0), -1); }

#define TEST(name) {#name, name}

static const struct {
    const char *name;
    void (*run)(void);
} tests[] = {TEST(postcard), TEST(letter), TEST(full_letter), TEST(bulky), TEST(abroad), TEST(heaviest), TEST(too_heavy)};

int main(int count, char **words) {
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++)
        if (count > 1 && strcmp(words[1], tests[i].name) == 0)
            tests[i].run();
    return 0;
}
