/* Sorted sets against a sorted array, with compaction, frozen views, scans and eviction between the operations. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "support/engine.h"
#include "types/value.h"
#include "types/zset/zset.h"

enum {
    VARIETY_MAX = 40000,
    TEXT_MAX_BYTES = 40000,
    NAME_BYTES = 5
};

/* A member is a number, from which its text follows. Texts are in the order of their numbers. */
struct model {
    struct scored {
        double score;
        uint32_t member;
    } items[VARIETY_MAX];
    size_t count;
};

struct shape {
    size_t target_count;  /* the set grows to this, and shrinks to nothing, by turns */
    size_t length_max;    /* of usual members */
    unsigned scores;      /* about how many different scores there are */
    unsigned large_every; /* one in so many is near the inline limit or far above it; 0 for none */
    int steps;
    bool evicts;
};

struct trial {
    struct engine engine;
    struct random random;
    struct shape shape;
    struct model model, frozen_model;
    struct object *frozen;
    bool present[VARIETY_MAX];
    double scores[VARIETY_MAX];
    bool owed[VARIETY_MAX]; /* present since the scan began, and not yet visited */
    uint64_t cursor;
    bool growing;
    size_t largest, evictions, scans;
    char text[TEXT_MAX_BYTES];
};

static const struct slice zset_key = {"zset", 4};

static size_t below(struct trial *trial, size_t bound) {
    return random_below(&trial->random, bound);
}

static uint32_t any_member(struct trial *trial) {
    return (uint32_t)below(trial, 2 * trial->shape.target_count);
}

static double any_score(struct trial *trial) {
    static const double edges[] = {0, INFINITY, -INFINITY, 5e-324, -1.7976931348623157e308, 1800000000123};
    size_t choice = below(trial, trial->shape.scores);
    if (choice < COUNT_OF(edges))
        return edges[choice];
    return choice % 2 ? (double)choice : (double)choice / -7;
}

static struct slice text_of(struct trial *trial, uint32_t member) {
    if (member == 0)
        return SLICE("");
    struct random random = {member};
    size_t length = NAME_BYTES + random_below(&random, trial->shape.length_max);
    if (trial->shape.large_every && random_below(&random, trial->shape.large_every) == 0)
        length = ZSET_INLINE_MAX_BYTES - 2 + random_below(&random, member % 8 ? 5 : TEXT_MAX_BYTES / 10 * 9);
    snprintf(trial->text, TEXT_MAX_BYTES, "%05u", member);
    memset(trial->text + NAME_BYTES, (int)member, length - NAME_BYTES);
    return (struct slice){trial->text, length};
}

static uint32_t member_of(struct slice text) {
    uint32_t member = 0;
    for (size_t i = 0; text.length && i < NAME_BYTES; i++)
        member = member * 10 + (uint32_t)(text.data[i] - '0');
    return member;
}

static void expect(struct trial *trial, struct slice member, double score, struct scored wanted) {
    assert_true(slice_equal(member, text_of(trial, wanted.member)));
    assert_true(score == wanted.score);
}

static size_t model_count_before(const struct model *model, struct scored bound) {
    size_t low = 0, high = model->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct scored item = model->items[middle];
        if (item.score < bound.score || (item.score == bound.score && item.member < bound.member))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t model_rank(const struct trial *trial, uint32_t member) {
    return model_count_before(&trial->model, (struct scored){trial->scores[member], member});
}

static void model_remove(struct trial *trial, size_t first, size_t count) {
    struct model *model = &trial->model;
    for (size_t i = first; i < first + count; i++)
        trial->present[model->items[i].member] = trial->owed[model->items[i].member] = false;
    model->count -= count;
    memmove(model->items + first, model->items + first + count, (model->count - first) * sizeof *model->items);
}

static void model_put(struct trial *trial, struct scored item) {
    struct model *model = &trial->model;
    bool owed = trial->owed[item.member];
    if (trial->present[item.member])
        model_remove(trial, model_rank(trial, item.member), 1);
    size_t rank = model_count_before(model, item);
    memmove(model->items + rank + 1, model->items + rank, (model->count++ - rank) * sizeof item);
    model->items[rank] = item;
    trial->present[item.member] = true;
    trial->scores[item.member] = item.score;
    trial->owed[item.member] = owed;
}

static bool find(struct trial *trial, const struct object *zset, uint32_t member, struct zset_place *place) {
    assert_int_equal(zset_find(zset, text_of(trial, member), place), trial->present[member]);
    if (place->found) {
        assert_true(place->score == trial->scores[member]);
        assert_int_equal(zset_rank(zset, place), model_rank(trial, member));
    }
    return place->found;
}

struct comparison {
    struct trial *trial;
    const struct model *model;
    size_t seen;
};

static void compare_element(void *context, const struct element *element) {
    struct comparison *comparison = context;
    expect(comparison->trial, element->member, element->score, comparison->model->items[comparison->seen++]);
}

static void check_whole(struct trial *trial, const struct object *zset, const struct model *model) {
    struct comparison comparison = {trial, model, 0};
    uint64_t cursor = 0;
    do
        cursor = zset_type.collection->walk(zset, cursor, 1 + below(trial, 500), compare_element, &comparison);
    while (cursor);
    assert_int_equal(comparison.seen, model->count);
}

static void check_a_part(struct trial *trial, const struct object *zset) {
    const struct model *model = &trial->model;
    enum zset_direction direction = (enum zset_direction)below(trial, 2);
    size_t rank = below(trial, model->count);
    struct zset_reader reader;
    zset_read_from(&reader, zset, rank, direction);
    for (int i = 0; i < 8 && rank < model->count; i++, rank += direction == ZSET_ASCENDING ? 1 : SIZE_MAX) {
        double score;
        struct slice member = zset_next(&reader, &score);
        expect(trial, member, score, model->items[rank]);
    }

    struct zset_bound bound = {.by_score = true, .after = below(trial, 2), .score = any_score(trial)};
    struct scored point = {bound.score, bound.after ? UINT32_MAX : 0};
    if (trial->shape.scores == 1) {
        uint32_t member = any_member(trial);
        bound = (struct zset_bound){.by_member = true, .after = bound.after, .member = text_of(trial, member)};
        point.member = member + bound.after;
    }
    assert_int_equal(zset_count_before(zset, &bound), model_count_before(model, point));
}

static void note_scanned(void *context, const struct element *element) {
    struct trial *trial = context;
    uint32_t member = member_of(element->member);
    assert_true(trial->present[member]);
    expect(trial, element->member, element->score, (struct scored){trial->scores[member], member});
    trial->owed[member] = false;
}

static void scan_a_little(struct trial *trial, const struct object *zset) {
    size_t variety = 2 * trial->shape.target_count;
    if (trial->cursor == 0)
        memcpy(trial->owed, trial->present, variety);
    trial->cursor = zset_scan(zset, trial->cursor, 1 + below(trial, 60), note_scanned, trial);
    if (trial->cursor == 0) {
        assert_null(memchr(trial->owed, true, variety));
        trial->scans++;
    }
}

/* At random, or each beyond the last, as a queue or a load does. */
static void put_some(struct trial *trial, struct object **zset, size_t count) {
    bool appends = trial->shape.scores > 1 && below(trial, 4) == 0;
    for (double score = 1e13 + (double)below(trial, 1000000); count > 0; count--, score++) {
        struct scored item = {appends ? score : any_score(trial), any_member(trial)};
        struct zset_place place;
        find(trial, *zset, item.member, &place);
        zset_put(trial->engine.memory, zset, &place, item.score);
        model_put(trial, item);
    }
}

static void remove_some(struct trial *trial, struct object **zset, size_t count) {
    for (; count > 0; count--) {
        uint32_t member = any_member(trial);
        struct zset_place place;
        if (find(trial, *zset, member, &place)) {
            zset_remove(trial->engine.memory, zset, &place);
            model_remove(trial, model_rank(trial, member), 1);
        }
    }
}

static void remove_range(struct trial *trial, struct object **zset) {
    size_t length = trial->model.count, count = 1 + below(trial, trial->growing ? 1 : 1 + length / 10);
    size_t places[] = {0, length - count, below(trial, length - count + 1)}, first = places[below(trial, 3)];
    zset_remove_range(trial->engine.memory, zset, first, count);
    model_remove(trial, first, count);
}

static void change(struct trial *trial, struct object **zset) {
    size_t choice = below(trial, 10), count = 1 + below(trial, 2 + trial->shape.target_count / 100);
    if (trial->model.count == 0 || choice < (trial->growing ? 8U : 1U))
        put_some(trial, zset, trial->growing ? count : 1);
    else if (choice % 2)
        remove_some(trial, zset, trial->growing ? count : 4 * count);
    else
        remove_range(trial, zset);
    assert_int_equal(zset_count(*zset), trial->model.count);
}

static void thaw(struct trial *trial) {
    if (!trial->frozen)
        return;
    check_whole(trial, trial->frozen, &trial->frozen_model);
    keyspace_discard(trial->engine.keyspace, trial->frozen);
    trial->frozen = NULL;
}

static void disturb(struct trial *trial) {
    struct engine *engine = &trial->engine;
    const struct object *zset = engine_peek(engine, 0, zset_key);
    if (zset && below(trial, 100) == 0) {
        thaw(trial);
        check_whole(trial, zset, &trial->model);
        trial->frozen = value_freeze(engine->memory, zset);
        trial->frozen_model = trial->model;
    }
    if (trial->shape.evicts) {
        char key[NUMBER_INTEGER_SIZE];
        engine_set(engine, 0, number_format_integer(key, (int64_t)below(trial, 100000)),
                   (struct slice){trial->text, below(trial, 3000)}, NO_DEADLINE);
    }
    memory_compact_step(engine->memory);
    keyspace_upkeep_step(engine->keyspace);
}

static void step(struct trial *trial) {
    struct keyspace *keyspace = trial->engine.keyspace;
    struct entry entry;
    if (!keyspace_find(keyspace, 0, zset_key, FIND_TOUCH, &entry) && trial->model.count > 0) {
        assert_true(trial->shape.evicts);
        model_remove(trial, 0, trial->model.count);
        trial->evictions++;
    }
    if (trial->model.count == 0 || trial->model.count >= trial->shape.target_count)
        trial->growing = trial->model.count == 0;
    keyspace_edit(keyspace, &entry, TYPE_ZSET);
    change(trial, &entry.object);
    assert_int_equal(keyspace_commit(keyspace, &entry), trial->model.count > 0);
    if (trial->model.count > 0) {
        check_a_part(trial, entry.object);
        scan_a_little(trial, entry.object);
    }
    trial->largest = MAX(trial->largest, trial->model.count);
    disturb(trial);
}

static void test_shape(void **state) {
    struct trial *trial = calloc(1, sizeof *trial);
    trial->shape = *(const struct shape *)*state;
    trial->random.state = engine_seed(1) + trial->shape.target_count;
    trial->engine = engine_open(trial->random.state);
    if (trial->shape.evicts) {
        keyspace_settings(trial->engine.keyspace)->policy = POLICY_ALLKEYS_RANDOM;
        keyspace_apply_settings(trial->engine.keyspace);
        room_set_limit(trial->engine.keyspace, memory_used(trial->engine.memory) + 2 * MIB);
    }
    for (int i = 0; i < trial->shape.steps; i++)
        step(trial);
    thaw(trial);
    assert_true(trial->largest >= trial->shape.target_count && trial->scans > 0);
    assert_int_equal(trial->evictions > 0, trial->shape.evicts);
    engine_close(&trial->engine);
    free(trial);
}

static struct slice numbered(char text[NUMBER_INTEGER_SIZE], size_t number) {
    return number_format_integer(text, INT64_C(1000000000000000) + (int64_t)number);
}

static void count_element(void *context, const struct element *element) {
    (void)element;
    ++*(size_t *)context;
}

/* With this many members, some share all 32 bits of their hash. */
static void test_memory_follows_the_members(void **state) {
    (void)state;
    const size_t count = 300000;
    char text[NUMBER_INTEGER_SIZE];
    struct engine engine = engine_open(1);
    struct random random = {1};
    struct object *zset = object_create(engine.memory, TYPE_ZSET, zset_key, 0, NO_DEADLINE);
    for (size_t i = 0; i < count; i++) {
        struct element element = {.member = numbered(text, i), .score = (double)random_below(&random, count)};
        assert_true(zset_type.collection->add(engine.memory, &zset, &element));
    }
    size_t full_bytes = value_bytes(engine.memory, zset), scanned = 0;
    assert_in_range(full_bytes, count * 16, count * 42);
    for (uint64_t cursor = 0; (cursor = zset_scan(zset, cursor, 100, count_element, &scanned));) {
    }
    assert_int_equal(scanned, count);

    for (size_t i = 0; i < count; i++) {
        struct zset_place place;
        assert_true(zset_find(zset, numbered(text, i), &place));
        if (i % 10)
            zset_remove(engine.memory, &zset, &place);
    }
    assert_in_range(value_bytes(engine.memory, zset), 0, full_bytes / 6);
    zset_remove_range(engine.memory, &zset, 2, count / 10 - 5);
    assert_false(object_is_external(zset));
    keyspace_discard(engine.keyspace, zset);
    engine_close(&engine);
}

int main(void) {
    struct shape packed = {.target_count = 40, .length_max = 60, .scores = 30, .steps = 10000};
    struct shape borderline = {.target_count = 150, .length_max = 20, .scores = 200, .steps = 10000};
    struct shape large_members = {.target_count = 60, .length_max = 300, .scores = 9, .large_every = 6, .steps = 10000};
    struct shape equal_scores = {
        .target_count = 6000, .length_max = 200, .scores = 1, .large_every = 50, .steps = 2000};
    struct shape tiny_members = {.target_count = 15000, .length_max = 1, .scores = 100000, .steps = 1500};
    struct shape deep = {.target_count = 18000, .length_max = 500, .scores = 3000, .large_every = 200, .steps = 1500};
    struct shape evicted = {
        .target_count = 400, .length_max = 200, .scores = 500, .large_every = 100, .steps = 20000, .evicts = true};
    const struct CMUnitTest tests[] = {
        {"packed", test_shape, .initial_state = &packed},
        {"borderline", test_shape, .initial_state = &borderline},
        {"large_members", test_shape, .initial_state = &large_members},
        {"equal_scores", test_shape, .initial_state = &equal_scores},
        {"tiny_members", test_shape, .initial_state = &tiny_members},
        {"deep", test_shape, .initial_state = &deep},
        {"evicted", test_shape, .initial_state = &evicted},
        cmocka_unit_test(test_memory_follows_the_members),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
