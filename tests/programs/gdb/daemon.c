// Runs helpers in each usual way, and then becomes a daemon.
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int work(int job) { return job; }

static int serve(int port) { return port; }

static void run_helpers(void) {
    int status;
    if (fork() == 0) _exit(work(7));
    wait(&status);
    if (fork() == 0) execlp("grep", "grep", "-q", "^TracerPid:.0$", "/proc/self/status", NULL);
    wait(&status);
    if (status != 0 || system("true") != 0) exit(1);
    if (fork() == 0) raise(SIGTERM);
    wait(&status);
}

int main(void) {
    alarm(60);
    run_helpers();
    pid_t parent = getpid();
    if (fork()) exit(0);
    // Until it has a session of its own, the end of its parent hangs up on it.
    while (getppid() == parent) usleep(1000);
    setsid();
    if (fork()) exit(0);
    return serve(3);
}
