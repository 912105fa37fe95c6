// Compresses a sample with zlib, and expands it again.
#include "test_sample.h"
#include "zlib.h"

static size_t round_trip(char *sample, size_t *bytes, int level, char *packed, char *unpacked) {
    uLongf packed_bytes = ROOM_BYTES;
    if (compress2((Bytef *)packed, &packed_bytes, (Bytef *)sample, *bytes, 3 * level) != Z_OK ||
        uncompress((Bytef *)unpacked, bytes, (Bytef *)packed, packed_bytes) != Z_OK)
        *bytes = 0;
    return packed_bytes;
}
