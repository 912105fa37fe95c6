// kind: double-free
// builds: -O0 | -O2 -fno-builtin | -fsanitize=address
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) int send_packet(char *packet)
{
    free(packet); // CAUSE
    return -1;
}

int main(void)
{
    char *packet = malloc(40);
    if (send_packet(packet) < 0)
        free(packet); // FAULT
    puts("sent");
}
