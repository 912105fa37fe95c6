// Compresses a sample with zlib at several levels, and expands it again.
#include "sample.h"
#include "zlib.h"

int main(void) {
    char *sample = make_sample();
    for (int level = 0; level <= 9; level += 3) {
        Bytef *packed = malloc(ROOM_BYTES), *unpacked = calloc(1, SAMPLE_BYTES);
        uLongf packed_bytes = ROOM_BYTES, bytes = SAMPLE_BYTES;
        if (compress2(packed, &packed_bytes, (Bytef *)sample, SAMPLE_BYTES, level) != Z_OK ||
            uncompress(unpacked, &bytes, packed, packed_bytes) != Z_OK)
            bytes = 0;
        check(level, packed_bytes, sample, (char *)unpacked, bytes);
        free(packed);
        free(unpacked);
    }
    free(sample);
}
