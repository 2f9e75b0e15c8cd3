/*
 * A small value is decompressed when it is found. A large string would stall the server that way, so its reader is made
 * to wait while upkeep decompresses it in steps. Like a reply, such a copy is not paid for with keys.
 */
#include "keyspace/compression/views.h"

#include "keyspace/state.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    SHARED_VIEWS = 8,
    KEPT_VIEWS_BYTES = 4 * KIB,
    READS_TO_BE_HOT = 3,
    PIECES_PER_STEP = 2,
    /* A finished copy waits this long for its reader, and the next waits as long for it to be sent. */
    COPY_WAIT_MS = 200,
    /* A copy that is still shared after this long counts as data. */
    COPY_UNCHARGED_MS = 10000,
    COPIES_SHARE = 64, /* of the limit */
};

struct value_view {
    struct object *plain;
    const struct object *stored; /* only compared */
    uint32_t db;
    enum heat heat;
};

struct large_copy {
    struct chain link;
    struct object *source; /* frozen */
    struct blob *plain;
    uint64_t cursor;
    int64_t touched_ms;
    uint32_t db;
    bool is_done, was_used, is_to_stay;
};

static struct views *of(const struct keyspace *keyspace) {
    return &keyspace->compression.work->views;
}

static struct value_view *open_views(const struct keyspace *keyspace, size_t *count) {
    *count = of(keyspace)->open.length / sizeof(struct value_view);
    return (struct value_view *)(void *)of(keyspace)->open.data;
}

static struct large_copy *copy_of_link(struct chain *link) {
    return CONTAINER_OF(link, struct large_copy, link);
}

static struct large_copy *find_copy(const struct keyspace *keyspace, const struct object *stored) {
    CHAIN_EACH (link, &of(keyspace)->copies) {
        if (object_external(copy_of_link(link)->source) == object_external(stored))
            return copy_of_link(link);
    }
    return NULL;
}

static struct large_copy *request_copy(struct keyspace *keyspace, uint32_t db, const struct object *stored) {
    struct large_copy *copy = find_copy(keyspace, stored);
    if (!copy) {
        copy = memory_allocate(keyspace->memory, MEMORY_FIXED, sizeof *copy);
        *copy = (struct large_copy){.source = value_freeze(keyspace->memory, stored), .db = db};
        chain_append(&of(keyspace)->copies, &copy->link);
    }
    copy->touched_ms = keyspace->time.elapsed_ms;
    return copy;
}

static void end_copy(struct keyspace *keyspace, struct large_copy *copy) {
    if (copy->plain) {
        keyspace->room.uncharged_bytes -= copy->plain->length;
        blob_release(keyspace->memory, copy->plain);
    }
    keyspace_discard(keyspace, copy->source);
    chain_remove(&copy->link);
    memory_free(keyspace->memory, copy);
}

static void continue_copy(struct keyspace *keyspace, struct large_copy *copy) {
    struct memory *memory = keyspace->memory;
    if (!copy->plain && !(copy->plain = blob_reserve(memory, compression_plain_length(copy->source))))
        copy->plain = blob_from(memory, SLICE(""));
    struct slice piece;
    size_t at = copy->plain->length;
    copy->cursor = compression_read_piece(keyspace, copy->source, copy->cursor, &piece);
    copy->plain = blob_resize(memory, copy->plain, at + piece.length);
    memcpy(copy->plain->data + at, piece.data, piece.length);
    keyspace->room.uncharged_bytes += piece.length;
    copy->is_done = !copy->cursor;
    copy->touched_ms = keyspace->time.elapsed_ms;
    if (copy->is_done && keyspace->compression.host)
        keyspace->compression.host->note_prepared(keyspace->compression.host);
}

static struct object *unpack(struct keyspace *keyspace, uint32_t db, const struct object *stored) {
    keyspace->compression.stats.decompressions++;
    if (!object_is_external(stored))
        return compression_unpack(keyspace, stored);
    struct large_copy *copy = request_copy(keyspace, db, stored);
    while (!copy->is_done)
        continue_copy(keyspace, copy);
    copy->was_used = true;
    return stored_create_plain(keyspace, stored, copy->plain);
}

static struct value_view *add_view(struct keyspace *keyspace, uint32_t db, const struct object *stored) {
    struct value_view *view = buffer_extend(&of(keyspace)->open, sizeof *view);
    *view = (struct value_view){unpack(keyspace, db, stored), stored, db, HEAT_COLD};
    keyspace->compression.has_views = true;
    return view;
}

const struct object *compression_view(struct keyspace *keyspace, const struct object *object) {
    return object_is_compressed(object) ? add_view(keyspace, 0, object)->plain : object;
}

/* A command that names a key twice may compare the two objects. */
static struct value_view *find_view(const struct keyspace *keyspace, const struct entry *entry) {
    size_t count;
    struct value_view *views = open_views(keyspace, &count);
    for (size_t i = count; i-- > count - MIN(count, SHARED_VIEWS);) {
        if (views[i].stored == entry->stored && views[i].db == entry->db &&
            slice_equal(object_key(views[i].plain), entry->key) &&
            object_deadline(views[i].plain) == object_deadline(entry->stored))
            return &views[i];
    }
    return NULL;
}

void views_forget(struct keyspace *keyspace, const struct object *stored) {
    size_t count;
    struct value_view *views = open_views(keyspace, &count);
    for (size_t i = count; i-- > count - MIN(count, SHARED_VIEWS);) {
        if (views[i].stored == stored)
            views[i].stored = NULL;
    }
}

/* A key is hot if it comes back before others have pushed it out of a small table. A scan never does that. */
static bool note_read(struct views *views, uint64_t hash) {
    struct recent_read *read = &views->recent_reads[(uint16_t)hash % RECENT_READS];
    if (read->tag != (uint16_t)(hash >> 16))
        *read = (struct recent_read){(uint16_t)(hash >> 16), 0};
    read->count += read->count < READS_TO_BE_HOT;
    return read->count == READS_TO_BE_HOT;
}

void views_open(struct keyspace *keyspace, struct entry *entry, uint32_t last_use) {
    struct value_view *view = find_view(keyspace, entry);
    if (!view)
        view = add_view(keyspace, entry->db, entry->stored);
    if (last_use && note_read(of(keyspace), entry->hash))
        view->heat = HEAT_HOT;
    else if (last_use && view->heat == HEAT_COLD && compressor_is_warm(keyspace, last_use))
        view->heat = HEAT_WARM;
    view->plain->use = entry->stored->use;
    entry->object = view->plain;
}

struct object *views_make_plain(struct keyspace *keyspace, const struct entry *entry) {
    struct memory *memory = keyspace->memory;
    const struct object *stored = entry->stored;
    keyspace->compression.is_editing = true;
    keyspace->compression.writes_to_skip = 0;
    if (!object_is_external(stored) && entry->object != stored)
        return object_duplicate(memory, MEMORY_OBJECT, entry->object, entry->key);
    struct object *plain = unpack(keyspace, entry->db, stored);
    if (!object_is_external(stored))
        return plain;
    /* The view gives up the bytes, which would otherwise be copied for the change. Its reader has the new object. */
    size_t count;
    struct value_view *views = open_views(keyspace, &count);
    for (size_t i = count; i-- > 0;) {
        if (views[i].plain == entry->object) {
            value_release(memory, views[i].plain);
            views[i] = views[count - 1];
            of(keyspace)->open.length -= sizeof *views;
            break;
        }
    }
    end_copy(keyspace, find_copy(keyspace, stored));
    return plain;
}

void views_restore(struct keyspace *keyspace, struct table *table, struct position position) {
    const struct object *stored = table_object_at(table, position);
    if (object_is_external(stored))
        request_copy(keyspace, table->db, stored)->is_to_stay = true;
    else
        stored_exchange(keyspace, table, position, compression_unpack(keyspace, stored));
}

static struct table *find_compressed(struct keyspace *keyspace, uint32_t db, struct slice key,
                                     struct position *position) {
    struct table *table = keyspace->tables[db];
    const struct object *object = table ? table_find(table, table_hash(table, key), key, position) : NULL;
    return object && object_is_compressed(object) ? table : NULL;
}

void compression_release_views(struct keyspace *keyspace) {
    if (LIKELY(!keyspace->compression.has_views))
        return;
    struct buffer *open = &of(keyspace)->open;
    while (open->length) {
        struct value_view view;
        memcpy(&view, open->data + (open->length -= sizeof view), sizeof view);
        struct position position;
        struct table *table =
            view.heat != HEAT_COLD ? find_compressed(keyspace, view.db, object_key(view.plain), &position) : NULL;
        if (table && compressor_admit_hot(keyspace, table_object_at(table, position), view.heat))
            views_restore(keyspace, table, position);
        value_release(keyspace->memory, view.plain);
    }
    if (open->capacity > KEPT_VIEWS_BYTES)
        buffer_free(open);
    keyspace->compression.has_views = false;
}

bool compression_prepare(struct keyspace *keyspace, uint32_t db, struct slice key) {
    struct position position;
    struct table *table = find_compressed(keyspace, db, key, &position);
    if (!table || !object_is_external(table_object_at(table, position)))
        return true;
    struct large_copy *copy = request_copy(keyspace, db, table_object_at(table, position));
    copy->was_used = false;
    return copy->is_done;
}

static void store_copy(struct keyspace *keyspace, struct large_copy *copy) {
    struct position position;
    struct table *table = find_compressed(keyspace, copy->db, object_key(copy->source), &position);
    const struct object *stored = table ? table_object_at(table, position) : NULL;
    if (stored && object_is_external(stored) && object_external(stored) == object_external(copy->source))
        stored_exchange(keyspace, table, position, stored_create_plain(keyspace, stored, copy->plain));
    end_copy(keyspace, copy);
}

bool views_step(struct keyspace *keyspace) {
    struct large_copy *next = NULL;
    size_t sending_bytes = 0;
    CHAIN_EACH (link, &of(keyspace)->copies) {
        if (!next && !copy_of_link(link)->is_done)
            next = copy_of_link(link);
    }
    CHAIN_EACH (link, &of(keyspace)->copies) {
        struct large_copy *copy = copy_of_link(link);
        int64_t idle_ms = keyspace->time.elapsed_ms - copy->touched_ms;
        if (!copy->is_done)
            continue;
        bool is_shared = copy->plain->references > 1;
        bool is_over = idle_ms > (is_shared ? COPY_UNCHARGED_MS : COPY_WAIT_MS);
        if (copy->is_to_stay)
            store_copy(keyspace, copy);
        else if (is_over || (next && copy->was_used && !is_shared))
            end_copy(keyspace, copy);
        else if (copy->was_used && idle_ms < COPY_WAIT_MS)
            sending_bytes += copy->plain->length;
    }
    size_t limit_bytes = keyspace->room.limit_bytes;
    if (!next || (!next->plain && limit_bytes && sending_bytes > limit_bytes / COPIES_SHARE))
        return false;
    for (size_t i = 0; i < PIECES_PER_STEP && !next->is_done; i++)
        continue_copy(keyspace, next);
    return true;
}

void views_clear(struct keyspace *keyspace) {
    compression_release_views(keyspace);
    buffer_free(&of(keyspace)->open);
    CHAIN_EACH (link, &of(keyspace)->copies)
        end_copy(keyspace, copy_of_link(link));
}
