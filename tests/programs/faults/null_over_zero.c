// kind: null-dereference
// The write that matters stores zero over zero, which a plain watchpoint does not report.
#include <stdlib.h>

struct node { int value; struct node *next; };

static struct node *make(int value)
{
    struct node *node = calloc(1, sizeof *node);
    node->value = value;
    node->next = NULL; // CAUSE
    return node;
}

int main(void)
{
    struct node *head = make(1);
    head->next = make(2);
    int sum = 0;
    for (int i = 0; i < 3; i++) {
        sum += head->value; // FAULT
        head = head->next;
    }
    return sum;
}
