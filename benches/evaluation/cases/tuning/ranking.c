// category: slow
// question: Why is it slow?
#include <stdio.h>
#include <stdlib.h>

enum { PLAYERS = 7000 };
static int points[PLAYERS];

static int by_points(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a; // FAULT
}

int main(void)
{
    for (int i = 0; i < PLAYERS; i++) {
        points[i] = i * 7919 % 10007;
        qsort(points, i + 1, sizeof *points, by_points); // FAULT CAUSE => ;
    }
    qsort(points, PLAYERS, sizeof *points, by_points);
    printf("best: %d, tenth: %d\n", points[0], points[9]);
    return 0;
}
