#include "commands/streams/node_streams.h"

#include "commands/streams/edit.h"
#include "runtime/sharding.h"

void node_streams_init(struct node_streams *streams, struct instance *instance) {
    streams->instance = instance;
    name_map_init(&streams->by_key, instance->memory, random_seed());
    chain_init(&streams->oldest_first);
}

void node_streams_clear(struct node_streams *streams) {
    CHAIN_EACH (link, &streams->oldest_first)
        node_streams_forget(streams, CONTAINER_OF(link, struct node_stream, link));
    name_map_clear(&streams->by_key);
}

void node_streams_note(struct node_streams *streams, struct slice key) {
    struct name_entry *entry = key.length <= EXPIRY_KEY_SIZE ? name_map_add(&streams->by_key, key) : NULL;
    if (!entry || entry->value)
        return;
    struct node_stream *stream = memory_allocate(streams->instance->memory, MEMORY_FIXED, sizeof *stream);
    *stream = (struct node_stream){.key = entry, .slot = hash_slot_of(key)};
    entry->value = stream;
    chain_append(&streams->oldest_first, &stream->link);
}

void node_streams_forget(struct node_streams *streams, struct node_stream *stream) {
    chain_remove(&stream->link);
    name_map_remove(&streams->by_key, stream->key);
    memory_free(streams->instance->memory, stream);
}

struct slice node_stream_name(const struct node_stream *stream) {
    struct slice rest = stream->key->name;
    return slice_cut(&rest, '{');
}

bool expiry_stream_can_append(const struct object *object) {
    return !object || (object_type(object) == TYPE_STREAM && stream_root(stream_of(object))->last_id.ms < UINT64_MAX);
}

/* The oldest that can take entries, in `slot`, or in any settled one if that is HASH_SLOT_COUNT. */
static const struct node_stream *find_usable(struct node_streams *streams, struct slice name, unsigned slot) {
    struct keyspace *keyspace = streams->instance->keyspace;
    const struct sharding *sharding = streams->instance->sharding;
    CHAIN_EACH (link, &streams->oldest_first) {
        const struct node_stream *stream = CONTAINER_OF(link, struct node_stream, link);
        struct slice key = stream->key->name;
        struct entry entry;
        if ((slot == HASH_SLOT_COUNT ? sharding->is_settled(sharding, stream->slot) : stream->slot == slot) &&
            slice_equal(node_stream_name(stream), name) && !departures_is_in_transit(keyspace, 0, key) &&
            keyspace_find(keyspace, 0, key, FIND_AS_STORED, &entry) && expiry_stream_can_append(entry.object))
            return stream;
    }
    return NULL;
}

const struct node_stream *node_streams_current(struct node_streams *streams, struct slice name) {
    return find_usable(streams, name, HASH_SLOT_COUNT);
}

struct slice node_streams_choose(struct node_streams *streams, struct expiry_key *to, struct slice name,
                                 unsigned slot) {
    const struct sharding *sharding = streams->instance->sharding;
    const struct node_stream *stream = node_streams_current(streams, name);
    unsigned home = stream ? stream->slot : sharding->last_settled(sharding);
    if (home == HASH_SLOT_COUNT) {
        home = slot;
        stream = find_usable(streams, name, slot);
    }
    struct slice start = stream ? stream->key->name : name;
    char *at = mempcpy(to->bytes, start.data, start.length);
    if (!stream) {
        *at++ = '{';
        at += hash_slot_find_tag(at, home, random_seed()).length;
        *at++ = '}';
    }
    to->length = (size_t)(at - to->bytes);
    return (struct slice){to->bytes, to->length};
}
