#include "types/dictionary/set.h"

#include "types/dictionary/integer_pack.h"

bool set_contains(const struct object *set, struct slice member) {
    struct element element;
    return dictionary_find(set, member, &element);
}

bool set_add(struct memory *memory, struct object **set, struct slice member) {
    return dictionary_put(memory, set, &(struct element){.member = member}, false);
}

static const char *encoding(const struct object *set) {
    if (object_is_integer_pack(set))
        return "intset";
    return dictionary_is_listpack(set) ? "listpack" : "hashtable";
}

static bool add(struct memory *memory, struct object **set, const struct element *element) {
    return set_add(memory, set, element->member);
}

static const struct collection_type collection = {
    .count = dictionary_count, .walk = dictionary_walk, .add = add, .add_all = dictionary_add_all};

const struct value_type set_type = {"set", &page_storage, encoding, &collection};
