// kind: bad-access
// says: SIGBUS
#include <stdio.h>
#include <sys/mman.h>

int main(void)
{
    char *bytes = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    return bytes[10]; // FAULT
}
