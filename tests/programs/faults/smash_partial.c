// kind: buffer-overflow
// builds: -O0 -fno-stack-protector
// args: aaaaaaaaaaaaaaaaaaaaaaaabcde
// The return lands at an unmapped address, so no frame of the program is left on the stack.
#include <string.h>

static void keep(const char *word)
{
    char copy[16];
    strcpy(copy, word); // CAUSE
} // FAULT

int main(int argc, char **argv)
{
    keep(argv[1]);
}
