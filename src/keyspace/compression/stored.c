#include "keyspace/compression/stored.h"

#include "keyspace/state.h"
#include "types/string/string_value.h"
#include "types/value.h"

struct slice stored_compressible_bytes(const struct object *object) {
    if (object_is_compressed(object) || object_has_timed_fields(object) ||
        (object_is_external(object) && object_type(object) != TYPE_STRING))
        return SLICE("");
    struct slice bytes = string_value(object);
    bool fits = object_is_external(object) || bytes.length <= CODEC_MAX_BYTES;
    return fits && bytes.length >= COMPRESSIBLE_MIN_BYTES ? bytes : SLICE("");
}

static struct object *create_like(struct memory *memory, const struct object *model, unsigned code, size_t length) {
    struct object *object = object_create(memory, TYPE_STRING, object_key(model), length, object_deadline(model));
    object->use = model->use;
    object->flags = (uint8_t)((model->flags & ~(unsigned)(OBJECT_TYPE_MASK | OBJECT_EXTERNAL)) | code);
    return object;
}

static struct object *create_external(struct memory *memory, const struct object *model, unsigned code,
                                      struct blob *blob) {
    struct object *object = create_like(memory, model, code, sizeof(struct blob *));
    object_make_external(memory, &object, blob);
    return object;
}

static size_t header_bytes(const struct object *object) {
    return object_type(object) == TYPE_STRING ? 1 : 2;
}

static struct slice frame_of(const struct object *object) {
    struct slice value = object_value(object);
    return (struct slice){value.data + header_bytes(object), value.length - header_bytes(object)};
}

unsigned stored_dictionary(const struct object *object) {
    return (uint8_t)frame_of(object).data[-1];
}

size_t compression_plain_length(const struct object *object) {
    if (!object_is_external(object))
        return codec_plain_length(frame_of(object));
    uint64_t length;
    memcpy(&length, string_value(object).data, sizeof length);
    return length;
}

/* `sign` is 1 or -1. */
static struct object *tally(struct keyspace *keyspace, const struct object *object, int sign) {
    struct compression *compression = &keyspace->compression;
    compression->stats.values += (uint64_t)sign;
    compression->stats.plain_bytes += (uint64_t)sign * compression_plain_length(object);
    compression->stats.stored_bytes += (uint64_t)sign * string_value(object).length;
    if (!object_is_external(object)) {
        (sign > 0 ? dictionaries_hold : dictionaries_release)(keyspace, stored_dictionary(object));
    } else {
        compression->large_values += (uint64_t)sign;
        if (compression->host && compression->large_values == (sign > 0))
            compression->host->note_large_values(compression->host, sign > 0);
    }
    return (struct object *)object;
}

struct object *stored_create(struct keyspace *keyspace, const struct object *model, unsigned dictionary,
                             struct slice frame) {
    size_t header = header_bytes(model);
    unsigned code = object_type(model) == TYPE_STRING ? OBJECT_COMPRESSED_STRING : OBJECT_COMPRESSED_COLLECTION;
    struct object *object = create_like(keyspace->memory, model, code, header + frame.length);
    char *value = object_writable_value(object);
    value[0] = (char)object_type(model);
    value[header - 1] = (char)dictionary;
    memcpy(value + header, frame.data, frame.length);
    return tally(keyspace, object, 1);
}

struct object *stored_create_large(struct keyspace *keyspace, const struct object *model, struct blob *blob) {
    return tally(keyspace, create_external(keyspace->memory, model, OBJECT_COMPRESSED_STRING, blob), 1);
}

struct object *stored_create_plain(const struct keyspace *keyspace, const struct object *model, struct blob *plain) {
    plain->references++;
    return create_external(keyspace->memory, model, TYPE_STRING, plain);
}

void stored_forget(struct keyspace *keyspace, const struct object *object) {
    views_forget(keyspace, object);
    if (!object_is_external(object) || ((const struct blob *)object_external(object))->references == 1)
        tally(keyspace, object, -1);
}

static void decompress(const struct keyspace *keyspace, const struct object *object, char *to) {
    const struct compression_work *work = keyspace->compression.work;
    const struct value_dictionary *dictionary = work->dictionaries.by_id[stored_dictionary(object)];
    codec_decompress(work->codec, dictionary ? dictionary->decoder : NULL, frame_of(object), to);
}

struct slice stored_read(const struct keyspace *keyspace, const struct object *object) {
    char *scratch = codec_scratch(keyspace->compression.work->codec);
    decompress(keyspace, object, scratch);
    return (struct slice){scratch, compression_plain_length(object)};
}

uint64_t compression_read_piece(const struct keyspace *keyspace, const struct object *object, uint64_t cursor,
                                struct slice *piece) {
    struct codec *codec = keyspace->compression.work->codec;
    struct slice blob = string_value(object);
    size_t at = cursor ? cursor : LARGE_HEADER_BYTES;
    uint16_t size;
    memcpy(&size, blob.data + at, sizeof size);
    at += PIECE_HEADER_BYTES;
    struct slice stored = {blob.data + at, size ? size : MIN(blob.length - at, CODEC_MAX_BYTES)};
    *piece = size ? (struct slice){codec_scratch(codec), codec_plain_length(stored)} : stored;
    if (size)
        codec_decompress(codec, NULL, stored, codec_scratch(codec));
    return (at + stored.length) % blob.length;
}

struct object *compression_unpack(const struct keyspace *keyspace, const struct object *object) {
    size_t length = compression_plain_length(object);
    if (!object_is_external(object)) {
        struct object *plain = create_like(keyspace->memory, object, object_type(object), length);
        decompress(keyspace, object, object_writable_value(plain));
        return plain;
    }
    struct blob *blob = blob_resize(keyspace->memory, blob_from(keyspace->memory, SLICE("")), length);
    uint64_t cursor = 0;
    for (size_t at = 0; at < length; at += CODEC_MAX_BYTES) {
        struct slice piece;
        cursor = compression_read_piece(keyspace, object, cursor, &piece);
        memcpy(blob->data + at, piece.data, piece.length);
    }
    return create_external(keyspace->memory, object, TYPE_STRING, blob);
}

void stored_exchange(struct keyspace *keyspace, struct table *table, struct position position, struct object *object) {
    struct object *old = table_object_at(table, position);
    struct footprint before = table_footprint(table, old);
    table_replace(table, &position, object, &before);
    shadow_caches_note_resize(keyspace, table, object);
    if (keyspace->adaptive.active)
        adaptive_note_exchange(keyspace, old, object);
    keyspace_discard(keyspace, old);
}
