/* Grows a file, and then takes a number that no other run gets. */
#include <fcntl.h>
#include <unistd.h>

static long add_ticket(void)
{
    int file = open("tickets", O_WRONLY | O_CREAT | O_APPEND, 0600);
    long size = write(file, "+", 1) == 1 ? lseek(file, 0, SEEK_END) : -1;
    close(file);
    usleep(40000);
    return size;
}

int main(void)
{
    long size = 0;
    for (int ticket = 0; ticket < 3; ticket++) {
        long now = add_ticket();
        size = now;
    }
    int chance = open("/dev/urandom", O_RDONLY);
    long draw = 0;
    size += read(chance, &draw, sizeof draw);
    return draw == size;
}
