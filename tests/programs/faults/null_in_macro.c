// kind: null-dereference
// builds: -O0 | -O2
#include <stdlib.h>

struct stack { int *top; } *machine;
#define TOP (*machine->top)

__attribute__((noinline)) void reset(void)
{
    machine->top = 0; // CAUSE
}

__attribute__((noinline)) int peek(void)
{
    return TOP + 1; // FAULT
}

int main(void)
{
    machine = malloc(sizeof *machine);
    machine->top = malloc(sizeof(int));
    reset();
    return peek();
}
