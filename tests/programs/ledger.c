#include <stdio.h>
#include <stdlib.h>

struct account {
    int balance;
};

static int total(struct account **accounts, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += accounts[i]->balance;
    return sum;
}

int main(void)
{
    struct account first = { 40 };
    struct account *accounts[2] = { &first, NULL };
    printf("%d\n", total(accounts, 2));
    return 0;
}
