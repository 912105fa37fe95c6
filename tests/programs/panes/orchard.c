#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct tree {
    int height;
    char name[8];
    struct tree *next;
};

volatile long ticks;
int harvest;

static int pick(struct tree *tree, int ladder)
{
    int apples = tree->height * ladder;
    harvest += apples;
    return apples;
}

static void *rest(void *nothing)
{
    for (;;)
        pause();
    return nothing;
}

static void grow(void)
{
    pthread_t helper;
    pthread_create(&helper, NULL, rest, NULL);
    for (;;) {
        ticks++;
        usleep(10000);
    }
}

int main(int argc, char **argv)
{
    struct tree pear = {3, "pear", NULL};
    struct tree plum = {5, "plum", &pear};
    int total = 0;
    for (int row = 1; row <= 5; row++)
        total += pick(&plum, row);
    printf("total %d\n", total);
    if (argc > 1 && strcmp(argv[1], "grow") == 0)
        grow();
    char owner[32];
    printf("owner? ");
    if (scanf("%31s", owner) == 1)
        printf("hello %s\n", owner);
    return 0;
}
