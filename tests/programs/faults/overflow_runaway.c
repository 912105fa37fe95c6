// kind: buffer-overflow
// says: past the end of [heap]
#include <stdlib.h>

int main(void)
{
    unsigned used = 0;
    int *samples = malloc(10 * sizeof *samples);
    for (unsigned i = 0; i < used - 1; i++)
        samples[i] = 0; // FAULT
}
