// category: crash
// question: Why does it crash?
#include <stdio.h>
#include <string.h>

struct visitor {
    char name[16];
    void (*greet)(const char *);
};

static void welcome(const char *name)
{
    printf("Welcome, %.15s\n", name);
}

static void sign_in(struct visitor *visitor, const char *name)
{
    visitor->greet = welcome;
    strcpy(visitor->name, name); // CAUSE => snprintf(visitor->name, sizeof visitor->name, "%s", name);
}

static struct visitor visitors[4];

int main(void)
{
    sign_in(&visitors[0], "Ines Prado");
    sign_in(&visitors[1], "Bartholomew Okonkwo-Hale");
    for (int i = 0; i < 2; i++)
        visitors[i].greet(visitors[i].name); // FAULT
    return 0;
}
