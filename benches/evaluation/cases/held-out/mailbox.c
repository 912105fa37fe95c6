// category: crash
// question: Why does it crash?
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct message { char *body; int urgent; };

static struct message *compose(const char *text, int urgent)
{
    struct message *message = malloc(sizeof *message);
    message->body = strdup(text);
    message->urgent = urgent;
    return message;
}

static void deliver(struct message *message)
{
    printf("sent: %s\n", message->body);
    if (message->urgent) {
        printf("paged the duty phone\n");
        free(message->body); // CAUSE => ;
    }
}

static void discard(struct message *message)
{
    free(message->body); // FAULT
    free(message);
}

int main(void)
{
    const char *texts[] = {"lunch at noon", "disk is full", "build is green"};
    for (int i = 0; i < 3; i++) {
        struct message *message = compose(texts[i], i == 1);
        deliver(message);
        discard(message);
    }
    return 0;
}
