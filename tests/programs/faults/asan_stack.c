// kind: buffer-overflow
// builds: -fsanitize=address
// says: `digits`
static void fill(int *into, int count)
{
    for (int i = 0; i <= count; i++)
        into[i] = i; // FAULT
}

int main(void)
{
    int digits[10]; // CAUSE
    fill(digits, 10);
}
