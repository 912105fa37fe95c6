// kind: busy-loop
#include <string.h>

static int is_blank(const char *text)
{
    return strspn(text, " ") > 0;
}

int main(void)
{
    const char *cursor = " x";
    int blanks = 0;
    while (is_blank(cursor)) // FAULT
        blanks++; // FAULT
    return blanks;
}
