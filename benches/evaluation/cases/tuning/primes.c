// category: slow
// question: Why is it slow?
#include <stdio.h>

static int is_prime(int number)
{
    for (int divisor = 2; divisor < number; divisor++) // FAULT CAUSE => for (int divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) // FAULT
            return 0;
    return 1;
}

int main(void)
{
    int found = 0;
    for (int number = 2; number < 110000; number++)
        found += is_prime(number);
    printf("%d primes\n", found);
    return 0;
}
