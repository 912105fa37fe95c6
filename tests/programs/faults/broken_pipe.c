// kind: exit-status
// says: SIGPIPE
#include <signal.h>
#include <unistd.h>

int main(void)
{
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    if (pipe(ends) == 0 && close(ends[0]) == 0)
        return write(ends[1], "x", 1); // FAULT
}
