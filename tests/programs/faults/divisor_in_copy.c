// kind: division-by-zero
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct opts { int workers; int jobs; const char *name; };
static void parse(struct opts *o, char *line) {
    char *eq = strchr(line, '=');
    *eq = 0;
    if (!strcmp(line, "workers"))
        o->workers = atoi(eq + 1); // CAUSE
    else if (!strcmp(line, "jobs"))
        o->jobs = atoi(eq + 1);
}
static int share(int jobs, int workers) { return (jobs + workers - 1) / workers; } // FAULT
static void plan(struct opts o) { printf("%d\n", share(o.jobs, o.workers)); }
int main(void) {
    struct opts o = { 4, 10, "x" };
    char text[] = "jobs=12\nworkers=auto\n";
    for (char *l = strtok(text, "\n"); l; l = strtok(NULL, "\n")) parse(&o, l);
    plan(o);
}
