// kind: heap-corruption
#include <stdlib.h>

int main(void)
{
    long *squares = malloc(5 * sizeof(int));
    for (int i = 0; i < 5; i++)
        squares[i] = -i * i; // CAUSE
    return malloc(100) == NULL; // FAULT
}
