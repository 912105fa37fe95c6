// kind: buffer-overflow
// builds: -fsanitize=address | -O2 -fsanitize=address -static-libasan
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    char *copy = malloc(strlen(argv[0])); // CAUSE
    strcpy(copy, argv[0]); // FAULT
    puts(copy);
}
