// kind: heap-corruption
// builds: -O0 | -O2
// The table is grown by one count and cleared by another.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int array_count, variable_count = 40;
static char **arrays;

static void *checked_malloc(size_t size)
{
    void *block = malloc(size); // FAULT
    if (!block)
        exit(2);
    return block;
}

__attribute__((noinline)) static void more_arrays(void)
{
    int index;
    array_count += 32;
    arrays = checked_malloc(array_count * sizeof *arrays);
    for (index = 0; index < variable_count; index++)
        arrays[index] = NULL; // CAUSE
}

int main(int argc, char **argv)
{
    variable_count += argc;
    for (int i = 0; i < 300; i++)
        free(strdup(argv[0]));
    more_arrays();
    for (int i = 0; i < 9; i++)
        printf("%p %p\n", checked_malloc(900), arrays[i]); // FAULT
}
