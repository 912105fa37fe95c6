// category: wrong-result
// question: It prints "wettest day: 9 mm", but the wettest day had 31 mm. Why is the result wrong?
#include <stdio.h>

static const int millimetres[] = {4, 0, 31, 12, 0, 2, 9};

static int total(const int *days, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += days[i];
    return sum;
}

static int wettest(const int *days, int count)
{
    int most = days[0];
    for (int i = 1; i < count; i++)
        if (days[i] > days[i - 1]) // CAUSE => if (days[i] > most)
            most = days[i];
    return most;
}

int main(void)
{
    int week = total(millimetres, 7);
    int peak = wettest(millimetres, 7);
    printf("week: %d mm\n", week);
    printf("wettest day: %d mm\n", peak); // FAULT
    return 0;
}
