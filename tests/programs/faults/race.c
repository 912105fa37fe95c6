// kind: data-race
// builds: -fsanitize=thread
#include <pthread.h>
#include <stdatomic.h>

static int hits;
static atomic_int done;

static void *count(void *unused)
{
    hits++; // CAUSE
    atomic_store_explicit(&done, 1, memory_order_relaxed);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, count, NULL);
    while (!atomic_load_explicit(&done, memory_order_relaxed)) {}
    hits = 0; // FAULT
    pthread_join(thread, NULL);
}
