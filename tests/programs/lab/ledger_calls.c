/* Calls of each shape that a hook has to read. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>

struct pair { long low, high; };
enum side { DEBIT = -1, CREDIT = 1 };

struct { long total; int entries; const char *last; long (*rule)(long); } book;
static jmp_buf out;

long depth_sum(long n) { return n == 0 ? 0 : n + depth_sum(n - 1); }

void post(const char *name, enum side side, short amount) {
    book.total += side * amount;
    book.entries++;
    book.last = name;
}

double scale(struct pair range, double factor) { return (range.high - range.low) * factor; }

int give_up(int now) {
    if (now) longjmp(out, 1);
    return 7;
}

long tick(long n) { return n; }

static void *worker(void *unused) {
    for (long n = 0; n < 50; n++) tick(n);
    return unused;
}

int main(void) {
    pthread_t threads[2];
    book.rule = depth_sum;
    post("rent", DEBIT, 300);
    printf("%ld %g\n", depth_sum(3), scale((struct pair){1, 4}, 0.5));
    for (volatile int now = 1; now >= 0; now--)
        if (!setjmp(out)) printf("%d\n", give_up(now));
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, worker, 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
    return 3;
}
