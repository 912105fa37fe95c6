/* Takes the first job out of spool/, and crashes if it names no host. It runs only while no lock file is there. With an
   argument, a child process does the taking. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct { char *host; } job;

static void take(const char *path) {
    mkdir("done", 0777);
    rename(path, "done/job");
    unlink("done/job");
}

int main(int argc, char **argv) {
    glob_t jobs;
    char line[64];
    if (open("lock", O_CREAT | O_EXCL | O_WRONLY, 0600) < 0 || glob("spool/*", 0, NULL, &jobs) != 0) {
        puts("nothing to do");
        return 0;
    }
    FILE *file = fopen(jobs.gl_pathv[0], "r");
    fgets(line, sizeof line, file);
    fclose(file);
    if (argc == 1) {
        take(jobs.gl_pathv[0]);
    } else if (fork() == 0) {
        take(jobs.gl_pathv[0]);
        _exit(0);
    }
    wait(NULL);
    job.host = line;
    job.host = strchr(line, '@'); /* cause */
    return job.host[1] == '\0';
}
