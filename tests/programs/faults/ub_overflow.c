// kind: undefined-behavior
// builds: -fsanitize=undefined
// says: signed integer overflow
#include <stdio.h>

int main(int argc, char **argv)
{
    int total = 2147483647;
    total += argc; // FAULT
    printf("%d\n", total);
}
