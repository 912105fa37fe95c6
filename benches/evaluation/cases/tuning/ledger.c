// category: hang
// question: Why does it hang?
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int entries;

static void append(void)
{
    pthread_mutex_lock(&lock);
    entries++;
    pthread_mutex_lock(&lock); // FAULT CAUSE => pthread_mutex_unlock(&lock);
}

int main(void)
{
    append();
    append();
    printf("%d entries\n", entries);
    return 0;
}
