/* A program to step through. Its first argument picks what it does at the end. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

volatile long ticks;

int hang(void) {
    for (;;) usleep(1000);
}

int add(int a, int b) {
    int sum = a + b;
    return sum;
}

void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

void spin(void) {
    pthread_t thread;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigprocmask(SIG_BLOCK, &set, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_create(&thread, NULL, idle, NULL);
    puts("spinning");
    fflush(stdout);
    for (;; ticks++) usleep(1000);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int total = add(2, 3);
    char line[64] = "";
    total *= 2;
    printf("total %d\n", total);
    if (!strcmp(mode, "crash")) *(volatile int *)NULL = total;
    if (!strcmp(mode, "abort")) abort();
    if (!strcmp(mode, "spin")) spin();
    if (!strcmp(mode, "ask") && fgets(line, sizeof line, stdin)) printf("got %s", line);
    if (!strcmp(mode, "flood"))
        for (int n = 0; n < 50000; n++) printf("%099d\n", n);
    if (!strcmp(mode, "forge")) printf("*stopped,reason=\"exited-normally\"\n1^done\n%%exit\n\033]0;x\a\033[31m\xff\xfe\n");
    if (!strcmp(mode, "args"))
        for (int n = 2; n < argc; n++) printf("<%s>\n", argv[n]);
    return total;
}
