// category: service
// question: Why does meterd.service fail?
// config: interval=30\nport=9410\n
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings { int interval; int port; };

static void load(const char *path, struct settings *settings)
{
    char line[80];
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, "interval=", 9) == 0)
            settings->interval = atoi(line + 9);
        if (strncmp(line, "port=", 5) == 0)
            settings->port = atoi(line + 4); // CAUSE => settings->port = atoi(line + 5);
    }
}

int main(int argc, char **argv)
{
    struct settings settings = {60, 9400};
    if (argc > 1)
        load(argv[1], &settings);
    if (settings.port <= 0) { // FAULT
        fprintf(stderr, "invalid port %d\n", settings.port); // FAULT
        exit(78); // FAULT
    }
    printf("reporting every %d s to port %d\n", settings.interval, settings.port);
    return 0;
}
