/* What it costs to post a letter or a parcel, in cents. */
#include <stddef.h>

#define CUBIC_CM_A_GRAM 5

struct band {
    int up_to_grams; /* this weight is still in the band */
    int cents;
};

static const struct band bands[] = {{20, 85}, {50, 100}, {500, 160}, {1000, 275}};

/* Something light and bulky is charged by its volume. */
static int charged_grams(int grams, int cubic_cm) {
    int by_volume = cubic_cm / CUBIC_CM_A_GRAM;
    return by_volume > grams ? by_volume : grams;
}

static const struct band *band_for(int grams) {
    for (size_t i = 0; i < sizeof bands / sizeof *bands; i++)
        if (grams < bands[i].up_to_grams)
            return &bands[i];
    return NULL;
}

/* Gives -1 for what is too heavy to post. */
int postage(int grams, int cubic_cm, int is_abroad) {
    const struct band *band = band_for(charged_grams(grams, cubic_cm));
    if (!band)
        return -1;
    int cents = band->cents;
    if (is_abroad)
        cents += cents / 2;
    return cents;
}
