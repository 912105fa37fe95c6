// Compresses a sample into an LZ4 frame, and expands it again.
#include "lz4frame.h"
#include "test_sample.h"

static size_t round_trip(char *sample, size_t *bytes, int level, char *packed, char *unpacked) {
    static const int levels[LEVELS] = {0, 2, 5, 10};
    LZ4F_preferences_t wishes = {.compressionLevel = levels[level], .frameInfo.contentChecksumFlag = 1};
    size_t packed_bytes = LZ4F_compressFrame(packed, ROOM_BYTES, sample, *bytes, &wishes), read = packed_bytes;
    LZ4F_dctx *context = NULL;
    LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
    if (LZ4F_isError(packed_bytes) || LZ4F_decompress(context, unpacked, bytes, packed, &read, NULL) != 0)
        *bytes = 0;
    LZ4F_freeDecompressionContext(context);
    return packed_bytes;
}
