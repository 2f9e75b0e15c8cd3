/* Rules against a plain model, on a fake clock. */
#include <stdio.h>

#include "keyspace/database.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/settings.h"
#include "support/engine.h"

enum {
    NAME_BYTES = 12,
    CORE_KEYS = 5000
};

static void set_rule(struct engine *engine, struct slice prefix, struct rule_terms terms) {
    assert_true(rules_set(engine->keyspace, prefix, &terms, &(struct text){0}));
}

/* From few letters and mostly from one, so that names often start alike. */
static struct slice random_name(struct random *random, char to[NAME_BYTES], size_t most) {
    size_t length = random_below(random, most + 1);
    for (size_t i = 0; i < length; i++)
        to[i] = "\0a:\xff"[random_below(random, 3) ? 0 : random_below(random, 4)];
    return (struct slice){to, length};
}

static const struct rule *match_plainly(const struct keyspace *keyspace, struct slice key) {
    const struct rule *longest = NULL;
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        const struct rule *rule = rules_at(keyspace, i);
        if (slice_starts_with(key, rule->prefix.bytes) &&
            (!longest || rule->prefix.bytes.length > longest->prefix.bytes.length))
            longest = rule;
    }
    return longest;
}

static void check_pin(void *keyspace, const struct object *object) {
    const struct rule *rule = match_plainly(keyspace, object_key(object));
    assert_int_equal((object->flags & OBJECT_PINNED) != 0, rule && rule->terms.pin);
}

static void check_all_pins(struct engine *engine) {
    engine_settle(engine);
    for (uint32_t db = 0; db < 2; db++) {
        uint64_t cursor = 0;
        while ((cursor = database_scan(engine->keyspace, db, cursor, check_pin, engine->keyspace))) {
        }
    }
}

static void matches_and_pins_follow_every_change(void **state) {
    (void)state;
    struct random random = {engine_seed(8)};
    struct engine engine = engine_open(random.state);
    for (size_t step = 1; step <= 60000; step++) {
        char bytes[NAME_BYTES];
        uint64_t choice = random_below(&random, 100);
        struct slice name = random_name(&random, bytes, choice < 4 ? NAME_BYTES - 2 : NAME_BYTES);
        assert_ptr_equal(rules_match(engine.keyspace, name), match_plainly(engine.keyspace, name));
        if (choice < 2)
            set_rule(&engine, name, (struct rule_terms){.pin = choice == 0});
        else if (choice < 4)
            rules_remove(engine.keyspace, name);
        else if (choice < 6)
            database_swap(engine.keyspace, 0, 1);
        else if (choice < 30)
            keyspace_upkeep_step(engine.keyspace);
        else
            engine_set(&engine, choice % 2, name, (struct slice){"value", choice % 5}, NO_DEADLINE);
        if (step % 4500 == 0)
            rules_clear(engine.keyspace);
        if (step % 1000 == 0)
            check_all_pins(&engine);
    }
    engine_close(&engine);
}

static bool set_numbered(struct engine *engine, const char *prefix, size_t number) {
    static const char value[200];
    char key[32];
    struct slice name = {key, (size_t)snprintf(key, sizeof key, "%s%zu", prefix, number)};
    return engine_set(engine, 0, name, (struct slice){value, sizeof value}, engine->wall_ms + 100000 + (int64_t)number);
}

/* No upkeep runs here, so the sweep never gets a turn of its own. */
static void a_pin_holds_at_once_and_lets_go_at_once(void **state) {
    (void)state;
    for (int policy = 0; policy < POLICY_COUNT; policy++) {
        if (policy == POLICY_NOEVICTION)
            continue;
        struct engine engine = engine_open(engine_seed(8));
        keyspace_settings(engine.keyspace)->policy = policy;
        keyspace_apply_settings(engine.keyspace);
        for (size_t i = 0; i < CORE_KEYS; i++)
            set_numbered(&engine, "core:", i);
        room_set_limit(engine.keyspace, memory_used(engine.memory) - 128 * KIB);
        set_rule(&engine, SLICE("core:"), (struct rule_terms){.pin = true});
        assert_false(set_numbered(&engine, "cache:", 0));
        assert_int_equal(database_size(engine.keyspace, 0).keys, CORE_KEYS);
        assert_true(rules_remove(engine.keyspace, SLICE("core:")));
        assert_true(set_numbered(&engine, "cache:", 0));
        engine_close(&engine);
    }
}

static void jitter_never_overflows(void **state) {
    (void)state;
    struct engine engine = engine_open(engine_seed(8));
    set_rule(&engine, SLICE(""), (struct rule_terms){.jitter_percent = 100});
    struct entry entry;
    keyspace_find(engine.keyspace, 0, SLICE("k"), FIND_QUIETLY, &entry);
    for (int64_t short_by_ms = 1; short_by_ms < INT64_MAX / 4; short_by_ms *= 2) {
        int64_t deadline_ms = NO_DEADLINE - short_by_ms;
        assert_in_range(rules_jitter(engine.keyspace, &entry, deadline_ms), deadline_ms, NO_DEADLINE - 1);
    }
    engine_close(&engine);
}

static void the_number_of_rules_is_bounded(void **state) {
    (void)state;
    struct engine engine = engine_open(engine_seed(8));
    struct text error = {0};
    for (uint16_t i = 0; i <= (uint16_t)PREFIX_TREE_MAX_COUNT; i++) {
        struct slice prefix = {(const char *)&i, sizeof i};
        assert_int_equal(rules_set(engine.keyspace, prefix, &(struct rule_terms){0}, &error),
                         i < PREFIX_TREE_MAX_COUNT);
        assert_int_equal(rules_match(engine.keyspace, prefix) != NULL, i < PREFIX_TREE_MAX_COUNT);
    }
    text_free(&error);
    engine_close(&engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_and_pins_follow_every_change),
        cmocka_unit_test(a_pin_holds_at_once_and_lets_go_at_once),
        cmocka_unit_test(jitter_never_overflows),
        cmocka_unit_test(the_number_of_rules_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
