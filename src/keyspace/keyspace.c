#include "keyspace/keyspace.h"

#include "base/hashing.h"
#include "keyspace/database.h"
#include "keyspace/expiry/expiry.h"
#include "keyspace/index/resize.h"
#include "keyspace/key_hash.h"
#include "keyspace/loose_object.h"
#include "keyspace/reclaim.h"
#include "keyspace/snapshot.h"
#include "keyspace/state.h"
#include "types/pages.h"
#include "types/string/string_value.h"
#include "types/value.h"

static bool repoint(struct chain *tables, uint64_t hash, const struct object *from, const struct object *to) {
    CHAIN_EACH (link, tables) {
        struct position position;
        if (table_locate(table_of_link(link), hash, from, &position)) {
            table_note_move(table_of_link(link), position, to);
            return true;
        }
    }
    return false;
}

void loose_object_hold(struct keyspace *keyspace, struct loose_object *hold, struct object **place) {
    hold->place = place;
    chain_append(&keyspace->loose_objects, &hold->link);
}

static bool repoint_loose(struct keyspace *keyspace, const struct object *from, struct object *to) {
    CHAIN_EACH (link, &keyspace->loose_objects) {
        struct object **place = CONTAINER_OF(link, struct loose_object, link)->place;
        if (*place == from) {
            *place = to;
            return true;
        }
    }
    return false;
}

/* An object does not say which database it is in, but one hash serves them all. */
static bool move_object(void *context, void *from, void *to) {
    struct keyspace *keyspace = context;
    uint64_t hash = key_hash(keyspace, object_key(to));
    return repoint(&keyspace->live_tables, hash, from, to) || repoint(&keyspace->reclaim.tables, hash, from, to) ||
           repoint_loose(keyspace, from, to);
}

struct keyspace *keyspace_create(struct memory *memory, uint64_t seed) {
    struct keyspace *keyspace = memory_allocate_zeroed(memory, sizeof *keyspace);
    keyspace->memory = memory;
    keyspace->usage = memory_usage(memory);
    /* Users can watch the generator, through RANDOMKEY, so the hash's secret must not follow from its state. */
    keyspace->seed = seed;
    keyspace->random.state = hashing_of(SLICE("generator"), seed);
    chain_init(&keyspace->live_tables);
    chain_init(&keyspace->loose_objects);
    chain_init(&keyspace->reclaim.tables);
    chain_init(&keyspace->listeners);
    memory_set_mover(memory, MEMORY_OBJECT, move_object, keyspace);
    memory_set_mover(memory, MEMORY_PAGE, pages_move, NULL);
    memory_set_mover(memory, MEMORY_SEGMENT, resize_move_segment, NULL);
    keyspace->rules.sorted.memory = keyspace->rules.written.memory = keyspace->rules.untold.memory = memory;
    ledger_init(keyspace);
    keyspace_default_settings(keyspace);
    return keyspace;
}

void keyspace_destroy(struct keyspace *keyspace) {
    snapshot_abandon(keyspace);
    keyspace->heard_classes = 0;
    rules_clear(keyspace);
    buffer_free(&keyspace->rules.written);
    buffer_free(&keyspace->rules.untold);
    for (uint32_t db = 0; db < keyspace->database_count; db++)
        database_flush(keyspace, db);
    while (reclaim_step(keyspace)) {
    }
    while (ledger_free_step(keyspace)) {
    }
    drops_free(keyspace);
    compression_free(keyspace);
    adaptive_set_active(keyspace, false);
    shadow_caches_free(keyspace);
    memory_set_mover(keyspace->memory, MEMORY_OBJECT, NULL, NULL);
    memory_free(keyspace->memory, keyspace->tables);
    memory_free(keyspace->memory, keyspace);
}

struct memory *keyspace_memory(const struct keyspace *keyspace) {
    return keyspace->memory;
}

struct random *keyspace_random(struct keyspace *keyspace) {
    return &keyspace->random;
}

static NEVER_INLINE struct table *create_table(struct keyspace *keyspace, uint32_t db) {
    struct table *table = keyspace->tables[db] =
        table_create(keyspace->memory, keyspace->seed, keyspace->settings.by_slot);
    table->db = db;
    table->layout += ++keyspace->created_tables << 40;
    table->observer = rules_count(keyspace) ? &keyspace->tenants.observer : NULL;
    table->exact_bounds = keyspace->settings.policy == POLICY_VOLATILE_TTL;
    chain_append(&keyspace->live_tables, &table->link);
    return table;
}

static NEVER_INLINE void forget_if_dropped(struct keyspace *keyspace, struct table *table, struct entry *entry) {
    if (!keyspace_is_dropped(keyspace, table, entry->stored))
        return;
    keyspace_reclaim_dropped(keyspace, table, entry->position);
    entry->object = entry->stored = NULL;
}

static inline void count_read(struct keyspace *keyspace, struct entry *entry, unsigned flags) {
    struct rule *rule =
        UNLIKELY(keyspace->rules.in_force) && flags & FIND_COUNT ? rule_for_entry(&keyspace->rules, entry) : NULL;
    if (rule)
        ++*(entry->object ? &rule->counts.hits : &rule->counts.misses);
}

/* Starts from what a prefetch has found out, if that was for this key. */
static ALWAYS_INLINE struct object *look_up(const struct keyspace *keyspace, const struct table *table,
                                            struct entry *entry) {
    const struct coming_key *offered = keyspace->offered;
    struct slice key = entry->key;
    entry->rule = NULL;
    if (LIKELY(offered && key.data == offered->key.data && key.length == offered->key.length)) {
        entry->hash = offered->hash;
        if (UNLIKELY(offered->rule) && offered->rules_version == keyspace->rules.version)
            entry->rule = offered->rule;
        entry->position = offered->position;
        struct object *object =
            table && offered->layout == table->layout ? table_find_at(table, offered->position, key) : NULL;
        if (LIKELY(object))
            return object;
    } else {
        entry->hash = key_hash(keyspace, key);
    }
    return table ? table_find(table, entry->hash, key, &entry->position) : NULL;
}

bool keyspace_find(struct keyspace *keyspace, uint32_t db, struct slice key, unsigned flags, struct entry *entry) {
    CHECK(!keyspace->editing);
    struct table *table = keyspace->tables[db];
    entry->key = key;
    entry->db = db;
    if (IS_DEBUG_BUILD)
        entry->epoch = keyspace->epoch;
    entry->object = entry->stored = look_up(keyspace, table, entry);
    if (UNLIKELY(keyspace->drops.count) && entry->object)
        forget_if_dropped(keyspace, table, entry);
    if (entry->object) {
        if (UNLIKELY(object_deadline(entry->object) < keyspace->time.due_before_ms ||
                     object_has_timed_fields(entry->object)))
            expiry_on_access(keyspace, table, entry, flags);
        entry->layout = table->layout;
    }
    if (shadow_caches_see(&keyspace->shadow_caches, entry))
        shadow_caches_note_find(keyspace, entry, flags);
    count_read(keyspace, entry, flags);
    if (entry->object) {
        uint32_t last_use = entry->object->use;
        if (flags & FIND_TOUCH) {
            use_touch(keyspace, entry->object);
            if (UNLIKELY(keyspace->rules.any_sliding))
                enforcement_note_use(keyspace, entry);
        }
        keyspace->stats.hits += (flags & FIND_COUNT) != 0;
        if (UNLIKELY(object_is_compressed(entry->object)) && !(flags & (FIND_AS_STORED | FIND_TO_DELETE)))
            views_open(keyspace, entry, flags & FIND_TOUCH ? last_use : 0);
        return true;
    }
    if (flags & FIND_COUNT) {
        keyspace->stats.misses++;
        feed_announce(keyspace, CHANGE_MISSED, "keymiss", db, key);
    }
    return false;
}

static bool is_current(const struct keyspace *keyspace, const struct entry *entry) {
    struct table *table = keyspace->tables[entry->db];
    struct position position;
    if (entry->epoch != keyspace->epoch)
        return false;
    return entry->stored ? table_locate(table, entry->hash, entry->stored, &position)
                         : !table || !table_find(table, entry->hash, entry->key, &position);
}

/* Readies a stored key for a change, and returns its table. */
static ALWAYS_INLINE struct table *prepare(struct keyspace *keyspace, struct entry *entry) {
    CHECK(!keyspace->editing && entry->stored);
    DEBUG_CHECK(is_current(keyspace, entry));
    struct table *table = keyspace->tables[entry->db];
    if (UNLIKELY(entry->layout != table->layout)) {
        CHECK(table_locate(table, entry->hash, entry->stored, &entry->position));
        entry->layout = table->layout;
    }
    snapshot_preserve(keyspace, table, entry->position);
    return table;
}

static void replace(struct table *table, struct entry *entry, struct object *object, const struct footprint *before) {
    table_replace(table, &entry->position, object, before);
    entry->object = entry->stored = object;
    entry->layout = table->layout;
}

static inline void note_write(struct keyspace *keyspace, struct entry *entry, struct object *object) {
    if (UNLIKELY(keyspace->rules.in_force))
        enforcement_note_write(keyspace, rule_for_entry(&keyspace->rules, entry), entry, object, entry->object);
}

static inline void tell_shadow_caches(struct keyspace *keyspace, const struct entry *entry) {
    if (shadow_caches_see(&keyspace->shadow_caches, entry))
        shadow_caches_note_write(keyspace, entry);
}

static inline void tell_compressor(struct keyspace *keyspace, const struct entry *entry, size_t bytes_before) {
    struct compression *compression = &keyspace->compression;
    if (LIKELY(!compression->work))
        return;
    if (compression->writes_to_skip && !object_is_external(entry->stored)) {
        compression->writes_to_skip--;
        compression->has_news = true;
    } else {
        compressor_note_write(keyspace, entry, bytes_before);
    }
}

static void store(struct keyspace *keyspace, struct entry *entry, struct object *object) {
    CHECK(!keyspace->editing);
    DEBUG_CHECK(is_current(keyspace, entry));
    bool is_new = !entry->object;
    if (!object->use && is_new)
        use_start(keyspace, entry, object);
    else if (!object->use)
        object->use = entry->object->use;
    struct object *old = entry->stored;
    if (old) {
        struct table *table = prepare(keyspace, entry);
        struct footprint before = table_footprint(table, old);
        replace(table, entry, object, &before);
        keyspace_discard(keyspace, old);
        tell_compressor(keyspace, entry, before.bytes);
    } else {
        struct table *table = keyspace->tables[entry->db];
        if (UNLIKELY(!table))
            table = create_table(keyspace, entry->db);
        entry->position = table_insert(table, entry->hash, object);
        if (UNLIKELY(table->listings))
            listings_note_change(table, object, true);
        entry->object = entry->stored = object;
        entry->layout = table->layout;
        if (UNLIKELY(keyspace->drops.count))
            drops_note_creation(keyspace, table, entry);
        tell_compressor(keyspace, entry, 0);
    }
    tell_shadow_caches(keyspace, entry);
    if (is_new)
        feed_announce(keyspace, CHANGE_NEW, "new", entry->db, entry->key);
}

void keyspace_store(struct keyspace *keyspace, struct entry *entry, struct object *object) {
    note_write(keyspace, entry, object);
    store(keyspace, entry, object);
}

void keyspace_store_string(struct keyspace *keyspace, struct entry *entry, struct slice value, int64_t deadline_ms) {
    struct rule *rule = rule_for_entry(&keyspace->rules, entry);
    if (UNLIKELY(rule))
        deadline_ms = enforcement_bound_string(keyspace, rule, entry, deadline_ms);
    if (entry->object) {
        struct table *table = prepare(keyspace, entry);
        int64_t old_ms = object_deadline(entry->object);
        if (object_overwrite(entry->stored, value, deadline_ms)) {
            table_note_deadline(table, entry->position, old_ms, deadline_ms);
            tell_shadow_caches(keyspace, entry);
            tell_compressor(keyspace, entry, SIZE_MAX);
            return;
        }
    }
    struct object *object = string_create(keyspace->memory, entry->key, value, deadline_ms);
    if (UNLIKELY(rule))
        enforcement_note_write(keyspace, rule, entry, object, entry->object);
    store(keyspace, entry, object);
}

void keyspace_set_deadline(struct keyspace *keyspace, struct entry *entry, int64_t deadline_ms) {
    struct table *table = prepare(keyspace, entry);
    bool had_view = entry->object != entry->stored;
    entry->object = entry->stored;
    struct footprint before = table_footprint(table, entry->object);
    object_set_deadline(keyspace->memory, &entry->object, deadline_ms);
    note_write(keyspace, entry, entry->object);
    replace(table, entry, entry->object, &before);
    tell_shadow_caches(keyspace, entry);
    if (UNLIKELY(had_view))
        views_open(keyspace, entry, 0);
}

struct object *keyspace_take(struct keyspace *keyspace, struct entry *entry) {
    struct object *object = entry->stored;
    struct table *table = prepare(keyspace, entry);
    table_remove(table, entry->position, entry->hash);
    if (shadow_caches_see(&keyspace->shadow_caches, entry))
        shadow_caches_note_delete(keyspace, entry);
    entry->object = entry->stored = NULL;
    return object;
}

void keyspace_delete(struct keyspace *keyspace, struct entry *entry) {
    keyspace_discard(keyspace, keyspace_take(keyspace, entry));
}

void keyspace_drop(struct keyspace *keyspace, struct table *table, struct position position, enum change_class cause,
                   const char *event) {
    struct object *object = table_object_at(table, position);
    struct slice key = object_key(object);
    snapshot_preserve(keyspace, table, position);
    if (UNLIKELY(keyspace->rules.departures.names.length) && cause & (CHANGE_EXPIRED | CHANGE_EVICTED))
        departures_note(keyspace, cause == CHANGE_EXPIRED ? DEPARTURE_EXPIRED : DEPARTURE_EVICTED, table->db, object,
                        NULL);
    if (event && keyspace->heard_classes & cause)
        feed_publish(keyspace,
                     &(struct change){.class = cause, .event = event, .db = table->db, .key = key, .object = object});
    table_remove(table, position, key_hash(keyspace, key));
    keyspace_discard(keyspace, object);
}

void keyspace_reclaim_dropped(struct keyspace *keyspace, struct table *table, struct position position) {
    struct entry entry = {.db = table->db, .hash = key_hash(keyspace, object_key(table_object_at(table, position)))};
    if (shadow_caches_see(&keyspace->shadow_caches, &entry))
        shadow_caches_note_delete(keyspace, &entry);
    keyspace->stats.dropped_keys++;
    keyspace_drop(keyspace, table, position, CHANGE_GENERIC, NULL);
}

void keyspace_edit(struct keyspace *keyspace, struct entry *entry, enum object_type type) {
    if (entry->object) {
        CHECK(object_type(entry->object) == type);
        entry->before_edit = table_footprint(prepare(keyspace, entry), entry->stored);
        if (UNLIKELY(object_is_compressed(entry->stored))) {
            entry->object = views_make_plain(keyspace, entry);
            keyspace_discard(keyspace, entry->stored);
        }
    } else {
        if (UNLIKELY(entry->stored))
            keyspace_delete(keyspace, entry);
        entry->object = object_create(keyspace->memory, type, entry->key, 0, NO_DEADLINE);
    }
    keyspace->editing = true;
}

bool keyspace_commit(struct keyspace *keyspace, struct entry *entry) {
    CHECK(keyspace->editing);
    keyspace->editing = false;
    struct object *object = entry->object;
    bool is_empty = value_is_empty(object);
    if (entry->stored) {
        note_write(keyspace, entry, object);
        replace(keyspace->tables[entry->db], entry, object, &entry->before_edit);
        tell_compressor(keyspace, entry, entry->before_edit.bytes);
        if (is_empty)
            keyspace_delete(keyspace, entry);
        else
            tell_shadow_caches(keyspace, entry);
    } else {
        entry->object = NULL;
        if (is_empty)
            keyspace_discard(keyspace, object);
        else
            keyspace_store(keyspace, entry, object);
    }
    return !is_empty;
}
