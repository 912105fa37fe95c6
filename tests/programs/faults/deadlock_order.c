// kind: deadlock
// builds: -O0 | -O2
// says: `accounts`
#include <pthread.h>

pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, audit = PTHREAD_MUTEX_INITIALIZER;
pthread_barrier_t both;

static void *report(void *unused)
{
    pthread_mutex_lock(&audit); // CAUSE
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&accounts); // FAULT
    return unused;
}

static void *transfer(void *unused)
{
    pthread_mutex_lock(&accounts);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&audit); // FAULT
    return unused;
}

int main(void)
{
    pthread_t a, b;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&a, NULL, report, NULL);
    pthread_create(&b, NULL, transfer, NULL);
    pthread_join(a, NULL);
}
