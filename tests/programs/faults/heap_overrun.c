// kind: heap-corruption
// builds: -O0 | -O2 -fno-builtin
// says: AddressSanitizer says heap-buffer-overflow
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    char *header = malloc(24);
    char *body = malloc(2000);
    memset(header, 'h', 39 + argc); // CAUSE
    free(body); // FAULT
    return header[0];
}
