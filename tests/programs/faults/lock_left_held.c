// kind: deadlock
// An early return keeps the lock, and its thread ends.
#include <pthread.h>

static struct queue { int length; pthread_mutex_t lock; } jobs = { 0, PTHREAD_MUTEX_INITIALIZER };

static void *pop(void *argument)
{
    struct queue *queue = argument;
    pthread_mutex_lock(&queue->lock); // CAUSE
    if (queue->length == 0)
        return NULL;
    pthread_mutex_unlock(&queue->lock);
    return queue;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, pop, &jobs);
    pthread_join(thread, NULL);
    pthread_mutex_lock(&jobs.lock); // FAULT
}
