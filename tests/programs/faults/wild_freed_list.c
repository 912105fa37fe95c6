// kind: bad-access
// says: freed
#include <stdlib.h>

struct item { struct item *next; int size; };

int main(void)
{
    struct item *first = malloc(sizeof *first);
    first->next = calloc(1, sizeof *first);
    free(first); // CAUSE
    return first->next->size; // FAULT
}
