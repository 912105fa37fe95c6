// category: wrong-result
// question: It prints "to pay: 5100 cents", but 15% off 5100 should be 4335. Why is the result wrong?
#include <stdio.h>

struct line { int price, count; };

static int subtotal(const struct line *lines, int count)
{
    int cents = 0;
    for (int i = 0; i < count; i++)
        cents += lines[i].price * lines[i].count;
    return cents;
}

static int discounted(int cents, int percent)
{
    int off = percent / 100 * cents; // CAUSE => int off = percent * cents / 100;
    return cents - off;
}

int main(void)
{
    struct line basket[] = {{1200, 3}, {500, 3}};
    int due = discounted(subtotal(basket, 2), 15);
    printf("to pay: %d cents\n", due); // FAULT
    return 0;
}
