// kind: exit-status
// says: status 3
// says: no configuration
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    fputs("no configuration\n", stderr);
    exit(3); // FAULT
}
