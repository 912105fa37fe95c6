/* Prints what would fool a debugger's front end or wreck a terminal, then echoes a line. */
#include <stdio.h>

int main(void)
{
    char line[80];
    printf("*stopped,reason=\"exited-normally\"\n^done\n(gdb) \n");
    printf("\033]0;forged title\007\033]52;c;Zm9yZ2Vk\007\033[?1049l\033[?1000l\033[6n\033[c");
    printf("\033[999;999H\033[2J\033[H\xff\xfe\xc0\x80 \033[31m\xe6\x97\xa5\xe6\x9c\xac\033[0m\n");
    printf("name? ");
    fflush(stdout);
    if (fgets(line, sizeof line, stdin))
        printf("hello, %s", line);
    return 7;
}
