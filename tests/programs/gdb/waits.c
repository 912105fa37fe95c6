// One thread in each kind of system call that Linux does not restart after a pause. It ends with status 3 as soon
// as one of them returns EINTR, and says whether a handler of SIGUSR1 had run. With an argument it has one thread.
#define _GNU_SOURCE
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#ifndef BEAT_MICROSECONDS
#define BEAT_MICROSECONDS 20000
#endif

static volatile sig_atomic_t was_signalled;
static const struct timeval patience = {.tv_sec = 600};
volatile long beats;

int twice(int number) { return 2 * number; }

static void note_signal(int number) { was_signalled = number; }

static void *failed(const char *call) {
    printf("%s: %s, %s\n", call, errno == EINTR ? "EINTR" : "another error", was_signalled ? "signalled" : "no signal");
    fflush(stdout);
    _exit(3);
}

static void *await_signal(void *unused) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 600});
    return failed("sigtimedwait");
}

static void *await_bytes(void *unused) {
    int pair[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    recv(pair[0], &byte, 1, 0);
    return failed("recv");
}

static void *await_caller(void *unused) {
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t));
    listen(listener, 1);
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    accept(listener, NULL, NULL);
    return failed("accept");
}

static void *beat(void *unused) {
    for (;;) {
        beats++;
        usleep(BEAT_MICROSECONDS);
    }
}

static void serve(int set) {
    struct epoll_event event;
    epoll_wait(set, &event, 1, -1);
    failed("epoll_wait");
}

int main(int argc, char **argv) {
    void *(*const jobs[])(void *) = {await_signal, await_bytes, await_caller, beat};
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    for (int i = 0; i < 4 && argc < 2; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, jobs[i], NULL);
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
    alarm(300);
    puts("ready");
    fflush(stdout);
    int served = epoll_create1(0);
    serve(served);
}
