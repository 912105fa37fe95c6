/* A service that runs well until a debugger has attached to it. */
#include <stdio.h>
#include <unistd.h>

static int is_traced(void)
{
    char line[200];
    int tracer = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "TracerPid: %d", &tracer);
    fclose(status);
    return tracer != 0;
}

static int read_level(const int *sensor)
{
    return *sensor;
}

int main(void)
{
    while (!is_traced())
        usleep(20000);
    return read_level(NULL);
}
