// kind: deadlock
// timeout: 20
// says: In turn, thread 1202 waits for `first`, which thread 1 holds
#include <pthread.h>
#include <unistd.h>

pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *cross(void *unused)
{
    pthread_mutex_lock(&second); // CAUSE
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&first);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&both, NULL, 2);
    for (int i = 0; i < 1200; i++)
        pthread_create(&thread, &small, idle, NULL);
    pthread_mutex_lock(&first);
    pthread_create(&thread, &small, cross, NULL);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&second); // FAULT
}
