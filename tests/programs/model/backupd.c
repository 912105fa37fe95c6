#include <stdio.h>
#include <stdlib.h>

static int days_to_keep(const char *path)
{
    int days = 0;
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%d", &days) != 1)
        return 30;
    return -days;
}

int main(int argc, char **argv)
{
    int days = argc > 1 ? days_to_keep(argv[1]) : 30;
    if (days < 1) {
        fprintf(stderr, "cannot keep backups for %d days\n", days);
        exit(2);
    }
    printf("keeping %d days\n", days);
    return 0;
}
