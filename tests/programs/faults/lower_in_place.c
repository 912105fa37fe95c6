// kind: buffer-overflow
// builds: -O0 -fno-stack-protector | -O2 -fno-stack-protector
// stdin: ABCDEFGHIJKLMNOPQRSTUVWXYZABCDEFGHIJKLMNOPQRSTUVWXYZABCDEFGHIJKLMNOPQRSTUVWXYZ\n
// The overflow is in a leaf function of the caller's buffer, and a harmless loop rewrites it afterwards.
#include <ctype.h>
#include <stdio.h>

__attribute__((noinline)) static void read_word(char *into)
{
    int c;
    while ((c = getchar()) != EOF && c != '\n')
        *into++ = c; // CAUSE
    *into = 0;
}

__attribute__((noinline)) static void lower(char *text)
{
    for (; *text; text++)
        *text = tolower(*text);
}

__attribute__((noinline)) static int convert(void)
{
    char name[24];
    read_word(name);
    lower(name);
    return puts(name) + 1;
} // FAULT

int main(void)
{
    return convert() < 0;
}
