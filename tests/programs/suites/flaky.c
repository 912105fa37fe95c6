// Crashes in about one run of four.
#include <stdio.h>
#include <sys/random.h>

int main(void) {
    unsigned char chance = 0;
    getrandom(&chance, 1, 0);
    int value = 7, *pointer = chance < 64 ? NULL : &value;
    printf("%d\n", *pointer);
}
