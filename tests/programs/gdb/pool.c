// Twenty threads wait in one place, and one waits there too but has come another way.
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static pthread_barrier_t ready;

static void *idle(void *unused) {
    pthread_barrier_wait(&ready);
    for (;;) pause();
}

static void *supervise(void *unused) { return idle(unused); }

int main(void) {
    pthread_t thread;
    alarm(60);
    pthread_barrier_init(&ready, NULL, 22);
    for (int i = 0; i < 21; i++) pthread_create(&thread, NULL, i < 20 ? idle : supervise, NULL);
    pthread_barrier_wait(&ready);
    write(1, "ready\n", 6);
    pause();
}
