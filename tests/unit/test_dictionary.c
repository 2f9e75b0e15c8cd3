/* What the model of hashes and sets cannot see: fairness, memory, and the size of a step. */
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "keyspace/settings.h"
#include "support/engine.h"
#include "types/dictionary/hash.h"
#include "types/dictionary/integer_pack.h"
#include "types/dictionary/sample.h"
#include "types/dictionary/set.h"
#include "types/value.h"

enum {
    MANY = 50000
};

static void fill(struct engine *engine, struct object **object, size_t from, size_t to, int64_t deadline_ms) {
    for (size_t i = from; i < to; i++) {
        char digits[NUMBER_INTEGER_SIZE];
        struct element element = {number_format_integer(digits, (int64_t)i), SLICE("some value"), deadline_ms, 0};
        assert_true(dictionary_put(engine->memory, object, &element, false));
    }
}

static struct object *filled(struct engine *engine, enum object_type type, size_t count, int64_t deadline_ms) {
    struct object *object = object_create(engine->memory, type, SLICE("key"), 0, NO_DEADLINE);
    fill(engine, &object, 0, count, deadline_ms);
    return object;
}

static void tally(void *context, const struct element *element) {
    int64_t number;
    assert_true(number_parse_integer(element->member, &number));
    ((size_t *)context)[number]++;
}

/* Members are removed in the order of a scan, which leaves the leaves as unequal as they can be. */
static void picks_stay_fair_in_a_lopsided_table(void **state) {
    (void)state;
    const size_t picks_each = 400;
    struct engine engine = engine_open(1);
    struct object *set = filled(&engine, TYPE_SET, MANY, NO_DEADLINE);
    size_t *scanned = calloc(MANY, sizeof *scanned), *picked = calloc(MANY, sizeof *picked);
    dictionary_walk(set, 0, MANY - 500, tally, scanned);
    for (int64_t i = 0; i < MANY; i++) {
        char digits[NUMBER_INTEGER_SIZE];
        if (scanned[i] && i % 1000)
            assert_true(dictionary_remove(engine.memory, &set, number_format_integer(digits, i)));
    }
    struct sample sample = {.random = &(struct random){1}, .count = picks_each * dictionary_count(set)};
    dictionary_sample(engine.memory, set, &sample, tally, picked);
    for (size_t i = 0; i < MANY; i++) {
        /* Eight standard deviations either way. */
        if (!scanned[i] || i % 1000 == 0)
            assert_in_range(picked[i], picks_each - 160, picks_each + 160);
    }
    free(scanned);
    free(picked);
    keyspace_discard(engine.keyspace, set);
    engine_close(&engine);
}

static void removing_most_members_frees_most_memory(void **state) {
    (void)state;
    struct engine engine = engine_open(1);
    struct object *hash = filled(&engine, TYPE_HASH, MANY, ENGINE_START_MS);
    size_t full_bytes = value_bytes(engine.memory, hash);
    for (int64_t i = 0; i < MANY; i++) {
        char digits[NUMBER_INTEGER_SIZE];
        if (i % 10)
            assert_true(dictionary_remove(engine.memory, &hash, number_format_integer(digits, i)));
    }
    assert_in_range(value_bytes(engine.memory, hash), 1, full_bytes / 6);
    keyspace_discard(engine.keyspace, hash);
    engine_close(&engine);
}

static void fields_that_share_a_deadline_go_in_small_steps(void **state) {
    (void)state;
    struct engine engine = engine_open(1);
    struct object *hash = filled(&engine, TYPE_HASH, MANY, ENGINE_START_MS + 10);
    fill(&engine, &hash, MANY, MANY + 1, NO_DEADLINE);
    struct entry entry;
    keyspace_find(engine.keyspace, 0, SLICE("key"), FIND_QUIETLY, &entry);
    keyspace_store(engine.keyspace, &entry, hash);
    const uint64_t *expired = &keyspace_stats(engine.keyspace)->expired_fields;
    engine_advance(&engine, 10);
    engine_settle(&engine);
    assert_int_equal(*expired, 0);
    engine_advance(&engine, 1);
    assert_int_equal(hash_live_count(engine_peek(&engine, 0, SLICE("key")), engine.wall_ms), 1);
    for (uint64_t before = *expired; keyspace_upkeep_step(engine.keyspace); before = *expired)
        assert_in_range(*expired - before, 0, 256);
    assert_int_equal(*expired, MANY);
    assert_false(object_has_timed_fields(engine_peek(&engine, 0, SLICE("key"))));
    engine_close(&engine);
}

static void integers_keep_their_order_at_the_edge_of_every_width(void **state) {
    (void)state;
    struct engine engine = engine_open(1);
    struct object *set = object_create(engine.memory, TYPE_SET, SLICE(""), 0, NO_DEADLINE);
    for (int bits = 0; bits < 64; bits++) {
        char digits[NUMBER_INTEGER_SIZE];
        int64_t most = INT64_MAX >> (63 - bits);
        assert_true(set_add(engine.memory, &set, number_format_integer(digits, most)));
        assert_true(set_add(engine.memory, &set, number_format_integer(digits, -most - 1)));
        assert_int_equal(integer_pack_at(set, 0), -most - 1);
        assert_int_equal(integer_pack_at(set, integer_pack_count(set) - 1), most);
    }
    assert_string_equal(value_encoding(set), "intset");
    assert_false(set_contains(set, SLICE("01")));
    keyspace_discard(engine.keyspace, set);
    engine_close(&engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(picks_stay_fair_in_a_lopsided_table),
        cmocka_unit_test(removing_most_members_frees_most_memory),
        cmocka_unit_test(fields_that_share_a_deadline_go_in_small_steps),
        cmocka_unit_test(integers_keep_their_order_at_the_edge_of_every_width),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
