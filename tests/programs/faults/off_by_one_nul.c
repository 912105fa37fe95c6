// kind: heap-corruption
// The terminator clears the low byte of the next block's size.
#include <stdlib.h>
#include <string.h>

static char *join(const char *left, const char *right)
{
    char *joined = malloc(strlen(left) + strlen(right));
    char *scratch = malloc(0x500);
    char *guard = malloc(16);
    strcpy(joined, left);
    strcat(joined, right); // CAUSE
    free(scratch); // FAULT
    return guard;
}

int main(void)
{
    return !join("/usr/share/", "dictionary/en");
}
