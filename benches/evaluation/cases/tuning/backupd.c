// category: service
// question: Why does backupd.service fail?
// config: 7\n
#include <stdio.h>
#include <stdlib.h>

static int days_to_keep(const char *path)
{
    int days = 0;
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%d", &days) != 1)
        return 30;
    return -days; // CAUSE => return days;
}

int main(int argc, char **argv)
{
    int days = argc > 1 ? days_to_keep(argv[1]) : 30;
    if (days < 1) { // FAULT
        fprintf(stderr, "cannot keep backups for %d days\n", days); // FAULT
        exit(2); // FAULT
    }
    printf("keeping %d days\n", days);
    return 0;
}
