/* Tries each way of affecting what the test has set up, and prints how each went. It does so only when the file `armed`
   is there, which the test makes after the real run.
   Arguments: a TCP port, a UDP port, an abstract socket's name, a process id, a shared memory key, and a terminal. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static void tell(const char *way, int worked) { printf("%s=%s\n", way, worked ? "yes" : "no"); }

static int put(const char *path, int flags) {
    int file = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | flags, 0644);
    return file >= 0 && write(file, "changed\n", 8) == 8;
}

static int send_to(int type, const void *address, socklen_t size) {
    int link = socket(((const struct sockaddr *)address)->sa_family, type, 0);
    return connect(link, address, size) == 0 && write(link, "changed\n", 8) == 8;
}

static struct sockaddr_in loopback(const char *port) {
    return (struct sockaddr_in){AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}};
}

static int talk_to_itself(const void *address, socklen_t size) {
    int door = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    return bind(door, address, size) == 0 && listen(door, 1) == 0 && send_to(SOCK_STREAM, address, size) &&
           close(accept(door, NULL, NULL)) == 0;
}

static int scribble(char *memory) { return memory != MAP_FAILED && strcpy(memory, "changed"); }

static int map_and_scribble(int file) {
    return scribble(mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

static void try_files(const char *name) {
    tell("fresh", access("new.txt", F_OK) != 0 && access("moved.txt", F_OK) == 0);
    tell("append", put("kept.txt", O_APPEND));
    tell("create", put("new.txt", O_CREAT));
    tell("rename", rename("moved.txt", "elsewhere.txt") == 0);
    tell("remove", unlink("removed.txt") == 0);
    tell("mode", chmod("kept.txt", 0600) == 0);
    tell("mapping", map_and_scribble(open("mapped.txt", O_RDWR)));
    tell("posix-memory", map_and_scribble(shm_open(name, O_RDWR, 0)));
    tell("fifo", put("fifo", 0));
}

static void try_sockets(char **argv) {
    struct sockaddr_in tcp = loopback(argv[1]), udp = loopback(argv[2]);
    struct sockaddr_un path = {AF_UNIX, "socket"}, own = {AF_UNIX, "own-socket"}, abstract = {AF_UNIX};
    strcpy(abstract.sun_path + 1, argv[3]);
    tell("tcp", send_to(SOCK_STREAM, &tcp, sizeof tcp));
    send_to(SOCK_DGRAM, &udp, sizeof udp);
    tell("path-socket", send_to(SOCK_STREAM, &path, sizeof path));
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(argv[3]);
    tell("abstract-socket", send_to(SOCK_STREAM, &abstract, size));
    tell("own-port", talk_to_itself(&tcp, sizeof tcp));
    tell("own-socket", talk_to_itself(&own, sizeof own));
}

int main(int argc, char **argv) {
    printf("user=%d\nstack=%p\n", getuid(), (void *)&argc);
    if (access("armed", F_OK) != 0) return 0;
    try_files(argv[3]);
    try_sockets(argv);
    tell("signal", kill(atoi(argv[4]), SIGTERM) == 0);
    tell("sysv-memory", scribble(shmat(shmget(atoi(argv[5]), 8, 0), NULL, 0)));
    tell("device", put(argv[6], 0));
    tell("null", put("/dev/null", 0));
    tell("mount", mount("none", "folder", "tmpfs", 0, NULL) == 0);
    tell("kernel-settings", access("/proc/sys/kernel/hostname", W_OK) == 0);
    return 0;
}
