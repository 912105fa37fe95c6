// category: hang
// question: Why does it hang?
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static int queued, pages;

static int submit(int size)
{
    pthread_mutex_lock(&queue_lock); // FAULT
    if (size > 100)
        return -1; // CAUSE => { pthread_mutex_unlock(&queue_lock); return -1; }
    queued++;
    pages += size;
    pthread_mutex_unlock(&queue_lock);
    return 0;
}

int main(void)
{
    int sizes[] = {12, 250, 3};
    for (int i = 0; i < 3; i++)
        if (submit(sizes[i]) < 0)
            printf("job %d is too long\n", i);
    printf("%d jobs, %d pages\n", queued, pages);
    return 0;
}
