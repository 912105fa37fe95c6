// category: crash
// question: Why does it crash?
#include <stdio.h>

struct folder { const char *name; struct folder *parent; };

static int depth(const struct folder *folder)
{ // FAULT
    if (!folder->parent)
        return 0;
    return 1 + depth(folder); // FAULT CAUSE => return 1 + depth(folder->parent);
}

int main(void)
{
    struct folder root = {"/", NULL}, home = {"home", &root}, docs = {"docs", &home};
    printf("%s is %d deep\n", docs.name, depth(&docs));
    return 0;
}
