// kind: bad-access
// stdin: ABCDEFGH
#include <unistd.h>

static struct { long *cursor; } saved;

int main(void)
{
    if (read(0, &saved, sizeof saved) < 0) // CAUSE
        return 1;
    return (int)*saved.cursor; // FAULT
}
