// kind: leak
// builds: -fsanitize=address | -fsanitize=leak
#include <stdlib.h>

static void handle(int request)
{
    char *reply = malloc(100); // FAULT
    reply[0] = request;
}

int main(void)
{
    for (int request = 0; request < 9; request++)
        handle(request);
}
