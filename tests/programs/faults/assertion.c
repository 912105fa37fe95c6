// kind: assertion
// says: pool.free_slots >= 0
#include <assert.h>

static struct { int free_slots; } pool = { 2 };

static void take(int count)
{
    pool.free_slots -= count; // CAUSE
}

int main(void)
{
    take(1);
    take(2);
    assert(pool.free_slots >= 0); // FAULT
}
