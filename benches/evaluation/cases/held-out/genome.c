// category: slow
// question: Why is it slow?
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BASES = 400000 };

static char *sequence(void)
{
    char *bases = calloc(BASES + 1, 1);
    for (int i = 0; i < BASES; i++)
        bases[i] = "ACGT"[(i * 7 + i / 3) % 4];
    return bases;
}

static int count_gc(const char *bases)
{
    int found = 0;
    for (size_t i = 0; i < strlen(bases); i++) // FAULT CAUSE => for (size_t i = 0; bases[i]; i++)
        found += bases[i] == 'G' || bases[i] == 'C';
    return found;
}

int main(void)
{
    char *bases = sequence();
    printf("%d of %d are G or C\n", count_gc(bases), BASES);
    free(bases);
    return 0;
}
