/* Hashes and sets against plain arrays, with expiry, compaction, eviction, refusals, scans and frozen views between. */
#include <stdio.h>
#include <stdlib.h>

#include "keyspace/feed.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "support/engine.h"
#include "types/dictionary/hash.h"
#include "types/dictionary/sample.h"
#include "types/dictionary/set.h"
#include "types/value.h"

enum {
    KEYS = 2,
    MEMBERS = 30000,
    STRING_MAX_BYTES = 40000
};

struct slot {
    bool exists;
    char letter;
    size_t length;
    int64_t deadline_ms;
};

/* A walk in steps, which must meet every slot that `expected` still has when it ends. */
struct walk {
    uint64_t cursor;
    struct slot expected[MEMBERS];
    bool met[MEMBERS];
};

struct model {
    struct engine engine;
    struct random random;
    struct feed_listener listener;
    enum object_type type;
    size_t universe;       /* members are drawn from this many */
    unsigned word_percent; /* of them, those that are not integers */
    unsigned put_percent;
    int64_t ttl_range_ms;
    struct slot slots[KEYS][MEMBERS];
    size_t counts[KEYS];
    /* Both are of key 0. */
    struct walk scan, frozen_walk;
    struct object *frozen;
    size_t scans, views, evictions, refusals, expiries;
    char name[STRING_MAX_BYTES], value[STRING_MAX_BYTES];
};

static struct slice key_name(size_t key) {
    return (struct slice){&"01"[key], 1};
}

/* Perhaps a sign, a digit, the number in five digits, and padding: letters, or zeros for integers of many widths. */
static struct slice member_name(struct model *model, size_t number) {
    size_t length = (size_t)sprintf(model->name, "%s%zu%05zu", number % 2 ? "-" : "", number % 9 + 1, number);
    bool is_word = number % 100 < model->word_percent;
    size_t padding = is_word && number % 211 == 50 ? number % 1000 : is_word + number % 13;
    memset(model->name + length, is_word ? 'x' : '0', padding);
    return (struct slice){model->name, length + padding};
}

static size_t number_of(struct slice member) {
    const char *digits = member.data + (member.data[0] == '-') + 1;
    size_t number = 0;
    for (size_t i = 0; i < 5; i++)
        number = number * 10 + (size_t)(digits[i] - '0');
    return number;
}

static bool is_live(const struct model *model, const struct slot *slot) {
    return slot->exists && slot->deadline_ms >= model->engine.wall_ms;
}

static void check_element(struct model *model, const struct element *element, const struct slot *slot) {
    assert_true(slot->exists);
    assert_true(slice_equal(element->member, member_name(model, number_of(element->member))));
    assert_int_equal(element->deadline_ms, slot->deadline_ms);
    assert_int_equal(element->value.length, slot->length);
    if (slot->length)
        assert_true(element->value.data[0] == slot->letter && element->value.data[slot->length - 1] == slot->letter);
}

static void forget(struct model *model, size_t key, size_t number) {
    model->counts[key] -= model->slots[key][number].exists;
    model->slots[key][number].exists = false;
    model->scan.expected[number].exists &= key != 0;
}

static void note_loss(struct feed_listener *listener, const struct change *change) {
    struct model *model = CONTAINER_OF(listener, struct model, listener);
    size_t key = (size_t)(change->key.data[0] - '0');
    bool evicted = change->class == CHANGE_EVICTED;
    size_t first = change->field.data ? number_of(change->field) : 0;
    for (size_t number = first; number < (change->field.data ? first + 1 : model->universe); number++) {
        assert_true(evicted || !is_live(model, &model->slots[key][number]));
        forget(model, key, number);
    }
    model->evictions += evicted;
    model->expiries += !evicted;
}

static size_t below(struct model *model, size_t bound) {
    return random_below(&model->random, bound);
}

static int64_t draw_deadline(struct model *model) {
    if (!model->ttl_range_ms || !below(model, 4))
        return NO_DEADLINE;
    /* Many share a deadline. */
    return (model->engine.wall_ms + (int64_t)below(model, (size_t)model->ttl_range_ms)) | 63;
}

static struct slot draw_slot(struct model *model) {
    if (model->type == TYPE_SET)
        return (struct slot){.exists = true, .deadline_ms = NO_DEADLINE};
    size_t longest = !below(model, 3000) ? STRING_MAX_BYTES : !below(model, 30) ? 400 : 24;
    return (struct slot){true, (char)('a' + below(model, 26)), below(model, longest), draw_deadline(model)};
}

static void put(struct model *model, size_t key, size_t number) {
    struct keyspace *keyspace = model->engine.keyspace;
    struct slot slot = draw_slot(model), *old = &model->slots[key][number];
    if (!room_make(keyspace, slot.length + KIB)) {
        model->refusals++;
        return;
    }
    struct entry entry;
    keyspace_find(keyspace, 0, key_name(key), FIND_TOUCH, &entry);
    memset(model->value, slot.letter, slot.length);
    struct element element = {member_name(model, number), {model->value, slot.length}, slot.deadline_ms, 0};
    bool replaces = below(model, 4);
    keyspace_edit(keyspace, &entry, model->type);
    assert_int_equal(dictionary_put(model->engine.memory, &entry.object, &element, replaces), !old->exists);
    keyspace_commit(keyspace, &entry);
    model->counts[key] += !old->exists;
    if (replaces || !old->exists)
        *old = slot;
}

static void remove_or_retime(struct model *model, size_t key, size_t number) {
    struct keyspace *keyspace = model->engine.keyspace;
    struct entry entry;
    if (!keyspace_find(keyspace, 0, key_name(key), FIND_TOUCH, &entry))
        return;
    struct slice member = member_name(model, number);
    struct slot *slot = &model->slots[key][number];
    if (object_has_timed_fields(entry.object) && below(model, 2)) {
        keyspace_expire_fields(keyspace, &entry, &member, 1, 1);
        assert_int_equal(slot->exists, is_live(model, slot));
    }
    keyspace_edit(keyspace, &entry, model->type);
    if (model->type == TYPE_HASH && slot->exists && !below(model, 4)) {
        slot->deadline_ms = draw_deadline(model);
        dictionary_set_deadline(model->engine.memory, &entry.object, member, slot->deadline_ms);
    } else {
        assert_int_equal(dictionary_remove(model->engine.memory, &entry.object, member), slot->exists);
        forget(model, key, number);
    }
    assert_int_equal(keyspace_commit(keyspace, &entry), model->counts[key] > 0);
}

static void check_member(struct model *model, size_t key, size_t number) {
    const struct object *object = engine_peek(&model->engine, 0, key_name(key));
    struct element element;
    bool found = hash_find_live(object, member_name(model, number), model->engine.wall_ms, &element);
    assert_int_equal(found, is_live(model, &model->slots[key][number]));
    assert_int_equal(object ? dictionary_count(object) : 0, model->counts[key]);
    if (found)
        check_element(model, &element, &model->slots[key][number]);
}

struct drawing {
    struct model *model;
    const struct slot *slots;
    bool distinct;
    size_t count;
    bool drawn[MEMBERS];
};

static void check_drawn(void *context, const struct element *element) {
    struct drawing *drawing = context;
    size_t number = number_of(element->member);
    assert_true(is_live(drawing->model, &drawing->slots[number]));
    check_element(drawing->model, element, &drawing->slots[number]);
    assert_false(drawing->distinct && drawing->drawn[number]);
    drawing->drawn[number] = true;
    drawing->count++;
}

static void check_counts_and_sample(struct model *model, size_t key) {
    const struct object *object = engine_peek(&model->engine, 0, key_name(key));
    size_t live = 0;
    int64_t earliest_ms = NO_DEADLINE;
    for (const struct slot *slot = model->slots[key]; slot < model->slots[key] + model->universe; slot++) {
        live += is_live(model, slot);
        earliest_ms = slot->exists ? MIN(earliest_ms, slot->deadline_ms) : earliest_ms;
    }
    assert_int_equal(object ? hash_live_count(object, model->engine.wall_ms) : 0, live);
    if (!live)
        return;
    assert_int_equal(hash_earliest_deadline(object), earliest_ms);
    struct sample sample = {&model->random, 1 + below(model, 1 + below(model, live)), below(model, 2),
                            model->engine.wall_ms};
    struct drawing drawing = {.model = model, .slots = model->slots[key], .distinct = sample.distinct};
    dictionary_sample(model->engine.memory, object, &sample, check_drawn, &drawing);
    assert_int_equal(drawing.count, sample.count);
}

static void meet_scanned(void *context, const struct element *element) {
    struct model *model = context;
    size_t number = number_of(element->member);
    check_element(model, element, &model->slots[0][number]);
    model->scan.met[number] = true;
}

static void meet_frozen(void *context, const struct element *element) {
    struct model *model = context;
    size_t number = number_of(element->member);
    check_element(model, element, &model->frozen_walk.expected[number]);
    assert_false(model->frozen_walk.met[number]);
    model->frozen_walk.met[number] = true;
}

/* Returns whether the walk has ended. */
static bool step_walk(struct model *model, struct walk *walk, const struct object *object, element_visitor *meet) {
    walk->cursor = object ? dictionary_walk(object, walk->cursor, 1 + below(model, 300), meet, model) : 0;
    for (size_t number = 0; !walk->cursor && number < model->universe; number++)
        assert_true(walk->met[number] || !walk->expected[number].exists);
    return !walk->cursor;
}

static void start_walk(struct model *model, struct walk *walk) {
    memcpy(walk->expected, model->slots[0], model->universe * sizeof(struct slot));
    memset(walk->met, 0, model->universe);
}

static void step_scan(struct model *model) {
    const struct object *object = engine_peek(&model->engine, 0, key_name(0));
    if (!model->scan.cursor)
        start_walk(model, &model->scan);
    model->scans += step_walk(model, &model->scan, object, meet_scanned);
}

static void step_frozen(struct model *model) {
    const struct object *object = engine_peek(&model->engine, 0, key_name(0));
    if (!model->frozen && object) {
        model->frozen = value_freeze(model->engine.memory, object);
        start_walk(model, &model->frozen_walk);
    } else if (model->frozen && step_walk(model, &model->frozen_walk, model->frozen, meet_frozen)) {
        keyspace_discard(model->engine.keyspace, model->frozen);
        model->frozen = NULL;
        model->views++;
    }
}

static void run_round(struct model *model) {
    size_t key = below(model, KEYS), number = below(model, model->universe);
    if (below(model, 100) < model->put_percent)
        put(model, key, number);
    else
        remove_or_retime(model, key, number);
    check_member(model, key, below(model, 2) ? number : below(model, model->universe));
    if (!below(model, 2 + model->universe / 10))
        check_counts_and_sample(model, key);
    if (!below(model, 100))
        step_scan(model);
    if (!below(model, 100))
        step_frozen(model);
    if (!below(model, 50))
        memory_compact_step(model->engine.memory);
    if (!below(model, 200))
        keyspace_upkeep_step(model->engine.keyspace);
    /* The rare leap makes more fields due than one access removes. */
    if (!below(model, 20))
        engine_advance(&model->engine, below(model, 1000) ? 1 : model->ttl_range_ms / 4);
}

static struct model *open_model(enum object_type type, size_t universe, unsigned word_percent, int64_t ttl_range_ms) {
    struct model *model = calloc(1, sizeof *model);
    model->random.state = engine_seed(universe + word_percent);
    model->engine = engine_open(model->random.state);
    model->type = type;
    model->universe = universe;
    model->word_percent = word_percent;
    model->ttl_range_ms = ttl_range_ms;
    model->listener.notify = note_loss;
    feed_listen(model->engine.keyspace, &model->listener, CHANGE_FIELD_EXPIRED | CHANGE_EVICTED);
    return model;
}

static void grow_and_shrink(struct model *model, size_t cycles) {
    for (size_t cycle = 0; cycle < cycles; cycle++) {
        model->put_percent = 90;
        for (size_t round = 0; round < 3 * model->universe; round++)
            run_round(model);
        model->put_percent = cycle % 2 ? 5 : 0;
        for (size_t round = 0; round < 5 * model->universe; round++)
            run_round(model);
        for (size_t i = 0; !model->put_percent && i < 2 * KEYS * model->universe; i++)
            remove_or_retime(model, i % KEYS, i / KEYS % model->universe);
    }
}

static void close_model(struct model *model) {
    assert_true(model->scans && model->views && (model->expiries || !model->ttl_range_ms));
    if (model->frozen)
        keyspace_discard(model->engine.keyspace, model->frozen);
    engine_close(&model->engine);
    free(model);
}

static void run_model(enum object_type type, size_t universe, unsigned word_percent, int64_t ttl_range_ms) {
    struct model *model = open_model(type, universe, word_percent, ttl_range_ms);
    grow_and_shrink(model, MAX(1, 4000 / universe));
    close_model(model);
}

static void hashes_match_the_model(void **state) {
    (void)state;
    run_model(TYPE_HASH, 10, 50, 0);
    run_model(TYPE_HASH, 10, 50, 20);
    run_model(TYPE_HASH, 700, 50, 500);
    run_model(TYPE_HASH, MEMBERS, 100, 40000);
}

static void sets_match_the_model(void **state) {
    (void)state;
    run_model(TYPE_SET, 10, 0, 0);
    run_model(TYPE_SET, 10, 1, 0);
    run_model(TYPE_SET, 200, 1, 0);
    run_model(TYPE_SET, 800, 0, 0);
    run_model(TYPE_SET, MEMBERS / 2, 90, 0);
}

static void run_limited(enum object_type type, enum eviction_policy policy) {
    struct model *model = open_model(type, MEMBERS / 2, 100, 0);
    keyspace_settings(model->engine.keyspace)->policy = policy;
    keyspace_apply_settings(model->engine.keyspace);
    room_set_limit(model->engine.keyspace, memory_used(model->engine.memory) + 500 * KIB);
    grow_and_shrink(model, 1);
    assert_true(policy == POLICY_NOEVICTION ? model->refusals : model->evictions);
    close_model(model);
}

static void a_memory_limit_evicts_whole_keys_or_refuses(void **state) {
    (void)state;
    run_limited(TYPE_HASH, POLICY_ALLKEYS_LRU);
    run_limited(TYPE_SET, POLICY_NOEVICTION);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_match_the_model),
        cmocka_unit_test(sets_match_the_model),
        cmocka_unit_test(a_memory_limit_evicts_whole_keys_or_refuses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
