/* Copies its secrets about and prints them, and then crashes if they are the ones that the test gave. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* So that this file, which is recorded, holds no secret. */
static unsigned sum(const char *text) {
    unsigned total = 0;
    while (text && *text)
        total = 31 * total + (unsigned char)*text++;
    return total;
}

int main(int argc, char **argv) {
    char token[64] = {0}, clipped[16] = {0}, padded[300] = {0};
    const char *inherited = getenv("APP_TOKEN"), *given = getenv("DB_PASSWORD");
    int x = argc, *missing = NULL;
    if (argc < 3 || !inherited || !given)
        return 2;
    snprintf(token, sizeof token, "%s", inherited);
    memcpy(clipped, token, sizeof clipped - 1);
    for (int i = 0; i < 190; i++)
        padded[i] = 'a' + i % 2;
    strcpy(padded + 190, token);
    printf("%s %s as debian with %s\n%.12s", argv[1], argv[2], given, token);
    fflush(stdout);
    usleep(20000);
    printf("%s\n", token + 12);
    fflush(stdout);
    if (sum(token) + sum(given) + sum(argv[1]) + sum(argv[2]) != EXPECTED)
        return 3;
    if (argc > 3)
        sleep(120);
    return *missing + x;
}
