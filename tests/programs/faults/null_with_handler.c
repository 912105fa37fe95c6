// kind: null-dereference
// says: handler
#include <signal.h>
#include <unistd.h>

static void give_up(int signal) { _exit(signal); }

static void store(int *into)
{
    *into = 1; // FAULT
}

int main(void)
{
    signal(SIGSEGV, give_up);
    store(NULL); // CAUSE
}
