/*
 * A drop only notes its prefix, under a rising number. From then on every key under that prefix is dead, unless it is
 * listed as created since. Whoever finds a dead key removes it, and a sweep removes the rest. When the sweep has been
 * through all tables, the drops that it began with are forgotten, and the list with them.
 */
#include "keyspace/drop.h"

#include "keyspace/reclaim.h"
#include "keyspace/state.h"

enum {
    SCANS_PER_STEP = 8,
    DEAD_KEYS_PER_SCAN = 128,
    PRUNED_BUCKETS_PER_STEP = 256,
};

/* Followed by the prefix's bytes. */
struct dropped_prefix {
    struct prefix prefix;
    struct buffer numbers; /* of uint64_t, rising: a snapshot may have been cut between two drops of one prefix */
};

struct survivor_name {
    const struct table *table;
    uint64_t hash;
};

static struct prefix **sorted_prefixes(const struct drops *drops, size_t *count) {
    *count = drops->sorted.length / sizeof(struct prefix *);
    return (struct prefix **)(void *)drops->sorted.data;
}

static struct dropped_prefix *dropped_of(struct prefix *prefix) {
    return CONTAINER_OF(prefix, struct dropped_prefix, prefix);
}

static uint64_t *numbers_of(struct prefix *prefix, size_t *count) {
    *count = dropped_of(prefix)->numbers.length / sizeof(uint64_t);
    return (uint64_t *)(void *)dropped_of(prefix)->numbers.data;
}

static struct slice name_of(const struct survivor_name *name) {
    return (struct slice){(const char *)name, sizeof *name};
}

static void rebuild(struct keyspace *keyspace) {
    size_t count;
    struct prefix **prefixes = sorted_prefixes(&keyspace->drops, &count);
    prefix_tree_build(&keyspace->drops.tree, keyspace->memory, prefixes, count);
}

static struct prefix *find_or_add(struct keyspace *keyspace, struct slice bytes) {
    size_t count, index = 0;
    struct prefix **prefixes = sorted_prefixes(&keyspace->drops, &count);
    while (index < count && slice_compare(prefixes[index]->bytes, bytes) < 0)
        index++;
    if (index < count && slice_equal(prefixes[index]->bytes, bytes))
        return prefixes[index];
    struct dropped_prefix *dropped = memory_allocate_zeroed(keyspace->memory, sizeof *dropped + bytes.length);
    dropped->prefix.bytes = (struct slice){memcpy(dropped + 1, bytes.data, bytes.length), bytes.length};
    dropped->numbers.memory = keyspace->drops.sorted.memory = keyspace->memory;
    buffer_extend(&keyspace->drops.sorted, sizeof(struct prefix *));
    prefixes = sorted_prefixes(&keyspace->drops, &count);
    memmove(prefixes + index + 1, prefixes + index, (count - 1 - index) * sizeof(struct prefix *));
    prefixes[index] = &dropped->prefix;
    rebuild(keyspace);
    return &dropped->prefix;
}

bool drops_have_room(const struct keyspace *keyspace) {
    return keyspace->drops.count < DROPS_MAX;
}

bool drops_are_pending(const struct keyspace *keyspace) {
    return keyspace->drops.count;
}

static bool advance(struct keyspace *keyspace);

void drops_add(struct keyspace *keyspace, struct slice prefix) {
    struct drops *drops = &keyspace->drops;
    CHECK(prefix.length <= PREFIX_TREE_MAX_BYTES);
    while (!drops_have_room(keyspace))
        CHECK(advance(keyspace) || reclaim_step(keyspace));
    feed_publish(keyspace, &(struct change){.class = CHANGE_DROPPING, .event = "drop", .key = prefix});
    if (!drops->survivors.memory)
        name_map_init(&drops->survivors, keyspace->memory, keyspace->seed);
    drops->last_number++;
    drops->count++;
    buffer_append(&dropped_of(find_or_add(keyspace, prefix))->numbers, &drops->last_number, sizeof(uint64_t));
}

bool drops_covered_at(const struct keyspace *keyspace, const struct table *table, struct slice key, uint64_t number) {
    const struct drops *drops = &keyspace->drops;
    uint64_t latest = 0;
    for (struct prefix *prefix = drops->count ? prefix_tree_match(&drops->tree, key) : NULL; prefix;
         prefix = prefix->shorter) {
        size_t count;
        const uint64_t *numbers = numbers_of(prefix, &count);
        while (count && numbers[count - 1] > number)
            count--;
        latest = count ? MAX(latest, numbers[count - 1]) : latest;
    }
    if (!latest)
        return false;
    const struct name_entry *survivor =
        name_map_find(&drops->survivors, name_of(&(struct survivor_name){table, table_hash(table, key)}));
    return !survivor || (uintptr_t)survivor->value < latest;
}

void drops_note_creation(struct keyspace *keyspace, const struct table *table, const struct entry *entry) {
    struct drops *drops = &keyspace->drops;
    if (!prefix_tree_match(&drops->tree, entry->key))
        return;
    struct name_entry *survivor = name_map_add(&drops->survivors, name_of(&(struct survivor_name){table, entry->hash}));
    memcpy(&survivor->value, &drops->last_number, sizeof survivor->value);
}

struct drop_scan {
    const struct keyspace *keyspace;
    const struct table *table;
    size_t count;
    const struct object *dead[DEAD_KEYS_PER_SCAN];
};

static void keep_if_dead(void *context, struct object *object) {
    struct drop_scan *scan = context;
    if (scan->count < DEAD_KEYS_PER_SCAN && keyspace_is_dropped(scan->keyspace, scan->table, object))
        scan->dead[scan->count++] = object;
}

static void sweep(struct keyspace *keyspace, struct table *table) {
    struct drop_scan scan = {.keyspace = keyspace, .table = table};
    uint64_t cursor = table_scan(table, table->drop_cursor, keep_if_dead, &scan);
    for (size_t i = 0; i < scan.count; i++) {
        struct position position;
        CHECK(table_locate(table, table_hash(table, object_key(scan.dead[i])), scan.dead[i], &position));
        keyspace_reclaim_dropped(keyspace, table, position);
    }
    if (scan.count < DEAD_KEYS_PER_SCAN) {
        table->drop_cursor = cursor;
        table->awaits_drops = cursor != 0;
    }
}

static void forget_up_to(struct keyspace *keyspace, uint64_t last) {
    struct drops *drops = &keyspace->drops;
    size_t count, kept = 0;
    struct prefix **prefixes = sorted_prefixes(drops, &count);
    for (size_t i = 0; i < count; i++) {
        size_t total, done = 0;
        uint64_t *numbers = numbers_of(prefixes[i], &total);
        while (done < total && numbers[done] <= last)
            done++;
        struct dropped_prefix *dropped = dropped_of(prefixes[i]);
        dropped->numbers.length -= done * sizeof *numbers;
        memmove(numbers, numbers + done, dropped->numbers.length);
        drops->count -= done;
        if (done < total) {
            prefixes[kept++] = prefixes[i];
        } else {
            buffer_free(&dropped->numbers);
            memory_free(keyspace->memory, dropped);
        }
    }
    drops->sorted.length = kept * sizeof(struct prefix *);
    if (!kept)
        buffer_free(&drops->sorted);
    rebuild(keyspace);
    drops->done_number = last;
    drops->swept_number = 0;
    drops->is_pruning = true;
    drops->prune_bucket = SIZE_MAX;
}

/* From the last bucket down, since a map that shrinks moves its entries that way. */
static void prune(struct drops *drops) {
    struct name_map *map = &drops->survivors;
    for (size_t i = 0; i < PRUNED_BUCKETS_PER_STEP && drops->is_pruning; i++) {
        drops->prune_bucket = MIN(drops->prune_bucket, map->bucket_count);
        drops->is_pruning = drops->prune_bucket != 0;
        struct name_entry *entry = drops->is_pruning ? map->buckets[drops->prune_bucket - 1] : NULL;
        while (entry && (uintptr_t)entry->value > drops->done_number)
            entry = entry->next;
        if (entry)
            name_map_remove(map, entry);
        else
            drops->prune_bucket -= drops->is_pruning;
    }
}

/* A flushed table may still be saved or listed, so drops outlast it. */
static bool advance(struct keyspace *keyspace) {
    struct drops *drops = &keyspace->drops;
    if (!drops->swept_number) {
        drops->swept_number = drops->last_number;
        CHAIN_EACH (link, &keyspace->live_tables) {
            table_of_link(link)->awaits_drops = true;
            table_of_link(link)->drop_cursor = 0;
        }
    }
    CHAIN_EACH (link, &keyspace->live_tables) {
        struct table *table = table_of_link(link);
        if (!table->awaits_drops)
            continue;
        for (size_t i = 0; i < SCANS_PER_STEP && table->awaits_drops; i++)
            sweep(keyspace, table);
        return true;
    }
    if (!chain_is_empty(&keyspace->reclaim.tables))
        return false;
    forget_up_to(keyspace, drops->swept_number);
    return true;
}

bool drops_step(struct keyspace *keyspace) {
    struct drops *drops = &keyspace->drops;
    bool was_pruning = drops->is_pruning;
    if (UNLIKELY(was_pruning))
        prune(drops);
    return (drops->count && !snapshot_is_congested(keyspace) && advance(keyspace)) || was_pruning;
}

bool drops_make_room(struct keyspace *keyspace) {
    uint64_t before = keyspace->stats.dropped_keys;
    return UNLIKELY(keyspace->drops.count) && drops_step(keyspace) && keyspace->stats.dropped_keys != before;
}

void drops_free(struct keyspace *keyspace) {
    forget_up_to(keyspace, UINT64_MAX);
    if (keyspace->drops.survivors.memory)
        name_map_clear(&keyspace->drops.survivors);
}
