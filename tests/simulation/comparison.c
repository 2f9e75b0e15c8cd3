#include "comparison.h"

#include <stdlib.h>

#include "failure.h"
#include "keyspace/state.h"
#include "types/collection.h"
#include "types/members/members.h"
#include "types/stream/groups.h"
#include "types/stream/stream.h"
#include "types/string/string_value.h"
#include "types/value.h"

struct walk {
    const struct comparison *comparison;
    struct place place;
    const struct value *value;
    const struct object *object;
    size_t index;
};

#define DIFFERS(comparison, place, what, ...)                        \
    fail("In %s, key %.*s of database %u " what, (comparison)->name, \
         SHOWN((comparison)->model->words->names[(place).name]), (place).db, __VA_ARGS__)

const struct object *stored_object(struct keyspace *keyspace, const struct model *model, struct place place) {
    const struct table *table = keyspace->tables[place.db];
    struct slice name = model->words->names[place.name];
    const struct object *object =
        table ? table_find(table, table_hash(table, name), name, &(struct position){0}) : NULL;
    return object && !keyspace_is_dropped(keyspace, table, object) ? object : NULL;
}

static bool deadlines_agree(const struct comparison *comparison, int64_t a_ms, int64_t b_ms) {
    return a_ms == b_ms || (a_ms != NO_DEADLINE && b_ms != NO_DEADLINE && llabs(a_ms - b_ms) <= comparison->drift_ms);
}

static size_t size_of(struct keyspace *keyspace, const struct object *object) {
    if (object_type(object) == TYPE_STREAM)
        return stream_of(object)->count;
    if (!object_is_compressed(object))
        return object_type(object) == TYPE_STRING ? string_value(object).length
                                                  : collection_type_of(object)->count(object);
    struct object *plain = compression_unpack(keyspace, object);
    size_t size = size_of(keyspace, plain);
    value_release(keyspace->memory, plain);
    return size;
}

static const struct object *compare_object(const struct comparison *comparison, struct place place) {
    const struct object *object = stored_object(comparison->keyspace, comparison->model, place);
    const struct value *value = model_stored(comparison->model, place);
    if (!object != !value)
        DIFFERS(comparison, place, "%s", object ? "should be gone" : "is lost");
    if (!object)
        return NULL;
    if (object_type(object) != value->type)
        DIFFERS(comparison, place, "has type %d, not %d", object_type(object), value->type);
    bool is_string = value->type == TYPE_STRING;
    size_t size = is_string && object_is_compressed(object) ? compression_plain_length(object)
                                                            : size_of(comparison->keyspace, object);
    if (size != value->count + value->string.length)
        DIFFERS(comparison, place, "has size %zu, not %zu", size, value->count + value->string.length);
    if (!deadlines_agree(comparison, object_deadline(object), value->deadline_ms))
        DIFFERS(comparison, place, "has deadline %lld, not %lld", (long long)object_deadline(object),
                (long long)value->deadline_ms);
    return object;
}

void compare_outline(const struct comparison *comparison, struct place place) {
    compare_object(comparison, place);
}

void compare_counts(const struct comparison *comparison) {
    for (unsigned db = 0; db < MODEL_DATABASES; db++) {
        const struct table *table = comparison->keyspace->tables[db];
        size_t count = table ? table->key_count : 0, expected = comparison->model->key_counts[db];
        REQUIRE(count == expected || (count > expected && comparison->keyspace->drops.count),
                "In %s, database %u has %zu keys, not %zu", comparison->name, db, count, expected);
    }
}

static bool matches(const struct walk *walk, const struct element *element, const struct item *item) {
    const struct slice *words = walk->comparison->model->words->words;
    if (!item || !slice_equal(element->member, words[item->member]))
        return false;
    if (walk->value->type == TYPE_HASH)
        return slice_equal(element->value, words[item->value]) &&
               deadlines_agree(walk->comparison, element->deadline_ms, item->deadline_ms);
    if (!deadlines_agree(walk->comparison, members_deadline(walk->object, element->member), item->deadline_ms))
        return false;
    return walk->value->type != TYPE_ZSET || element->score == (double)item->number;
}

static void compare_element(void *context, const struct element *element) {
    struct walk *walk = context;
    const struct value *value = walk->value;
    bool is_ordered = value->type == TYPE_LIST || value->type == TYPE_ZSET;
    const struct item *item = NULL;
    if (walk->index++ < value->count)
        item = is_ordered ? &value->items[walk->index - 1]
                          : value_item(value, words_number_of_word(walk->comparison->model->words, element->member));
    if (!matches(walk, element, item))
        DIFFERS(walk->comparison, walk->place, "differs at element %zu, '%.*s'", walk->index - 1,
                SHOWN(element->member));
}

static bool is_id(struct stream_id id, int64_t number) {
    return stream_id_equal(id, (struct stream_id){(uint64_t)number, 0});
}

static bool group_matches(const struct pages *stream, const struct value *value) {
    const struct stream_group *group = stream_group_find(stream, SLICE("g"));
    if (!group || !value->pending)
        return !group && !value->pending;
    for (size_t i = 0; i < value->pending->count; i++) {
        if (!stream_pending_find(stream, group, (struct stream_id){(uint64_t)value->pending->items[i].number, 0}))
            return false;
    }
    return group->pending.count == value->pending->count && is_id(group->last_id, value->delivered_id);
}

static void compare_stream(const struct walk *walk) {
    const struct slice *words = walk->comparison->model->words->words;
    const struct pages *stream = stream_of(walk->object);
    struct stream_reader reader;
    stream_reader_open(&reader, stream, STREAM_ID_MIN, STREAM_ID_MAX, false);
    for (size_t i = 0; i < walk->value->count; i++) {
        const struct item *item = &walk->value->items[i];
        struct stream_entry entry;
        struct stream_text name, value;
        CHECK(stream_reader_next(&reader, &entry));
        stream_entry_next_field(&entry, &name, &value);
        if (!is_id(entry.id, item->number) || !slice_equal(name.bytes, words[item->member]) ||
            !slice_equal(value.bytes, words[item->value]))
            DIFFERS(walk->comparison, walk->place, "differs at entry %zu", i);
    }
    if (!is_id(stream_root(stream)->last_id, walk->value->last_id) || !group_matches(stream, walk->value))
        DIFFERS(walk->comparison, walk->place, "%s", "has another last ID or group");
}

static void compare_contents(const struct comparison *comparison, struct place place, const struct object *object) {
    if (object_is_compressed(object)) {
        struct object *plain = compression_unpack(comparison->keyspace, object);
        compare_contents(comparison, place, plain);
        value_release(comparison->keyspace->memory, plain);
        return;
    }
    struct walk walk = {comparison, place, model_stored(comparison->model, place), object, 0};
    if (object_type(object) == TYPE_STRING) {
        if (!slice_equal(string_value(object), text_slice(&walk.value->string)))
            DIFFERS(comparison, place, "holds '%.*s'", SHOWN(string_value(object)));
        return;
    }
    if (object_type(object) == TYPE_STREAM) {
        compare_stream(&walk);
        return;
    }
    uint64_t cursor = 0;
    do
        cursor = collection_type_of(object)->walk(object, cursor, 1000, compare_element, &walk);
    while (cursor);
    if (walk.index != walk.value->count)
        DIFFERS(comparison, place, "shows %zu of its %zu elements", walk.index, walk.value->count);
}

void compare_all(const struct comparison *comparison) {
    for (struct place place = {0}; place.db < MODEL_DATABASES; place.db++) {
        for (place.name = 0; place.name < NAME_COUNT; place.name++) {
            if (model_stored(comparison->model, place))
                compare_contents(comparison, place, compare_object(comparison, place));
        }
    }
    compare_counts(comparison);
}
