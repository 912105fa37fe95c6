// category: hang
// question: Why does it hang?
#include <stdio.h>

struct link { int weight; struct link *next; };

static unsigned weigh(struct link *first)
{
    unsigned total = 0;
    struct link *link = first;
    while (link) { // FAULT
        total += link->weight; // FAULT
        link = first->next; // FAULT CAUSE => link = link->next;
    }
    return total;
}

int main(void)
{
    struct link c = {5, NULL}, b = {3, &c}, a = {2, &b};
    printf("%u kg\n", weigh(&a));
    return 0;
}
