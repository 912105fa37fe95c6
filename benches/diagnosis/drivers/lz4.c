// Compresses a sample into an LZ4 frame at several levels, and expands it again.
#include "lz4frame.h"
#include "sample.h"

int main(void) {
    char *sample = make_sample();
    for (int level = 0; level <= 10; level += 5) {
        char *packed = malloc(ROOM_BYTES), *unpacked = calloc(1, SAMPLE_BYTES);
        LZ4F_preferences_t wishes = {.compressionLevel = level, .frameInfo.contentChecksumFlag = 1};
        size_t packed_bytes = LZ4F_compressFrame(packed, ROOM_BYTES, sample, SAMPLE_BYTES, &wishes);
        size_t bytes = SAMPLE_BYTES, read = packed_bytes;
        LZ4F_dctx *context = NULL;
        LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
        if (LZ4F_isError(packed_bytes) || LZ4F_decompress(context, unpacked, &bytes, packed, &read, NULL) != 0)
            bytes = 0;
        check(level, packed_bytes, sample, unpacked, bytes);
        LZ4F_freeDecompressionContext(context);
        free(packed);
        free(unpacked);
    }
    free(sample);
}
