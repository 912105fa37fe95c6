// Runs a program of numbers, `+`, `<` and `?`, which fails unless the top value is true. `<` is wrong for equal values.
#include <stdio.h>
#include <stdlib.h>

static int less(int left, int right) {
    return left <= right;
}

static void require(int value) {
    if (!value) {
        fputs("a requirement failed\n", stderr);
        exit(1);
    }
}

int main(int count, char **words) {
    int stack[64], top = 0;
    for (int at = 1; at < count && top < 63; at++) {
        switch (words[at][0]) {
        case '+': top--, stack[top - 1] += stack[top]; break;
        case '<': top--, stack[top - 1] = less(stack[top - 1], stack[top]); break;
        case '!': stack[top - 1] = !stack[top - 1]; break;
        case '?': require(stack[--top]); break;
        default: stack[top++] = atoi(words[at]);
        }
    }
}
