// kind: null-dereference
// builds: -O0 | -O2
#include <stdio.h>
#include <string.h>

struct unit { const char *name; double metres; } units[] = { { "m", 1 }, { "km", 1000 } };

__attribute__((noinline)) struct unit *find(const char *name)
{
    for (int i = 0; i < 2; i++)
        if (strcmp(units[i].name, name) == 0) // CAUSE, where the optimiser folds the last return into this line
            return &units[i];
    return NULL; // CAUSE
}

int main(void)
{
    const char *wanted[] = { "km", "m", "mile" };
    for (int i = 0; i < 3; i++) {
        struct unit *unit = find(wanted[i]);
        printf("%f\n", unit->metres); // FAULT
    }
}
