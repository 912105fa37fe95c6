// kind: deadlock
// says: to end
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *flush(void *unused)
{
    pthread_mutex_lock(&lock); // FAULT
    return unused;
}

int main(void)
{
    pthread_t flusher;
    pthread_mutex_lock(&lock);
    pthread_create(&flusher, NULL, flush, NULL);
    pthread_join(flusher, NULL);
}
