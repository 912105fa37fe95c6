// kind: buffer-overflow
// builds: -O2 -D_FORTIFY_SOURCE=2
#include <stdio.h>

int main(int argc, char **argv)
{
    char title[8];
    sprintf(title, "run of %s", argv[0]); // FAULT
    puts(title);
}
