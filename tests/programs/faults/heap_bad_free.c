// kind: heap-corruption
// says: invalid pointer
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char *word = strdup("  padded");
    while (*word == ' ')
        word++; // CAUSE
    free(word); // FAULT
}
