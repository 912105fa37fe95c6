// Compresses a sample with bzip2, and expands it again with one of its two decoders.
#include "bzlib.h"
#include "test_sample.h"

static size_t round_trip(char *sample, size_t *bytes, int level, char *packed, char *unpacked) {
    unsigned packed_bytes = ROOM_BYTES, unpacked_bytes = *bytes;
    int is_small = level % 2, work_factor = level < 2 ? 1 : 30;
    if (BZ2_bzBuffToBuffCompress(packed, &packed_bytes, sample, *bytes, 1 + level / 2, 0, work_factor) != BZ_OK ||
        BZ2_bzBuffToBuffDecompress(unpacked, &unpacked_bytes, packed, packed_bytes, is_small, 0) != BZ_OK)
        unpacked_bytes = 0;
    *bytes = unpacked_bytes;
    return packed_bytes;
}
