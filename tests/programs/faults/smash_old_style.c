// kind: buffer-overflow
// builds: -O0 -std=gnu89 -fno-stack-protector
// says: `path`
#include <string.h>

char request[300];

int
open_file(names)
char **names;
{
    char **current = names;
    char path[64];

    strcpy(path, *current); /* CAUSE */
    return **current; /* FAULT */
}

int
main()
{
    char *name = request;
    memset(request, 'A', 200);
    return open_file(&name);
}
