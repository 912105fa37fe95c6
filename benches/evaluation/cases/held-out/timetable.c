// category: hang
// question: Why does it hang?
#include <stdio.h>

static const int departures[] = {605, 640, 715, 750, 825, 900, 935, 1010};

static int next_train(int now)
{
    int low = 0, high = 8;
    while (low < high) { // FAULT
        int middle = (low + high) / 2; // FAULT
        if (departures[middle] < now) // FAULT
            low = middle; // FAULT CAUSE => low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int main(void)
{
    printf("first train: %d\n", departures[next_train(600)]);
    printf("after eight: %d\n", departures[next_train(800)]);
    return 0;
}
