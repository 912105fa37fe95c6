// kind: null-dereference
// builds: -O2
#include <stdio.h>

struct limits { int low, high; } defaults = { 1, 9 };
struct limits *limits = &defaults;

static inline int clamp(const struct limits *to, int value)
{
    return value > to->high ? to->high : value; // FAULT
}

__attribute__((noinline)) void unload(void)
{
    limits = NULL; // CAUSE
}

__attribute__((noinline)) int scale(int value)
{
    return 2 * clamp(limits, value);
}

int main(int argc, char **argv)
{
    unload();
    printf("%d\n", scale(argc));
}
