// kind: blocked
// says: pipe
#include <unistd.h>

int main(void)
{
    int ends[2];
    char byte;
    if (pipe(ends) == 0)
        return read(ends[0], &byte, 1); // FAULT
}
