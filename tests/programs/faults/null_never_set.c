// kind: null-dereference
// says: went round line
// The write that should have given the member its value is behind a condition.
#include <stdlib.h>

struct stream { int is_buffered; char *buffer; };

static void prepare(struct stream *stream, int size)
{
    if (size > 16) // CAUSE
        stream->buffer = malloc(size);
}

int main(void)
{
    struct stream *stream = calloc(1, sizeof *stream);
    prepare(stream, 16);
    return stream->buffer[0]; // FAULT
}
