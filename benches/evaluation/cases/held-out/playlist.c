// category: crash
// question: Why does it crash?
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct album { const char *artist; int year; };
struct track { const char *title; struct album *album; };

static struct track tracks[3];

static void add(int slot, const char *title, const char *artist, int year)
{
    tracks[slot].title = title;
    tracks[slot].album = malloc(sizeof(struct album));
    *tracks[slot].album = (struct album){artist, year};
}

static void swap(struct track *a, struct track *b)
{
    struct track held = {a->title, a->album};
    *a = *b;
    b->title = held.title;
    b->album = NULL; // CAUSE => b->album = held.album;
}

static void show(const struct track *track)
{
    int year = track->album->year; // FAULT
    printf("%s (%d)\n", track->title, year);
}

int main(void)
{
    add(0, "Tide", "Marram", 1998);
    add(1, "Ember", "Kiln", 2004);
    add(2, "Slate", "Quarry", 2011);
    swap(&tracks[0], &tracks[2]);
    for (int i = 0; i < 3; i++)
        show(&tracks[i]);
    return 0;
}
