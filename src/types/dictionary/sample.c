/*
 * A few elements of many are drawn one by one, and drawn again if due or taken. Otherwise all that are live are listed,
 * and the list is drawn from. Either way an element is known by its place: an index, an offset, or a leaf and an index.
 */
#include "types/dictionary/sample.h"

#include "base/number.h"
#include "types/dictionary/dictionary.h"
#include "types/dictionary/hash.h"
#include "types/dictionary/integer_pack.h"
#include "types/dictionary/pack.h"
#include "types/dictionary/table.h"

enum {
    DRAWN_SHARE = 4 /* up to one in this many are drawn one by one */
};

struct sampler {
    struct memory *memory;
    const struct object *object;
    const struct sample *sample;
    element_visitor *visit;
    void *context;
    char digits[NUMBER_INTEGER_SIZE];
};

static uint64_t table_place(struct record_place place) {
    return (uint64_t)place.page * LEAF_MAX_COUNT + place.index;
}

static struct element element_at(struct sampler *sampler, uint64_t place) {
    const struct object *object = sampler->object;
    if (object_is_external(object)) {
        const struct pages *pages = object_external(object);
        const struct dictionary_leaf *leaf = pages_read(pages, (uint32_t)(place / LEAF_MAX_COUNT));
        return directory_record(pages, leaf, place % LEAF_MAX_COUNT).element;
    }
    if (!object_is_integer_pack(object))
        return dictionary_pack_record(object, place).element;
    struct slice member = number_format_integer(sampler->digits, integer_pack_at(object, place));
    return (struct element){.member = member, .value = SLICE(""), .deadline_ms = NO_DEADLINE};
}

static uint64_t draw_place(const struct sampler *sampler) {
    struct random *random = sampler->sample->random;
    if (object_is_external(sampler->object))
        return table_place(dictionary_table_pick(object_external(sampler->object), random));
    return random_below(random, integer_pack_count(sampler->object));
}

/* Adds a place to an open-addressed table, which holds each plus one. False when it was there. */
static bool take(uint64_t *taken, size_t capacity, uint64_t place) {
    size_t slot = random_below(&(struct random){place}, capacity);
    for (; taken[slot]; slot = (slot + 1) % capacity) {
        if (taken[slot] == place + 1)
            return false;
    }
    taken[slot] = place + 1;
    return true;
}

static void draw_one_by_one(struct sampler *sampler) {
    const struct sample *sample = sampler->sample;
    size_t capacity = 2 * sample->count;
    uint64_t *taken = NULL;
    if (sample->distinct && sample->count > 1)
        taken = memory_allocate_zeroed(sampler->memory, capacity * sizeof *taken);
    for (size_t drawn = 0; drawn < sample->count;) {
        uint64_t place = draw_place(sampler);
        struct element element = element_at(sampler, place);
        if (element.deadline_ms >= sample->due_before_ms && (!taken || take(taken, capacity, place))) {
            sampler->visit(sampler->context, &element);
            drawn++;
        }
    }
    memory_free(sampler->memory, taken);
}

static void list_table_places(const struct pages *pages, int64_t due_before_ms, uint64_t *places) {
    for (uint32_t i = 0; i < dictionary_root(pages)->leaf_count; i++) {
        struct record_place place = {.page = directory_leaves(pages)[i]};
        for (const struct dictionary_leaf *leaf = pages_read(pages, place.page); place.index < leaf->count;
             place.index++) {
            if (directory_record(pages, leaf, place.index).element.deadline_ms >= due_before_ms)
                *places++ = table_place(place);
        }
    }
}

static void list_live_places(const struct object *object, int64_t due_before_ms, uint64_t *places) {
    if (object_is_external(object)) {
        list_table_places(object_external(object), due_before_ms, places);
    } else if (object_is_integer_pack(object)) {
        for (size_t i = 0, count = integer_pack_count(object); i < count; i++)
            places[i] = i;
    } else {
        for (size_t offset = dictionary_pack_start(object), end = packed_elements(object).length; offset < end;) {
            struct record record = dictionary_pack_record(object, offset);
            if (record.element.deadline_ms >= due_before_ms)
                *places++ = offset;
            offset += record.size;
        }
    }
}

static void draw_from_list(struct sampler *sampler, size_t live) {
    const struct sample *sample = sampler->sample;
    uint64_t *places = memory_allocate(sampler->memory, MEMORY_BUFFER, live * sizeof *places);
    list_live_places(sampler->object, sample->due_before_ms, places);
    for (size_t drawn = 0; drawn < sample->count; drawn++) {
        size_t index = random_below(sample->random, live);
        struct element element = element_at(sampler, places[index]);
        sampler->visit(sampler->context, &element);
        if (sample->distinct)
            places[index] = places[--live];
    }
    memory_free(sampler->memory, places);
}

void dictionary_sample(struct memory *memory, const struct object *object, const struct sample *sample,
                       element_visitor *visit, void *context) {
    struct sampler sampler = {.memory = memory, .object = object, .sample = sample, .visit = visit, .context = context};
    size_t live = hash_live_count(object, sample->due_before_ms);
    CHECK(live > 0 && (!sample->distinct || sample->count <= live));
    bool can_draw = object_is_external(object) || object_is_integer_pack(object);
    bool seldom_misses = !sample->distinct && live >= dictionary_count(object) / 2;
    if (can_draw && (seldom_misses || sample->count <= live / DRAWN_SHARE))
        draw_one_by_one(&sampler);
    else
        draw_from_list(&sampler, live);
}
