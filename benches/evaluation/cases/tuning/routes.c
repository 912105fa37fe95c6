// category: crash
// question: Why does it crash?
#include <stdio.h>
#include <string.h>

struct route { const char *path; int hits; };

static struct route routes[] = {{"/", 0}, {"/about", 0}, {"/shop", 0}};

static struct route *find(const char *path)
{
    for (int i = 0; i < 2; i++) // CAUSE => for (int i = 0; i < 3; i++)
        if (strcmp(routes[i].path, path) == 0)
            return &routes[i];
    return NULL;
}

static void visit(const char *path)
{
    struct route *route = find(path);
    route->hits++; // FAULT
}

int main(void)
{
    visit("/");
    visit("/shop");
    printf("%d %d\n", routes[0].hits, routes[2].hits);
    return 0;
}
