// category: wrong-result
// question: It prints "elapsed: 245 s", but 1 h 2 min 5 s should be 3725 s. Why is the result wrong?
#include <stdio.h>

struct span { int hours, minutes, seconds; };

static int in_seconds(struct span span)
{
    int from_hours = span.hours * 120; // CAUSE => int from_hours = span.hours * 3600;
    int from_minutes = span.minutes * 60;
    return from_hours + from_minutes + span.seconds;
}

int main(void)
{
    struct span lap = {1, 2, 5};
    int elapsed = in_seconds(lap);
    printf("elapsed: %d s\n", elapsed); // FAULT
    return 0;
}
