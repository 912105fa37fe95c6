// kind: bad-access
// builds: -O0 | -O2 -fno-builtin
// args: a-name-that-is-far-too-long
// says: text
#include <stdlib.h>
#include <string.h>

struct account { char name[8]; int *balance; };

__attribute__((noinline)) void rename_to(struct account *account, const char *name)
{
    strcpy(account->name, name); // CAUSE
}

int main(int argc, char **argv)
{
    struct account *account = malloc(64);
    account->balance = calloc(1, sizeof(int));
    rename_to(account, argv[1]);
    return *account->balance; // FAULT
} // FAULT, in the line table of an optimised build
