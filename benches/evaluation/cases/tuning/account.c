// category: crash
// question: Why does it crash?
#include <assert.h>
#include <stdio.h>

static int balance = 50;

static void deposit(int amount)
{
    balance -= amount; // CAUSE => balance += amount;
}

static void statement(void)
{
    assert(balance >= 0); // FAULT
    printf("balance: %d\n", balance);
}

int main(void)
{
    deposit(20);
    statement();
    deposit(70);
    statement();
    return 0;
}
