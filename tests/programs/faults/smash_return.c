// kind: buffer-overflow
// builds: -O0 -fno-stack-protector | -O2 -fno-stack-protector -U_FORTIFY_SOURCE | -O0 -fstack-protector-all | -O2 -fstack-protector-all -U_FORTIFY_SOURCE
// args: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
#include <stdio.h>
#include <string.h>

__attribute__((noinline)) int greet(const char *who)
{
    char name[16];
    strcpy(name, who); // CAUSE
    return puts(name) + 1;
} // FAULT

int main(int argc, char **argv)
{
    return greet(argv[1]) < 0;
}
