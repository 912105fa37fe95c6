// Takes a little over the time at which triage first looks, with its file half written until then.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    FILE *out = fopen(argv[1], "w");
    for (int line = 0; line < 120; line++) {
        fprintf(out, "%d\n", line);
        printf("%d\n", line);
        usleep(100000);
    }
    return fclose(out);
}
