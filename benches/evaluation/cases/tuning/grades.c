// category: wrong-result
// question: It prints "average: 60", but the average should be 80. Why is the result wrong?
#include <stdio.h>

static int average(const int *marks, int count)
{
    int sum = 0;
    for (int i = 1; i < count; i++) // CAUSE => for (int i = 0; i < count; i++)
        sum += marks[i];
    return sum / count;
}

int main(void)
{
    int marks[] = {80, 70, 90, 80};
    int mean = average(marks, 4);
    printf("pupils: %d\n", 4);
    printf("average: %d\n", mean); // FAULT
    return 0;
}
