/* Reads a file, works for a while, and crashes on an order that was cleared long before. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

struct order {
    long price;
    struct order *next;
};

static struct order *favourite;
static long turns;

static long depth(int levels)
{
    if (levels == 0)
        return 0;
    long below = depth(levels - 1);
    return below + 1;
}

static long churn(long rounds)
{
    long sum = 0;
    for (long round = 0; round < rounds; round++) {
        turns++;
        sum += round % 7;
    }
    return sum;
}

static void cancel(struct order *order)
{
    order->next = NULL;
}

int main(int count, char **words)
{
    unsigned lot = 0;
    getrandom(&lot, sizeof lot, 0);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long stamp = now.tv_nsec;
    FILE *prices = fopen(words[1], "r");
    setvbuf(prices, NULL, _IONBF, 0);
    struct order *first = calloc(2, sizeof *first);
    first->next = first + 1;
    long total = churn(3000000);
    for (int row = 0; row < 3; row++) {
        int digit = fgetc(prices) - '0';
        total += depth(digit);
    }
    fclose(prices);
    cancel(first);
    favourite = first->next;
    total += churn(3000000);
    return favourite->price > total + lot + stamp;
}
