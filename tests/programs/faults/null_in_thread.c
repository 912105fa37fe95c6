// kind: null-dereference
#include <pthread.h>

static int total, *counter = &total;

static void *closer(void *unused)
{
    counter = NULL; // CAUSE
    return unused;
}

static void *worker(void *unused)
{
    *counter += 1; // FAULT
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, closer, NULL);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}
