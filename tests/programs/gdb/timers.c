// Gets signals that it handles or ignores, and at last one that it does not.
#include <signal.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t beats;

static void beat(int number) { beats++; }

static void await_beats(int count) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN};
    struct itimerspec often = {{0, 5000000}, {0, 5000000}};
    timer_t timer;
    signal(SIGRTMIN, beat);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &often, NULL);
    while (beats < count) pause();
    timer_delete(timer);
}

int main(void) {
    alarm(60);
    await_beats(5);
    signal(SIGUSR1, beat);
    raise(SIGUSR1);
    signal(SIGPIPE, SIG_IGN);
    raise(SIGPIPE);
    raise(SIGUSR2);
}
