// Rewrites data.txt in place, slowly. Ended halfway, it leaves the file empty. It goes on only once a file `go`
// exists, if it is given an argument.
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int values[80], count = 0;
    FILE *file = fopen("data.txt", "r");
    while (count < 80 && fscanf(file, "%d", &values[count]) == 1)
        count++;
    fclose(file);

    alarm(300);
    file = fopen("data.txt", "w");
    while (argc > 1 && access("go", F_OK) != 0)
        usleep(20000);
    for (int i = 0; i < count; i++)
        fprintf(file, "%d\n", 2 * values[i]);
    puts("done");
    fflush(stdout);
    return fclose(file);
}
