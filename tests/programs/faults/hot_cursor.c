// kind: null-dereference
// builds: -O0 | -O2
// The bad pointer passes through a variable that is written three million times.
#include <stdio.h>
#include <stdlib.h>

struct entry { long hits; struct entry *next; } *ring;

__attribute__((noinline)) static void evict(struct entry *before)
{
    before->next = NULL; // CAUSE
}

int main(void)
{
    struct entry *cursor = ring = calloc(1, sizeof *ring);
    for (int i = 0; i < 9; i++)
        cursor = cursor->next = calloc(1, sizeof *ring);
    cursor->next = ring;
    for (long turn = 0;; turn++) {
        if (turn == 3000000)
            evict(ring->next);
        cursor = cursor->next;
        cursor->hits++; // FAULT
    }
}
