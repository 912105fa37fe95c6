// kind: null-dereference
// builds: -DHOW=1 | -DHOW=2 | -DHOW=3
// says: proven
// A crash handler says its last words, and then dies of the same signal in one of the usual ways.
#include <signal.h>
#include <unistd.h>

static int level, *gauge = &level;

static void on_crash(int number)
{
    write(2, "fatal\n", 6);
    signal(number, SIG_DFL);
    if (HOW == 1)
        raise(number);
    if (HOW == 2)
        kill(getpid(), number);
}

int main(void)
{
    signal(SIGSEGV, on_crash);
    gauge = 0; // CAUSE
    return *gauge; // FAULT
}
