// kind: bad-access
// says: `slot`
static int table[16];
static int slot;

static void choose(int hash)
{
    slot = hash * 1000003; // CAUSE
}

int main(void)
{
    choose(900);
    return table[slot]; // FAULT
}
