/* Crashes on its first run in a folder, and never again. */
#include <fcntl.h>

static int ready, *state = &ready;

int main(void)
{
    if (open("has-run", O_CREAT | O_EXCL, 0600) >= 0)
        state = 0;
    return *state;
}
