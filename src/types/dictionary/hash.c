#include "types/dictionary/hash.h"

bool hash_find_live(const struct object *hash, struct slice field, int64_t due_before_ms, struct element *element) {
    return hash && dictionary_find(hash, field, element) && element->deadline_ms >= due_before_ms;
}

static const char *encoding(const struct object *hash) {
    if (!dictionary_is_listpack(hash))
        return "hashtable";
    return object_has_timed_fields(hash) ? "listpackex" : "listpack";
}

static bool add(struct memory *memory, struct object **hash, const struct element *element) {
    return dictionary_put(memory, hash, element, false);
}

static const struct collection_type collection = {
    .has_values = true, .count = dictionary_count, .walk = dictionary_walk, .add = add, .add_all = dictionary_add_all};

const struct value_type hash_type = {"hash", &page_storage, encoding, &collection};
