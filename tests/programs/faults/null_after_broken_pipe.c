// kind: null-dereference
// A child dies of SIGPIPE, as the left side of a pipeline may.
#include <stdlib.h>

static int *total;

int main(void)
{
    system("seq 100000 | head -1");
    return *total; // FAULT
}
