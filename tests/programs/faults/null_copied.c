// kind: null-dereference
// says: `session.user` is NULL
#include <stdio.h>

struct user { const char *name; } admin = { "admin" };
struct session { int id; struct user *user; };
struct user *current = &admin, *cached;

void log_out(void)
{
    current = NULL; // CAUSE
}

int main(void)
{
    struct session fresh, session;
    log_out();
    cached = current;
    current = &admin;
    fresh.id = 1;
    fresh.user = cached;
    session = fresh;
    puts(session.user->name); // FAULT
}
