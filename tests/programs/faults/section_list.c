// kind: buffer-overflow
// builds: -O0 -fno-stack-protector | -O2 -fno-stack-protector
// The bound is in bytes and not in elements, so heap pointers land on the return address.
#include <stdio.h>
#include <string.h>

static char setting[400];

__attribute__((noinline)) static int sections(char *list)
{
    static int count;
    char *names[8];
    for (char *name = strtok(list, ":"); name && count < sizeof names; name = strtok(NULL, ":"))
        names[count++] = strdup(name); // CAUSE
    return puts(names[count % 3]); // FAULT, when it is a tail call
} // FAULT

int main(void)
{
    for (int i = 0; i < 40; i++)
        strcat(setting, "1:");
    return sections(setting) < 0;
}
