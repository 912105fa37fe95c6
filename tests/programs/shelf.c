/* Crashes on the item that is not there, unless built with -DFIXED. With an argument it skips one item. */
#include <stdio.h>
#include <stdlib.h>

struct item {
    int price;
};

static int total;

static struct item *find(int id)
{
#ifndef FIXED
    if (id == 3)
        return NULL;
#endif
    struct item *item = malloc(sizeof *item);
    item->price = 10 * id;
    return item;
}

static void add(struct item *item)
{
    total += item->price;
}

int main(int argc, char **argv)
{
    (void)argv;
    for (int id = argc; id <= 3; id++)
        add(find(id));
    printf("total %d\n", total);
    return 0;
}
