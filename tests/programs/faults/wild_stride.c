// kind: bad-access
// builds: -O0 | -O2
// Two numbers meet in an offset, and only one of them is wrong.
static char pixels[64];
long row = 2, stride = 8;

__attribute__((noinline)) void flip(long height)
{
    stride = -(height << 32); // CAUSE
}

__attribute__((noinline)) void next_row(void)
{
    row++;
}

int main(int argc, char **argv)
{
    flip(argc);
    next_row();
    long offset = row * stride;
    pixels[offset] = 1; // FAULT
    return pixels[argc];
}
