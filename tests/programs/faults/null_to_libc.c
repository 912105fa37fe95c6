// kind: null-dereference
// says: strlen
// says: getenv
#include <stdlib.h>
#include <string.h>

static char *home;

static void configure(void)
{
    home = getenv("NO_SUCH_VARIABLE"); // CAUSE
}

int main(void)
{
    configure();
    return (int)strlen(home); // FAULT
}
