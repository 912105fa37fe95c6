// category: hang
// question: Why does it hang?
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    int ends[2], total = 0;
    char buffer[64];
    ssize_t got;
    if (pipe(ends) != 0 || write(ends[1], "status ok", 9) != 9)
        return 1;
    close(dup(ends[1])); // CAUSE => close(ends[1]);
    while ((got = read(ends[0], buffer, sizeof buffer)) > 0) // FAULT
        total += got;
    printf("relayed %d bytes\n", total);
    return 0;
}
