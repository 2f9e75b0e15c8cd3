#include "keyspace/compression/codec.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/check.h"

enum {
    MAGIC_BYTES = 4,
    FRAME_HEADER_MAX_BYTES = 18,
    GLANCE_BYTES = 64,
    /* Random bytes show 57 different values in 64, give or take 2. Text shows about 25, and base64 40. */
    RANDOM_DISTINCT_BYTES = 50,
};

static const char magic[MAGIC_BYTES] = {'\x28', '\xb5', '\x2f', '\xfd'};

struct codec {
    ZSTD_DCtx *decoder;
    char frame[ZSTD_COMPRESSBOUND(CODEC_MAX_BYTES)];
    char scratch[CODEC_MAX_BYTES];
};

struct codec *codec_create(void) {
    struct codec *codec = malloc(sizeof *codec);
    CHECK(codec && (codec->decoder = ZSTD_createDCtx()));
    return codec;
}

void codec_destroy(struct codec *codec) {
    if (codec)
        ZSTD_freeDCtx(codec->decoder);
    free(codec);
}

static void set(ZSTD_CCtx *encoder, ZSTD_cParameter parameter, int value) {
    CHECK(!ZSTD_isError(ZSTD_CCtx_setParameter(encoder, parameter, value)));
}

/* The tables are half the size that zstd would choose, since each dictionary has its own. */
ZSTD_CCtx *codec_create_encoder(struct slice dictionary, enum codec_effort effort) {
    ZSTD_CCtx *encoder = ZSTD_createCCtx();
    CHECK(encoder);
    set(encoder, ZSTD_c_compressionLevel, effort == CODEC_THOROUGH ? 9 : 3);
    set(encoder, ZSTD_c_hashLog, effort == CODEC_THOROUGH ? 16 : 15);
    set(encoder, ZSTD_c_chainLog, 14);
    set(encoder, ZSTD_c_dictIDFlag, 0);
    CHECK(!ZSTD_isError(ZSTD_CCtx_loadDictionary(encoder, dictionary.data, dictionary.length)));
    return encoder;
}

struct slice codec_compress(struct codec *codec, ZSTD_CCtx *encoder, struct slice plain) {
    CHECK(plain.length <= CODEC_MAX_BYTES);
    size_t size = ZSTD_compress2(encoder, codec->frame, sizeof codec->frame, plain.data, plain.length);
    if (ZSTD_isError(size) || size - MAGIC_BYTES > plain.length - plain.length / 8)
        return SLICE("");
    return (struct slice){codec->frame + MAGIC_BYTES, size - MAGIC_BYTES};
}

static size_t restore_magic(char *to, struct slice frame) {
    memcpy(to, magic, MAGIC_BYTES);
    memmove(to + MAGIC_BYTES, frame.data, frame.length);
    return MAGIC_BYTES + frame.length;
}

size_t codec_plain_length(struct slice frame) {
    char header[MAGIC_BYTES + FRAME_HEADER_MAX_BYTES];
    frame.length = MIN(frame.length, FRAME_HEADER_MAX_BYTES);
    unsigned long long length = ZSTD_getFrameContentSize(header, restore_magic(header, frame));
    CHECK(length <= CODEC_MAX_BYTES);
    return length;
}

void codec_decompress(struct codec *codec, const ZSTD_DDict *dictionary, struct slice frame, char *to) {
    size_t length = codec_plain_length(frame), size = restore_magic(codec->frame, frame);
    CHECK(ZSTD_decompress_usingDDict(codec->decoder, to, length, codec->frame, size, dictionary) == length);
}

char *codec_scratch(struct codec *codec) {
    return codec->scratch;
}

static bool is_random_at(const char *at) {
    uint64_t seen[4] = {0};
    for (size_t i = 0; i < GLANCE_BYTES; i++)
        seen[(uint8_t)at[i] / 64] |= UINT64_C(1) << (uint8_t)at[i] % 64;
    int distinct = 0;
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        distinct += __builtin_popcountll(seen[i]);
    return distinct >= RANDOM_DISTINCT_BYTES && seen[2] && seen[3];
}

/* Two places, since a document may hold a hash or a signature. */
bool codec_looks_random(struct slice bytes) {
    size_t last = bytes.length - GLANCE_BYTES;
    return is_random_at(bytes.data + last / 4) && is_random_at(bytes.data + last / 4 * 3);
}
