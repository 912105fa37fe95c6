// kind: null-dereference
// builds: -O0 -fno-builtin | -O2
// The pointer goes through a union, a copy of a whole structure, and arithmetic.
#include <string.h>

struct message { long id; union { long *values; unsigned long raw; } body; long rest[6]; };
static long values[4];
struct message queued = { 1, { values } }, current;

__attribute__((noinline)) void discard(struct message *message)
{
    message->body.raw = 0; // CAUSE
}

__attribute__((noinline)) void take(struct message *into, const struct message *from, size_t size)
{
    memcpy(into, from, size);
}

int main(int argc, char **argv)
{
    discard(&queued);
    take(&current, &queued, argc * sizeof current);
    long *last = current.body.values + 3;
    return *last; // FAULT
}
