// kind: bad-access
// builds: -O0 | -O2 -U_FORTIFY_SOURCE
// args: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
// A name runs out of a global array, and the damage shows much later, in the clean-up.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define local static
#define FREE(p) { if (p != NULL) free(p); p = NULL; }

struct { char ifname[64]; char *env; } state;

local int get_stat(char *name)
{
    struct stat about;
    strcpy(state.ifname, name); // CAUSE
    if (stat(state.ifname, &about) == 0)
        return 0;
    perror(state.ifname);
    return 1;
}

__attribute__((noinline)) local void do_exit(int code)
{
    FREE(state.env); // FAULT
    exit(code);
}

int main(int argc, char **argv)
{
    state.env = strdup("-9");
    do_exit(get_stat(argv[argc - 1]));
}
