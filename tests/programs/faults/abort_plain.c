// kind: abort
// says: bad magic
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    fputs("bad magic\n", stderr);
    abort(); // FAULT
}
