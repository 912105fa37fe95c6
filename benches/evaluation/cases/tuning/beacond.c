// category: service
// question: Why does beacond.service fail?
// config: name north-pier\n
#include <stdio.h>
#include <string.h>

static char line[80];
static const char *name = "unnamed";

static void load(const char *path)
{
    FILE *file = fopen(path, "r");
    if (file && fgets(line, sizeof line, file))
        name = strchr(line, '='); // CAUSE => name = strchr(line, ' ') + 1;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        load(argv[1]);
    char initial = name[0]; // FAULT
    printf("beacon %c is up\n", initial);
    return 0;
}
