/* Garbage counts as part of its key, so it is freed through the keyspace, and streams are remembered by name. */
#include "commands/streams/collector.h"

#include "types/stream/garbage.h"
#include "types/stream/stream.h"

enum {
    PAGES_PER_STEP = 256
};

struct untidy_key {
    struct chain link;
    uint32_t db;
    size_t length;
    char name[];
};

static void remember(struct streams *streams, uint32_t db, struct slice name) {
    struct instance *instance = streams->module.instance;
    struct untidy_key *key = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *key + name.length);
    *key = (struct untidy_key){.db = db, .length = name.length};
    memcpy(key->name, name.data, name.length);
    chain_append(&streams->untidy_keys, &key->link);
}

/* Follows streams that get another name or database meanwhile. */
static void notify(struct feed_listener *listener, const struct change *change) {
    struct streams *streams = CONTAINER_OF(listener, struct streams, listener);
    if (change->class == CHANGE_GENERIC) {
        const char *suffix = strrchr(change->event, '_');
        if (suffix && strcmp(suffix, "_to") == 0)
            remember(streams, change->db, change->key);
        return;
    }
    CHAIN_EACH (link, &streams->untidy_keys) {
        struct untidy_key *key = CONTAINER_OF(link, struct untidy_key, link);
        if (key->db == change->db || key->db == change->other_db)
            key->db ^= change->db ^ change->other_db;
    }
}

void collector_init(struct streams *streams) {
    chain_init(&streams->untidy_keys);
    streams->listener.notify = notify;
}

void collector_commit(struct streams *streams, struct entry *entry) {
    struct keyspace *keyspace = streams->module.instance->keyspace;
    struct pages *stream = object_external(entry->object);
    if (UNLIKELY(stream_root(stream)->extras)) {
        stream_note_format(entry->object);
        if (stream_garbage_collect(stream, PAGES_PER_STEP)) {
            remember(streams, entry->db, entry->key);
            feed_listen(keyspace, &streams->listener, CHANGE_GENERIC | CHANGE_SWAPPING);
        }
    }
    keyspace_commit(keyspace, entry);
}

bool collector_step(struct streams *streams) {
    struct instance *instance = streams->module.instance;
    if (LIKELY(chain_is_empty(&streams->untidy_keys)) || instance->execution)
        return false;
    struct untidy_key *key = CONTAINER_OF(chain_pop(&streams->untidy_keys), struct untidy_key, link);
    struct entry entry;
    if (keyspace_find(instance->keyspace, key->db, (struct slice){key->name, key->length}, FIND_QUIETLY, &entry) &&
        object_type(entry.object) == TYPE_STREAM && stream_has_garbage(stream_of(entry.object))) {
        keyspace_edit(instance->keyspace, &entry, TYPE_STREAM);
        collector_commit(streams, &entry);
    }
    memory_free(instance->memory, key);
    if (chain_is_empty(&streams->untidy_keys))
        feed_listen(instance->keyspace, &streams->listener, 0);
    return true;
}

void collector_clear(struct streams *streams) {
    struct instance *instance = streams->module.instance;
    while (!chain_is_empty(&streams->untidy_keys))
        memory_free(instance->memory, CONTAINER_OF(chain_pop(&streams->untidy_keys), struct untidy_key, link));
    feed_listen(instance->keyspace, &streams->listener, 0);
}
