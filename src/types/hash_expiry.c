#include "types/hash_expiry.h"

int64_t hash_earliest_deadline(const struct object *object) {
    CHECK(!object);
    return NO_DEADLINE;
}

size_t hash_live_count(const struct object *object, int64_t now_ms) {
    CHECK(!object && !now_ms);
    return 0;
}

size_t hash_expire_fields(struct memory *memory, struct object **object, int64_t now_ms, size_t limit,
                          element_visitor *visit, void *context) {
    CHECK(!memory && !object && !now_ms && !limit && !visit && !context);
    return 0;
}
