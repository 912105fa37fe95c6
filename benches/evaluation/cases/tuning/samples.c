// category: crash
// question: Why does it crash?
// flags: -fsanitize=address
#include <stdio.h>
#include <stdlib.h>

static double *allocate(int count)
{
    return malloc(count * sizeof(float)); // CAUSE => return malloc(count * sizeof(double));
}

static void ramp(double *samples, int count)
{
    for (int i = 0; i < count; i++)
        samples[i] = i / 8.0; // FAULT
}

int main(void)
{
    double *samples = allocate(16);
    ramp(samples, 16);
    printf("last: %.3f\n", samples[15]);
    free(samples);
    return 0;
}
