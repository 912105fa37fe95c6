/* Ends at once, until the file `armed` is there. Then it takes memory, processes, disk or time, as its argument says.
   It has limits of its own, well above the test's caps. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 20];

int main(int argc, char **argv) {
    creat("started", 0600);
    if (access("armed", F_OK) != 0) return 0;
    alarm(60);
    if (!strcmp(argv[1], "memory")) {
        for (int mib = 0; mib < 600; mib++) memset(malloc(sizeof block), 1, sizeof block);
    } else if (!strcmp(argv[1], "processes")) {
        for (int count = 0; count < 40 && fork() != 0; count++) {}
        alarm(60);
    } else if (!strcmp(argv[1], "disk")) {
        int file = open("large", O_WRONLY | O_CREAT, 0600);
        for (int mib = 0; mib < 64; mib++) {
            if (write(file, block, sizeof block) < 0) return 1;
        }
        return 0;
    } else {
        for (;;) {}
    }
    pause();
}
