/* Joins the control group whose list of members is argv[1], and takes up to 256 MiB that cannot be swapped. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    FILE *members = argc > 1 ? fopen(argv[1], "w") : NULL;
    if (!members || fputs("0", members) < 0 || fclose(members))
        return 2;
    for (int taken = 0; taken < 256; taken++)
        mlock(malloc(1 << 20), 1 << 20);
}
