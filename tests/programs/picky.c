/* Crashes only with the right folder, variable and input, and says which it got. -DFIXED mends it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int *counter;

int main(int argc, char **argv) {
    const char *mode = getenv("PICKY_MODE") ? getenv("PICKY_MODE") : "";
    int has_marker = access("marker", F_OK) == 0;
    int first = getchar();
    printf("marker %d, mode [%s], input %d, argument %s\n", has_marker, mode, first, argc > 1 ? argv[1] : "none");
    fflush(stdout);
#ifndef FIXED
    if (has_marker && strstr(mode, "bad") && first == '!' && !getenv("PICKY_CALM"))
        return *counter;
#endif
    return 0;
}
