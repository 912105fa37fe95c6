// kind: null-dereference
// stdin: port=80\nverbose\n
#include <stdio.h>
#include <string.h>

int main(void)
{
    char line[80];
    while (fgets(line, sizeof line, stdin)) {
        char *equals = strchr(line, '='); // CAUSE
        *equals = '\0'; // FAULT
    }
}
