/* Which clients may have cached which keys, oldest first. As in Redis, a key's name counts, and not its database. */
#pragma once

#include "base/chain.h"
#include "memory/name_map.h"

/* Stands for a client here. It outlives the client for as long as a key refers to it, so a client goes at once. */
struct key_holder {
    void *owner; /* NULL once it has gone */
    size_t references;
};

struct tracked_keys {
    struct name_map names;
    struct chain by_age;
    uint64_t epoch;                 /* keys of an earlier one only wait to be freed */
    uint64_t key_count, item_count; /* of this epoch */
    size_t bytes;
};

/* Told of each holder that has not gone. It must not change the table. */
typedef void holder_visitor(void *context, void *owner, struct slice key);

void tracked_keys_init(struct tracked_keys *keys, struct memory *memory);
struct key_holder *tracked_keys_add_holder(struct tracked_keys *keys, void *owner);
void tracked_keys_drop_holder(struct tracked_keys *keys, struct key_holder *holder);

void tracked_keys_add(struct tracked_keys *keys, struct slice name, struct key_holder *holder);
void tracked_keys_remove(struct tracked_keys *keys, struct slice key, holder_visitor *visit, void *context);
/* False when there is none. */
bool tracked_keys_remove_oldest(struct tracked_keys *keys, holder_visitor *visit, void *context);
/* Forgets all keys at once, and tells nobody. */
void tracked_keys_clear(struct tracked_keys *keys);
/* Frees some of those. Returns whether more are left. */
bool tracked_keys_sweep(struct tracked_keys *keys);
