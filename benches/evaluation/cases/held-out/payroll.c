// category: crash
// question: Why does it crash?
#include <stdio.h>

struct team { const char *name; int members; int bonus; };

static struct team teams[] = {{"ops", 4, 2000}, {"dev", 6, 4200}, {"art", 2, 900}};

static void transfer(struct team *from, struct team *to, int people)
{
    to->members += people;
    from->members -= from->members; // CAUSE => from->members -= people;
}

static int share(const struct team *team)
{
    return team->bonus / team->members; // FAULT
}

int main(void)
{
    transfer(&teams[1], &teams[2], 1);
    for (int i = 0; i < 3; i++)
        printf("%s: %d each\n", teams[i].name, share(&teams[i]));
    return 0;
}
