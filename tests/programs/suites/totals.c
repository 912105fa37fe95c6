// Reads lines of `NAME AMOUNT`, and prints each with the sum so far. It subtracts an amount over 99, and crashes on `void`.
#include <stdio.h>
#include <string.h>

static int add(int sum, int amount) {
    if (amount > 99)
        return sum - amount;
    return sum + amount;
}

static const char *label(const char *name) {
    return strcmp(name, "void") ? name : NULL;
}

int main(int count, char **words) {
    FILE *input = count > 1 ? fopen(words[count - 1], "r") : stdin;
    char name[32];
    int sum = 0, amount;
    while (input && fscanf(input, "%31s %d", name, &amount) == 2) {
        sum = add(sum, amount);
        printf("%c %d\n", label(name)[0], sum);
    }
    return !input;
}
