// kind: blocked
// says: pthread_cond_wait
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ready = PTHREAD_COND_INITIALIZER;

static void *consume(void *unused)
{
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&ready, &lock); // FAULT
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_cond_signal(&ready);
    pthread_create(&thread, NULL, consume, NULL);
    pthread_join(thread, NULL);
}
