// kind: heap-corruption
// A stale pointer's count is decremented inside a block on the free list.
#include <stdlib.h>

struct node { long references; char *text; };

static void unref(struct node *node)
{
    node->references--; // CAUSE
}

int main(void)
{
    struct node *a = calloc(1, sizeof *a), *b = calloc(1, sizeof *b);
    free(a);
    free(b);
    unref(b);
    a = malloc(sizeof *a);
    b = malloc(sizeof *b); // FAULT
    return a == b;
}
