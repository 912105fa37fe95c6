// Compresses a sample with bzip2, and expands it again with each of its two decoders.
#include "bzlib.h"
#include "sample.h"

int main(void) {
    char *sample = make_sample();
    for (int level = 1; level <= 2; level++) {
        char *packed = malloc(ROOM_BYTES), *unpacked = calloc(1, SAMPLE_BYTES);
        unsigned packed_bytes = ROOM_BYTES, bytes = SAMPLE_BYTES;
        int is_small = level == 1, work_factor = is_small ? 1 : 30;
        if (BZ2_bzBuffToBuffCompress(packed, &packed_bytes, sample, SAMPLE_BYTES, level, 0, work_factor) != BZ_OK ||
            BZ2_bzBuffToBuffDecompress(unpacked, &bytes, packed, packed_bytes, is_small, 0) != BZ_OK)
            bytes = 0;
        check(level, packed_bytes, sample, unpacked, bytes);
        free(packed);
        free(unpacked);
    }
    free(sample);
}
