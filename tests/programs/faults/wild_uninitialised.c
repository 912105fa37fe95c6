// kind: bad-access
// says: uninitialised
static void dirty(void)
{
    volatile long junk[8];
    for (int i = 0; i < 8; i++)
        junk[i] = 0x123456789a;
}

static int pick(int mode)
{
    static int fast = 1;
    int *speed; // CAUSE
    if (mode == 1)
        speed = &fast;
    return *speed; // FAULT
}

int main(void)
{
    dirty();
    return pick(2);
}
