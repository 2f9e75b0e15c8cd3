#include "types/collection.h"

#include "base/check.h"
#include "base/hashing.h"

enum {
    PLACES_PER_MEMBER = 8
};

bool collection_add_each(struct memory *memory, struct object **object, const struct element *elements, size_t count,
                         element_prefetcher *prefetch) {
    const struct collection_type *type = collection_type_of(*object);
    for (size_t i = 0; i < count; i++) {
        if (i % COLLECTION_PREFETCH_MAX == 0 && object_is_external(*object))
            prefetch(object_external(*object), elements + i, MIN(count - i, COLLECTION_PREFETCH_MAX));
        if (!type->add(memory, object, &elements[i]))
            return false;
    }
    return true;
}

/* The hash needs no secret: at worst each member is compared with the others of one batch. */
bool collection_members_differ(const struct element *elements, size_t count) {
    CHECK(count <= COLLECTION_BATCH_MAX);
    uint16_t numbers[(PLACES_PER_MEMBER + 1) * COLLECTION_BATCH_MAX]; /* from 1, with room to probe past the end */
    memset(numbers, 0, (PLACES_PER_MEMBER + 1) * count * sizeof *numbers);
    for (size_t i = 0; i < count; i++) {
        size_t place = (hashing_of(elements[i].member, 0) >> 32) * PLACES_PER_MEMBER * count >> 32;
        for (; numbers[place]; place++) {
            if (slice_equal(elements[numbers[place] - 1].member, elements[i].member))
                return false;
        }
        numbers[place] = (uint16_t)(i + 1);
    }
    return true;
}
