#include "types/type.h"

#include "base/number.h"
#include "memory/blob.h"
#include "types/pages.h"
#include "types/string/string_value.h"

enum {
    EMBSTR_MAX_BYTES = 44
};

static const char *string_encoding(const struct object *object) {
    struct slice value = string_value(object);
    int64_t number;
    if (object->flags & OBJECT_VARIANT || value.length > EMBSTR_MAX_BYTES)
        return "raw";
    return number_parse_integer(value, &number) ? "int" : "embstr";
}

static const struct value_type string_type = {"string", &blob_storage, string_encoding, NULL};

const struct value_type *const value_types[TYPE_COUNT] = {
    [TYPE_STRING] = &string_type, [TYPE_LIST] = &list_type, [TYPE_SET] = &set_type,
    [TYPE_ZSET] = &zset_type,     [TYPE_HASH] = &hash_type, [TYPE_STREAM] = &stream_type,
};

static size_t unshared_blob_bytes(const void *target) {
    const struct blob *blob = target;
    return blob->references == 1 ? blob->length : 0;
}

static void *share_blob(void *target) {
    ((struct blob *)target)->references++;
    return target;
}

static struct pages *release_blob(struct memory *memory, void *target) {
    blob_release(memory, target);
    return NULL;
}

const struct value_storage blob_storage = {memory_block_size, unshared_blob_bytes, share_blob, share_blob,
                                           release_blob};

static size_t unshared_page_bytes(const void *target) {
    return pages_bytes(target);
}

static size_t page_bytes(const struct memory *memory, const void *target) {
    (void)memory;
    return pages_bytes(target);
}

static void *copy_pages(void *target) {
    return pages_copy(target);
}

static void *freeze_pages(void *target) {
    return pages_freeze(target);
}

static struct pages *release_pages(struct memory *memory, void *target) {
    (void)memory;
    return target;
}

const struct value_storage page_storage = {page_bytes, unshared_page_bytes, copy_pages, freeze_pages, release_pages};
