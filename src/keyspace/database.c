#include "keyspace/database.h"

#include "keyspace/expiry/expiry.h"
#include "keyspace/key_hash.h"
#include "keyspace/reclaim.h"
#include "keyspace/state.h"

enum {
    /* Enough to find the one key of a segment, nearly always. */
    RANDOM_PROBES = 4096,
    /* More than a step meets as a rule. The rest are left for later. */
    DUE_KEYS_PER_SCAN = 128
};

uint32_t database_count(const struct keyspace *keyspace) {
    return keyspace->database_count;
}

struct database_size database_size(const struct keyspace *keyspace, uint32_t db) {
    const struct table *table = keyspace->tables[db];
    if (!table)
        return (struct database_size){0};
    struct database_size size = {table->key_count,
                                 table->deadline_count,
                                 table->timed_hash_count - table->timed_set_count,
                                 table->bytes,
                                 0,
                                 table->newer_stream_count};
    if (table->deadline_count) {
        __int128_t mean_ttl_ms = table->deadline_sum_ms / table->deadline_count - keyspace->time.now_ms;
        size.mean_ttl_ms = (int64_t)MAX(mean_ttl_ms, 0);
    }
    return size;
}

bool database_has_timed_members(const struct keyspace *keyspace, uint32_t db) {
    return keyspace->tables[db] && keyspace->tables[db]->timed_set_count;
}

void database_flush(struct keyspace *keyspace, uint32_t db) {
    feed_publish(keyspace, &(struct change){.class = CHANGE_FLUSHING, .event = "flushdb", .db = db, .key = SLICE("")});
    struct table *table = keyspace->tables[db];
    if (!table)
        return;
    keyspace->tables[db] = NULL;
    shadow_caches_note_flush(keyspace, db);
    ledger_note_flush(keyspace, table);
    eviction_forget(&keyspace->eviction);
    reclaim_table(keyspace, table);
}

static void place_table(struct keyspace *keyspace, struct table *table, uint32_t db) {
    keyspace->tables[db] = table;
    if (table)
        table->db = db;
}

void database_swap(struct keyspace *keyspace, uint32_t first, uint32_t second) {
    struct change change = {
        .class = CHANGE_SWAPPING, .event = "swapdb", .db = first, .other_db = second, .key = SLICE("")};
    feed_publish(keyspace, &change);
    struct table *table = keyspace->tables[first];
    place_table(keyspace, keyspace->tables[second], first);
    place_table(keyspace, table, second);
    shadow_caches_note_swap(keyspace, first, second);
}

struct live_scan {
    const struct keyspace *keyspace;
    const struct table *table;
    object_visitor *visit;
    void *context;
};

static void visit_if_live(void *context, struct object *object) {
    struct live_scan *scan = context;
    if (!expiry_is_dead(scan->keyspace, object) && !keyspace_is_dropped(scan->keyspace, scan->table, object))
        scan->visit(scan->context, object);
}

uint64_t database_scan(struct keyspace *keyspace, uint32_t db, uint64_t cursor, object_visitor *visit, void *context) {
    const struct table *table = keyspace->tables[db];
    if (!table || !table->key_count)
        return 0;
    return table_scan(table, cursor, visit_if_live, &(struct live_scan){keyspace, table, visit, context});
}

struct expiring_scan {
    struct live_scan live;
    bool (*wants)(void *context, const struct object *object);
    const struct object *due[DUE_KEYS_PER_SCAN];
    size_t due_count;
};

static void visit_or_keep(void *context, struct object *object) {
    struct expiring_scan *scan = context;
    if (keyspace_is_dropped(scan->live.keyspace, scan->live.table, object))
        return;
    if (!expiry_is_dead(scan->live.keyspace, object))
        scan->live.visit(scan->live.context, object);
    else if (scan->due_count < COUNT_OF(scan->due) && scan->wants(scan->live.context, object))
        scan->due[scan->due_count++] = object;
}

uint64_t database_scan_and_expire(struct keyspace *keyspace, uint32_t db, uint64_t cursor, object_visitor *visit,
                                  bool (*wants)(void *context, const struct object *object), void *context) {
    struct table *table = keyspace->tables[db];
    if (!table || !table->key_count)
        return 0;
    struct expiring_scan scan = {.live = {keyspace, table, visit, context}, .wants = wants};
    cursor = table_scan(table, cursor, visit_or_keep, &scan);
    for (size_t i = 0; i < scan.due_count; i++) {
        struct slice key = object_key(scan.due[i]);
        struct entry entry = {0};
        entry.object = table_find(table, key_hash(keyspace, key), key, &entry.position);
        expiry_on_access(keyspace, table, &entry, FIND_QUIETLY);
    }
    return cursor;
}

static void remember(void *context, const struct object *object) {
    *(const struct object **)context = object;
}

const struct object *database_random_key(struct keyspace *keyspace, uint32_t db) {
    const struct table *table = keyspace->tables[db];
    if (!table || !table->key_count)
        return NULL;
    unsigned slot = table->slots ? table_draw_slot(table, random_next(&keyspace->random)) : 0;
    for (size_t i = 0; i < RANDOM_PROBES; i++) {
        uint64_t hash = random_next(&keyspace->random);
        struct position position = table_home(table, hash_place(table->slots ? hash_with_slot(hash, slot) : hash));
        position.slot = (uint32_t)random_below(&keyspace->random, BUCKET_SLOTS);
        if (position_bucket(position)->tags[position.slot] &&
            !expiry_is_dead(keyspace, table_object_at(table, position)) &&
            !keyspace_is_dropped(keyspace, table, table_object_at(table, position)))
            return table_object_at(table, position);
    }
    const struct object *found = NULL;
    uint64_t cursor = 0;
    do
        cursor = database_scan(keyspace, db, cursor, remember, &found);
    while (cursor && !found);
    return found;
}
