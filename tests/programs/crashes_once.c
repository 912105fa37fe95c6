/* Crashes only where it sees the process in its argument, which a contained run does not. */
#include <signal.h>
#include <stdlib.h>

static int ready, *state = &ready;

int main(int argc, char **argv)
{
    if (kill(atoi(argv[1]), 0) == 0)
        state = 0;
    return *state;
}
