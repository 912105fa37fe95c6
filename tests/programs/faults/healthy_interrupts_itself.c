// kind: none
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t should_quit;

static void on_interrupt(int number)
{
    should_quit = number;
}

int main(void)
{
    signal(SIGINT, on_interrupt);
    kill(getpid(), SIGINT);
    while (!should_quit)
        usleep(1000);
}
