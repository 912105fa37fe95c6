/* Counts for ever, and sleeps most of the time. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    for (long ticks = 1;; ticks++) {
        int is_time = ticks == 100;
        if (is_time)
            printf("count %ld\n", ticks);
        usleep(ticks < 100 ? 100 : 50000);
    }
}
