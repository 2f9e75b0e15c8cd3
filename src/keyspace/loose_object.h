/* An object that is being built outside the keyspace. Compaction cannot empty its slab unless it can find its pointer.
 */
#pragma once

#include "base/chain.h"
#include "keyspace/keyspace.h"

struct loose_object {
    struct chain link;
    struct object **place;
};

/* Until it is released, the object may move whenever others may, and `*place` follows it. */
void loose_object_hold(struct keyspace *keyspace, struct loose_object *hold, struct object **place);

/* Does nothing to one that is zeroed or released. */
static inline void loose_object_release(struct loose_object *hold) {
    chain_remove(&hold->link);
}
