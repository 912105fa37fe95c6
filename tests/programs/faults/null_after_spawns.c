// kind: null-dereference
#include <spawn.h>
#include <stdlib.h>

int main(void)
{
    char *absent[] = {"no-such-helper", NULL};
    for (int round = 0; round < 5; round++) {
        posix_spawnp(&(pid_t){0}, absent[0], NULL, NULL, absent, NULL);
        if (system("/bin/true; /bin/true") != 0)
            return 1;
    }
    char *setting = getenv("NO_SUCH_SETTING");
    return *setting; // FAULT
}
