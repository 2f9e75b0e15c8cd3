/*
 * Values to zstd frames and back. A frame is stored without its magic number, checksum or dictionary id, since those
 * would add a tenth to a small value. A codec belongs to one thread. Its memory is on the C heap.
 */
#pragma once

#include <zstd.h>

#include "base/slice.h"

enum {
    CODEC_MAX_BYTES = 32768, /* of a frame's plain bytes */
};

enum codec_effort {
    CODEC_NORMAL,
    CODEC_THOROUGH, /* about a twentieth smaller, and five times slower */
};

struct codec;

struct codec *codec_create(void);
void codec_destroy(struct codec *codec);
/* `dictionary` may be empty, and is copied. Free the result with ZSTD_freeCCtx. */
ZSTD_CCtx *codec_create_encoder(struct slice dictionary, enum codec_effort effort);
/* The frame lasts until the codec is next used. It is empty if it would not save an eighth. */
struct slice codec_compress(struct codec *codec, ZSTD_CCtx *encoder, struct slice plain);
size_t codec_plain_length(struct slice frame);
/* `to` has room for the plain length. `dictionary` may be NULL. */
void codec_decompress(struct codec *codec, const ZSTD_DDict *dictionary, struct slice frame, char *to);
/* CODEC_MAX_BYTES for the caller's use, which no call here touches. */
char *codec_scratch(struct codec *codec);

/* A glance at a few dozen bytes: true for encrypted, random or already compressed data. Needs 64 bytes. */
bool codec_looks_random(struct slice bytes);
