/* Waits in turn for a sleep, a lock and a pipe, and then computes. It fails if any of its calls is cut short.
 * With an argument, it first reads that word from its input. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { PHASE_MICROSECONDS = 500000, MESSAGE_BYTES = 1 << 20 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t ledger_is_held;
static int channel[2];
static char message[MESSAGE_BYTES];
static volatile unsigned long sink;

static void require(int condition) {
    if (!condition) exit(3);
}

static void *partner(void *unused) {
    char piece[65536];
    pthread_mutex_lock(&ledger);
    pthread_barrier_wait(&ledger_is_held);
    struct epoll_event event;
    require(epoll_wait(epoll_create1(0), &event, 1, PHASE_MICROSECONDS / 1000) == 0);
    pthread_mutex_unlock(&ledger);
    require(epoll_wait(epoll_create1(0), &event, 1, PHASE_MICROSECONDS / 1000) == 0);
    while (read(channel[0], piece, sizeof piece) > 0) {}
    return unused;
}

__attribute__((noinline)) static void back_off(void) {
    require(usleep(4 * PHASE_MICROSECONDS) == 0); /* SLEEP */
}

__attribute__((noinline)) static void post(void) {
    require(pthread_mutex_lock(&ledger) == 0); /* LOCK */
}

__attribute__((noinline)) static void send_all(void) {
    require(write(channel[1], message, sizeof message) == sizeof message); /* PIPE */
}

__attribute__((noinline)) static void compute(void) {
    for (long i = 0; i < 1000000; i++) sink += i;
}

/* Goes on until a sampler has stopped it a few times, which counts as waiting, or has had its chance. */
static void *computer(void *unused) {
    struct rusage usage = {0};
    while (usage.ru_nvcsw < 10 && clock() < CLOCKS_PER_SEC / 2) {
        compute();
        getrusage(RUSAGE_THREAD, &usage);
    }
    return unused;
}

int main(int argc, char **argv) {
    char word[16];
    require(argc < 2 || (scanf("%15s", word) == 1 && strcmp(word, argv[1]) == 0));
    back_off();
    pthread_t thread;
    require(pipe(channel) == 0 && pthread_barrier_init(&ledger_is_held, NULL, 2) == 0);
    pthread_create(&thread, NULL, partner, NULL);
    pthread_barrier_wait(&ledger_is_held);
    post();
    send_all();
    close(channel[1]);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, computer, NULL);
    pthread_join(thread, NULL);
    return 0;
}
