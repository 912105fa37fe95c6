// kind: null-dereference
// says: child
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int job = 7, *next_job = &job;

int main(void)
{
    for (int worker = 0; worker < 3; worker++) {
        if (fork() == 0) {
            if (worker == 1)
                next_job = NULL; // CAUSE
            exit(*next_job != 7); // FAULT
        }
        wait(NULL);
    }
}
