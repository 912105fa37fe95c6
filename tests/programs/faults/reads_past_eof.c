// kind: busy-loop
// builds: -O0 | -O2
// stdin: say "unterminated
// It prints and calls into the kernel on every turn.
#include <stdio.h>

__attribute__((noinline)) static void copy_string(void)
{
    char c;
    while ((c = getchar()) != '"') // FAULT
        fprintf(stderr, "%02x\n", c); // FAULT
}

int main(void)
{
    int c;
    while ((c = getchar()) != EOF)
        if (c == '"')
            copy_string();
}
