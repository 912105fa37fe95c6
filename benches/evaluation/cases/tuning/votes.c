// category: wrong-result
// question: It prints "in favour: 1", but there should be 4. Why is the result wrong?
#include <stdio.h>

struct tally { int yes, no; };

static void count(struct tally *tally, char vote)
{
    if (vote == 'y')
        tally->yes = 1; // CAUSE => tally->yes += 1;
    else
        tally->no += 1;
}

int main(void)
{
    struct tally tally = {0, 0};
    for (const char *vote = "ynyyny"; *vote; vote++)
        count(&tally, *vote);
    printf("in favour: %d\n", tally.yes); // FAULT
    printf("against: %d\n", tally.no);
    return 0;
}
