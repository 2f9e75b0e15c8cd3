/* Lists against a plain array, with compaction, frozen views and eviction between the operations. */
#include <stdio.h>
#include <stdlib.h>

#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "support/engine.h"
#include "types/collection.h"
#include "types/list/list.h"
#include "types/value.h"

enum {
    MODEL_MAX = 40000,
    TEXT_MAX_BYTES = 40000
};

/* An element is a number, from which its text follows. */
struct model {
    uint32_t elements[MODEL_MAX];
    size_t count;
};

struct shape {
    size_t target_count;  /* the list grows to this, and shrinks to nothing, by turns */
    size_t length_max;    /* of usual elements */
    uint32_t variety;     /* how many different elements there are */
    unsigned large_every; /* one in so many has a page of its own; 0 for none */
    int steps;
    bool evicts;
};

struct trial {
    struct engine engine;
    struct random random;
    struct shape shape;
    struct model model, frozen_model;
    struct object *frozen;
    bool growing;
    size_t longest, evictions;
    char text[TEXT_MAX_BYTES];
};

static const struct slice list_key = {"list", 4};

static size_t below(struct trial *trial, size_t bound) {
    return random_below(&trial->random, bound);
}

/* Different elements have different texts. */
static struct slice text_of(struct trial *trial, uint32_t element) {
    static const char *const edges[] = {"",
                                        "0",
                                        "-1",
                                        "127",
                                        "128",
                                        "-128",
                                        "-129",
                                        "-0",
                                        "007",
                                        "+5",
                                        "1 ",
                                        "-9223372036854775808",
                                        "9223372036854775807",
                                        "9223372036854775808"};
    if (element < COUNT_OF(edges))
        return slice_of(edges[element]);
    struct random random = {element};
    char *text = trial->text;
    if (random_below(&random, 4) == 0) {
        int64_t integer = (int64_t)(element + 200) << random_below(&random, 3) * 20;
        return number_format_integer(text, element % 2 ? integer : -integer);
    }
    size_t length = random_below(&random, trial->shape.length_max);
    if (trial->shape.large_every && random_below(&random, trial->shape.large_every) == 0)
        length = RUN_TEXT_MAX_BYTES - 2 + random_below(&random, element % 3 ? 5 : TEXT_MAX_BYTES - RUN_TEXT_MAX_BYTES);
    size_t named = (size_t)snprintf(text, TEXT_MAX_BYTES, "e%x.", element);
    length = MAX(length, named);
    memset(text + named, (int)element, length - named);
    return (struct slice){text, length};
}

static void expect_text(struct trial *trial, struct slice text, uint32_t element) {
    assert_true(slice_equal(text, text_of(trial, element)));
}

static void model_insert(struct model *model, size_t index, uint32_t element) {
    memmove(model->elements + index + 1, model->elements + index, (model->count++ - index) * sizeof element);
    model->elements[index] = element;
}

static void model_remove(struct model *model, size_t index, size_t count) {
    model->count -= count;
    memmove(model->elements + index, model->elements + index + count, (model->count - index) * sizeof(uint32_t));
}

static size_t index_from(const struct model *model, enum list_end end, size_t skipped) {
    return end == LIST_HEAD ? skipped : model->count - 1 - skipped;
}

struct comparison {
    struct trial *trial;
    const struct model *model;
    size_t seen;
};

static void compare_element(void *context, const struct element *element) {
    struct comparison *comparison = context;
    expect_text(comparison->trial, element->member, comparison->model->elements[comparison->seen++]);
}

static void check_whole(struct trial *trial, const struct object *list, const struct model *model) {
    struct comparison comparison = {trial, model, 0};
    uint64_t cursor = 0;
    do
        cursor = list_type.collection->walk(list, cursor, 1 + below(trial, 500), compare_element, &comparison);
    while (cursor);
    assert_int_equal(comparison.seen, model->count);
}

static void check_a_part(struct trial *trial, const struct object *list) {
    const struct model *model = &trial->model;
    enum list_end from = (enum list_end)below(trial, 2);
    size_t skipped = below(trial, model->count), end = MIN(model->count, skipped + 8);
    struct list_reader reader;
    list_read_from(&reader, list, from, skipped);
    for (; skipped < end; skipped++)
        expect_text(trial, list_next(&reader), model->elements[index_from(model, from, skipped)]);

    uint32_t wanted = (uint32_t)below(trial, trial->shape.variety);
    size_t limit = MIN(model->count - skipped, 300), passed = 0;
    while (passed < limit && model->elements[index_from(model, from, skipped + passed)] != wanted)
        passed++;
    assert_int_equal(list_search(&reader, text_of(trial, wanted), limit), passed);
}

static void add_some(struct trial *trial, struct object **list) {
    struct model *model = &trial->model;
    size_t way = below(trial, 4), index = below(trial, model->count + 1);
    for (size_t left = 1 + below(trial, 2 + trial->shape.target_count / 100); left > 0; left--) {
        uint32_t element = (uint32_t)below(trial, trial->shape.variety);
        if (way <= LIST_TAIL) {
            list_push(trial->engine.memory, list, (enum list_end)way, text_of(trial, element));
            model_insert(model, way == LIST_HEAD ? 0 : model->count, element);
        } else {
            list_insert(trial->engine.memory, list, index, text_of(trial, element));
            model_insert(model, index, element);
            index += way % 2;
        }
    }
}

static void remove_equal(struct trial *trial, struct object **list, enum list_end end) {
    struct model *model = &trial->model;
    uint32_t element = model->elements[below(trial, model->count)];
    size_t limit = trial->growing || below(trial, 2) ? 1 + below(trial, 4) : SIZE_MAX, removed = 0;
    for (size_t kept = 0; kept < model->count && removed < limit;) {
        size_t index = index_from(model, end, kept);
        if (model->elements[index] == element) {
            model_remove(model, index, 1);
            removed++;
        } else {
            kept++;
        }
    }
    assert_int_equal(list_remove_equal(trial->engine.memory, list, end, text_of(trial, element), limit), removed);
}

static void change(struct trial *trial, struct object **list) {
    struct model *model = &trial->model;
    enum list_end end = (enum list_end)below(trial, 2);
    size_t choice = below(trial, 10);
    if (model->count == 0 || choice < (trial->growing ? 7U : 1U)) {
        add_some(trial, list);
    } else if (choice == 9) {
        size_t index = below(trial, model->count);
        model->elements[index] = (uint32_t)below(trial, trial->shape.variety);
        list_set(trial->engine.memory, list, index, text_of(trial, model->elements[index]));
    } else if (choice % 2) {
        remove_equal(trial, list, end);
    } else {
        size_t count = 1 + below(trial, below(trial, 2) ? 1 : 1 + model->count / 50);
        list_drop(trial->engine.memory, list, end, count);
        model_remove(model, end == LIST_HEAD ? 0 : model->count - count, count);
    }
    assert_int_equal(list_count(*list), model->count);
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
    const struct object *list = engine_peek(engine, 0, list_key);
    if (list && below(trial, 100) == 0) {
        thaw(trial);
        check_whole(trial, list, &trial->model);
        trial->frozen = value_freeze(engine->memory, list);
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
    if (!keyspace_find(keyspace, 0, list_key, FIND_TOUCH, &entry) && trial->model.count > 0) {
        assert_true(trial->shape.evicts);
        trial->model.count = 0;
        trial->evictions++;
    }
    if (trial->model.count == 0 || trial->model.count >= trial->shape.target_count)
        trial->growing = trial->model.count == 0;
    keyspace_edit(keyspace, &entry, TYPE_LIST);
    change(trial, &entry.object);
    assert_int_equal(keyspace_commit(keyspace, &entry), trial->model.count > 0);
    if (trial->model.count > 0)
        check_a_part(trial, entry.object);
    trial->longest = MAX(trial->longest, trial->model.count);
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
    assert_true(trial->longest >= trial->shape.target_count);
    assert_int_equal(trial->evictions > 0, trial->shape.evicts);
    engine_close(&trial->engine);
    free(trial);
}

static void test_memory_follows_the_elements(void **state) {
    (void)state;
    const size_t count = 200000;
    struct engine engine = engine_open(1);
    struct object *list = object_create(engine.memory, TYPE_LIST, list_key, 0, NO_DEADLINE);
    for (size_t i = 0; i < count; i++)
        list_push(engine.memory, &list, LIST_HEAD, i % 10 ? SLICE("sixteen bytes: a") : SLICE("sixteen bytes: b"));
    assert_in_range(value_bytes(engine.memory, list), count * 17, count * 35 / 2);
    list_remove_equal(engine.memory, &list, LIST_TAIL, SLICE("sixteen bytes: a"), SIZE_MAX);
    assert_in_range(value_bytes(engine.memory, list), count / 10 * 17, count / 10 * 20);
    list_drop(engine.memory, &list, LIST_HEAD, count / 10 - 5);
    assert_false(object_is_external(list));
    keyspace_discard(engine.keyspace, list);
    engine_close(&engine);
}

int main(void) {
    struct shape packed = {.target_count = 30, .length_max = 200, .variety = 40, .steps = 20000};
    struct shape few_leaves = {.target_count = 40, .length_max = 900, .variety = 60, .large_every = 15, .steps = 20000};
    struct shape tiny_elements = {.target_count = 20000, .length_max = 12, .variety = 20, .steps = 3000};
    struct shape deep = {.target_count = 16000, .length_max = 2040, .variety = 90, .large_every = 20, .steps = 3000};
    struct shape evicted = {
        .target_count = 400, .length_max = 300, .variety = 500, .large_every = 100, .steps = 20000, .evicts = true};
    const struct CMUnitTest tests[] = {
        {"packed", test_shape, .initial_state = &packed},
        {"few_leaves", test_shape, .initial_state = &few_leaves},
        {"tiny_elements", test_shape, .initial_state = &tiny_elements},
        {"deep", test_shape, .initial_state = &deep},
        {"evicted", test_shape, .initial_state = &evicted},
        cmocka_unit_test(test_memory_follows_the_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
