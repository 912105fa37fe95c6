// kind: stack-overflow
// says: no recursion
static int blur(int seed) { char image[512 << 20]; image[0] = seed; return image[0]; } // FAULT

int main(void)
{
    return blur(1);
}
