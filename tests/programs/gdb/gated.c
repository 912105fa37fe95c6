/* One line of this waits until the file that its argument names has been made. */
#include <stdio.h>
#include <unistd.h>

static void await(const char *path) {
    while (unlink(path) != 0) usleep(5000);
}

int main(int argc, char **argv) {
    int passes = 0;
    if (argc != 2) return 2;
    await(argv[1]);
    passes++;
    puts("through");
    return passes;
}
