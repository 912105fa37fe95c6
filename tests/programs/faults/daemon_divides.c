// kind: division-by-zero
// The crash is in a grandchild, after both of its ancestors have exited with 0.
#include <stdlib.h>
#include <unistd.h>

struct config { unsigned long buckets; } config = { 16 };

static void reload(const char *text)
{
    config.buckets = strtoul(text, NULL, 10); // CAUSE
}

int main(void)
{
    if (fork() || setsid() < 0 || fork())
        return 0;
    reload("many");
    return (int)(0x9e3779b9UL % config.buckets); // FAULT
}
