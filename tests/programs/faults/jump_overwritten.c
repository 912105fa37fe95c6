// kind: bad-jump
#include <stdio.h>
#include <string.h>

static struct { char label[8]; int (*run)(const char *); } task = { "", puts };

int main(int argc, char **argv)
{
    memset(task.label, 'x', 15 + argc); // CAUSE
    return task.run("done"); // FAULT
}
