/* Sends a request to the loopback port in its first argument, and then crashes. With a second argument, it first
   gives up unless the request got through. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int amount, *quoted, *billed;

int main(int argc, char **argv) {
    struct sockaddr_in bank = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}};
    int link = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(link, (struct sockaddr *)&bank, sizeof bank) == 0) {
        dprintf(link, "POST /charge\n");
    } else if (argc > 2) {
        perror("connect");
        return 1;
    }
    close(link);
    quoted = &amount;
    quoted = NULL; /* cause */
    billed = quoted;
    return *billed;
}
