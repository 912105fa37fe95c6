// kind: stack-overflow
// says: times
static int is_odd(unsigned n);
static int is_even(unsigned n) { return n == 0 || is_odd(n - 2); } // FAULT
static int is_odd(unsigned n) { return n != 0 && is_even(n - 2); } // FAULT

int main(void)
{
    return is_even(7);
}
