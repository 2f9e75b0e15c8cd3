#include "server/digest.h"

#include "base/hashing.h"
#include "keyspace/compression/compression.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "types/collection.h"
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

struct digest digest_of_value(const struct keyspace *keyspace, const struct object *object) {
    if (object_is_compressed(object)) {
        struct object *plain = compression_unpack(keyspace, object);
        struct digest digest = digest_of_value(keyspace, plain);
        value_release(keyspace_memory(keyspace), plain);
        return digest;
    }
    struct digest_walk walk = {.type = value_type_of(object)->collection,
                               .due_before_ms = timeline_due_before(keyspace)};
    if (!walk.type) {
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
