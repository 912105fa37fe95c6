// category: slow
// question: Why is it slow?
#include <stdio.h>

static long known[64];

static long ways(int steps)
{ // FAULT
    if (steps < 2) // FAULT
        return 1; // FAULT
    if (known[steps]) // FAULT
        return known[steps];
    long count = ways(steps - 1) + ways(steps - 2); // FAULT
    known[steps] = 0; // FAULT CAUSE => known[steps] = count;
    return count; // FAULT
} // FAULT

int main(void)
{
    printf("%ld ways up 40 steps\n", ways(40));
    return 0;
}
