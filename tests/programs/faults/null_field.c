// kind: null-dereference
// builds: -O0 | -O2 | -O0 -static | -O1 -fsanitize=address
// says: -> 0x0
#include <stdio.h>
#include <stdlib.h>

struct peer { int port; };
struct link { int up; struct peer *peer; } links[4];

__attribute__((noinline)) void drop(int n)
{
    links[n].peer = NULL; // CAUSE
}

__attribute__((noinline)) int port_of(struct peer *peer)
{
    return peer->port; // FAULT
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 4; i++)
        links[i].peer = calloc(1, sizeof(struct peer));
    drop(argc + 1);
    for (int i = 0; i < 4; i++)
        printf("%d\n", port_of(links[i].peer));
}
