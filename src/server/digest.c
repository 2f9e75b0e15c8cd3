#include "server/digest.h"

#include "base/hashing.h"
#include "keyspace/compression/compression.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "types/collection.h"
#include "types/stream/groups.h"
#include "types/stream/stream.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    WALK_STEP = 1024
};

struct digest_scan {
    const struct keyspace *keyspace;
    struct digest sum;
    uint32_t db;
};

/* The order of mixing counts; that of adding does not. */
static void mix(struct digest *digest, struct slice bytes) {
    for (size_t i = 0; i < COUNT_OF(digest->lanes); i++)
        digest->lanes[i] = hashing_of(bytes, digest->lanes[i] + i);
}

static void mix_number(struct digest *digest, uint64_t number) {
    mix(digest, (struct slice){(const char *)&number, sizeof number});
}

static void add(struct digest *sum, struct digest part) {
    for (size_t i = 0; i < COUNT_OF(sum->lanes); i++)
        sum->lanes[i] += part.lanes[i];
}

struct digest_walk {
    struct digest sum;
    const struct collection_type *type;
    int64_t due_before_ms;
    uint64_t position;
};

static void add_element(void *context, const struct element *element) {
    struct digest_walk *walk = context;
    struct digest part = {0};
    mix(&part, element->member);
    if (walk->type->is_sequence) {
        mix_number(&part, walk->position++);
    } else if (walk->type->has_scores) {
        mix(&part, (struct slice){(const char *)&element->score, sizeof element->score});
    } else if (walk->type->has_values) {
        if (element->deadline_ms < walk->due_before_ms)
            return;
        mix(&part, element->value);
        mix_number(&part, element->deadline_ms != NO_DEADLINE);
    }
    add(&walk->sum, part);
}

static void mix_id(struct digest *digest, struct stream_id id) {
    mix(digest, (struct slice){(const char *)&id, sizeof id});
}

/* Times are left out, as a replica has its own for when a consumer was last seen. */
static struct digest digest_of_group(const struct pages *stream, uint32_t page) {
    const struct stream_group *group = pages_read(stream, page);
    struct digest digest = {0};
    STREAM_NAMES_EACH (consumer, stream, &group->consumers) {
        struct digest part = {0};
        mix(&part, stream_name(stream, consumer));
        add(&digest, part);
    }
    mix(&digest, stream_name(stream, page));
    mix_id(&digest, group->last_id);
    mix_number(&digest, (uint64_t)group->entries_read);
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_pending, pending, stream, &group->pending, &spot) {
        mix_id(&digest, pending->id);
        mix_number(&digest, pending->deliveries);
        if (pending->consumer)
            mix(&digest, stream_name(stream, (uint32_t)pending->consumer));
    }
    return digest;
}

static struct digest digest_of_stream(const struct pages *stream) {
    const struct stream_root *root = stream_root(stream);
    struct digest digest = {0};
    STREAM_NAMES_EACH (group, stream, &root->groups) {
        add(&digest, digest_of_group(stream, group));
    }
    mix_id(&digest, root->last_id);
    mix_id(&digest, root->max_deleted_id);
    mix_number(&digest, root->entries_added);
    struct stream_reader reader;
    stream_reader_open(&reader, stream, STREAM_ID_MIN, STREAM_ID_MAX, false);
    for (struct stream_entry entry; stream_reader_next(&reader, &entry);) {
        mix_id(&digest, entry.id);
        for (size_t i = 0; i < entry.field_count; i++) {
            struct stream_text name, value;
            stream_entry_next_field(&entry, &name, &value);
            mix(&digest, name.bytes);
            mix(&digest, value.bytes);
        }
    }
    return digest;
}

struct digest digest_of_value(const struct keyspace *keyspace, const struct object *object) {
    if (object_is_compressed(object)) {
        struct object *plain = compression_unpack(keyspace, object);
        struct digest digest = digest_of_value(keyspace, plain);
        value_release(keyspace_memory(keyspace), plain);
        return digest;
    }
    struct digest_walk walk = {.type = value_type_of(object)->collection,
                               .due_before_ms = timeline_due_before(keyspace)};
    if (object_type(object) == TYPE_STREAM) {
        walk.sum = digest_of_stream(stream_of(object));
    } else if (!walk.type) {
        mix(&walk.sum, string_value(object));
    } else {
        uint64_t cursor = 0;
        do
            cursor = walk.type->walk(object, cursor, WALK_STEP, add_element, &walk);
        while (cursor);
    }
    mix_number(&walk.sum, object_type(object));
    mix_number(&walk.sum, object_has_deadline(object));
    return walk.sum;
}

static void add_key(void *context, const struct object *object) {
    struct digest_scan *scan = context;
    struct digest part = digest_of_value(scan->keyspace, object);
    mix(&part, object_key(object));
    mix_number(&part, scan->db);
    add(&scan->sum, part);
}

struct digest digest_of_keyspace(struct keyspace *keyspace) {
    struct digest_scan scan = {.keyspace = keyspace};
    for (; scan.db < database_count(keyspace); scan.db++) {
        uint64_t cursor = 0;
        do
            cursor = database_scan(keyspace, scan.db, cursor, add_key, &scan);
        while (cursor);
    }
    return scan.sum;
}
