// category: crash
// question: Why does it crash?
#include <stdio.h>
#include <stdlib.h>

struct user { int id; };
struct session { struct user *user; char *token; int idle; };

static struct session table[3];

static void expire_token(struct session *session)
{
    free(session->token);
    session->user = NULL; // CAUSE => session->token = NULL;
}

static int owner(const struct session *session)
{
    return session->user->id; // FAULT
}

int main(void)
{
    for (int i = 0; i < 3; i++) {
        table[i].user = malloc(sizeof(struct user));
        table[i].user->id = 100 + i;
        table[i].token = malloc(16);
        table[i].idle = i * 40;
    }
    for (int i = 0; i < 3; i++)
        if (table[i].idle > 60)
            expire_token(&table[i]);
    for (int i = 0; i < 3; i++)
        printf("session %d: user %d\n", i, owner(&table[i]));
    return 0;
}
