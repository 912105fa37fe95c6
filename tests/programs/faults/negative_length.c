// kind: buffer-overflow
// builds: -O0 | -O2
// stdin: ab\n
// A length wraps round, and memcpy runs until memory ends.
#include <stdio.h>
#include <string.h>

static char packet[64], body[64];
size_t body_length;

__attribute__((noinline)) static void parse_header(void)
{
    body_length = (unsigned)(strlen(packet) - 4); // CAUSE
}

int main(void)
{
    if (!fgets(packet, sizeof packet, stdin))
        return 1;
    parse_header();
    memcpy(body, packet + 4, body_length); // FAULT
    return puts(body);
}
