#include "runtime/tracked_keys.h"

#include "base/random.h"

enum {
    KEYS_PER_SWEEP = 128
};

struct tracked_key {
    struct chain link;
    struct name_entry *entry;
    uint64_t epoch;
    uint32_t count, capacity;
    struct key_holder **holders; /* by address; `first` while there is only one */
    struct key_holder *first;
};

void tracked_keys_init(struct tracked_keys *keys, struct memory *memory) {
    *keys = (struct tracked_keys){0};
    name_map_init(&keys->names, memory, random_seed());
    chain_init(&keys->by_age);
}

struct key_holder *tracked_keys_add_holder(struct tracked_keys *keys, void *owner) {
    struct key_holder *holder = memory_allocate(keys->names.memory, MEMORY_FIXED, sizeof *holder);
    *holder = (struct key_holder){owner, 1};
    keys->bytes += sizeof *holder;
    return holder;
}

static void release(struct tracked_keys *keys, struct key_holder *holder) {
    if (--holder->references)
        return;
    keys->bytes -= sizeof *holder;
    memory_free(keys->names.memory, holder);
}

void tracked_keys_drop_holder(struct tracked_keys *keys, struct key_holder *holder) {
    holder->owner = NULL;
    release(keys, holder);
}

/* With its share of the map's buckets. */
static size_t bytes_of(const struct tracked_key *key) {
    return sizeof *key + memory_round(MEMORY_FIXED, sizeof *key->entry + key->entry->name.length) +
           (1 + key->capacity) * sizeof(void *);
}

static void remove_key(struct tracked_keys *keys, struct tracked_key *key, holder_visitor *visit, void *context) {
    bool is_current = key->epoch == keys->epoch;
    for (size_t i = 0; i < key->count; i++) {
        if (is_current && key->holders[i]->owner)
            visit(context, key->holders[i]->owner, key->entry->name);
        release(keys, key->holders[i]);
    }
    keys->key_count -= is_current;
    keys->item_count -= is_current ? key->count : 0;
    keys->bytes -= bytes_of(key);
    chain_remove(&key->link);
    name_map_remove(&keys->names, key->entry);
    if (key->holders != &key->first)
        memory_free(keys->names.memory, key->holders);
    memory_free(keys->names.memory, key);
}

static struct tracked_key *find_or_add(struct tracked_keys *keys, struct slice name) {
    struct name_entry *entry = name_map_add(&keys->names, name);
    struct tracked_key *key = entry->value;
    if (key && key->epoch == keys->epoch)
        return key;
    if (key) {
        remove_key(keys, key, NULL, NULL);
        entry = name_map_add(&keys->names, name);
    }
    key = entry->value = memory_allocate(keys->names.memory, MEMORY_FIXED, sizeof *key);
    *key = (struct tracked_key){.entry = entry, .epoch = keys->epoch, .capacity = 1, .holders = &key->first};
    chain_append(&keys->by_age, &key->link);
    keys->key_count++;
    keys->bytes += bytes_of(key);
    return key;
}

/* A key that never changes, and that clients read as they come and go, must not collect them all. */
static void make_space(struct tracked_keys *keys, struct tracked_key *key) {
    uint32_t kept = 0;
    for (size_t i = 0; i < key->count; i++) {
        if (key->holders[i]->owner)
            key->holders[kept++] = key->holders[i];
        else
            release(keys, key->holders[i]);
    }
    keys->item_count -= key->count - kept;
    key->count = kept;
    if (kept * 2 <= key->capacity)
        return;
    struct key_holder **grown = memory_allocate(keys->names.memory, MEMORY_FIXED, 2 * sizeof(void *) * key->capacity);
    memcpy(grown, key->holders, kept * sizeof(void *));
    if (key->holders != &key->first)
        memory_free(keys->names.memory, key->holders);
    keys->bytes += key->capacity * sizeof(void *);
    key->holders = grown;
    key->capacity *= 2;
}

static size_t place_of(const struct tracked_key *key, const struct key_holder *holder) {
    size_t low = 0, high = key->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)key->holders[middle] < (uintptr_t)holder)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void tracked_keys_add(struct tracked_keys *keys, struct slice name, struct key_holder *holder) {
    struct tracked_key *key = find_or_add(keys, name);
    size_t place = place_of(key, holder);
    if (place < key->count && key->holders[place] == holder)
        return;
    if (key->count == key->capacity) {
        make_space(keys, key);
        place = place_of(key, holder);
    }
    memmove(key->holders + place + 1, key->holders + place, (key->count++ - place) * sizeof(void *));
    key->holders[place] = holder;
    holder->references++;
    keys->item_count++;
}

void tracked_keys_remove(struct tracked_keys *keys, struct slice key, holder_visitor *visit, void *context) {
    const struct name_entry *entry = name_map_find(&keys->names, key);
    if (entry)
        remove_key(keys, entry->value, visit, context);
}

static struct tracked_key *oldest_of(const struct tracked_keys *keys) {
    return chain_is_empty(&keys->by_age) ? NULL : CONTAINER_OF(keys->by_age.next, struct tracked_key, link);
}

bool tracked_keys_remove_oldest(struct tracked_keys *keys, holder_visitor *visit, void *context) {
    struct tracked_key *key = oldest_of(keys);
    if (key)
        remove_key(keys, key, visit, context);
    return key != NULL;
}

void tracked_keys_clear(struct tracked_keys *keys) {
    keys->epoch++;
    keys->key_count = keys->item_count = 0;
}

bool tracked_keys_sweep(struct tracked_keys *keys) {
    for (int i = 0; i < KEYS_PER_SWEEP; i++) {
        struct tracked_key *key = oldest_of(keys);
        if (!key || key->epoch == keys->epoch)
            return false;
        remove_key(keys, key, NULL, NULL);
    }
    return true;
}
