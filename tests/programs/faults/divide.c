// kind: division-by-zero
// builds: -O0 | -O2
#include <stdio.h>

struct window { int sum, count; } window = { 40, 4 };

__attribute__((noinline)) void expire(int old)
{
    window.count -= old; // CAUSE
}

int main(int argc, char **argv)
{
    expire(argc + 3);
    printf("%d\n", window.sum / window.count); // FAULT
}
