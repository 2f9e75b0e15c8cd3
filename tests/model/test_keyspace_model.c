/* String keys against a plain array, through growth and shrinkage, with expiry, scans and snapshots under way. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash_slot.h"
#include "keyspace/database.h"
#include "keyspace/feed.h"
#include "keyspace/slots.h"
#include "keyspace/snapshot.h"
#include "support/engine.h"
#include "types/string/string_value.h"

enum {
    DATABASES = 2,
    KEYS = 12000,
    NAME_SIZE = 32,
    ROUNDS = 400000,
    PHASE_ROUNDS = 50000,
    VALUE_MAX_BYTES = 40000
};

struct record {
    bool exists;
    char letter;
    size_t length;
    int64_t deadline_ms;
};

struct model {
    struct engine engine;
    struct random random;
    struct feed_listener listener;
    struct snapshot_sink sink;
    struct record records[DATABASES][KEYS], at_cut[DATABASES][KEYS];
    bool in_snapshot, by_slot;
    size_t snapshots, scans;
    /* Of a scan of database 0: who has been there all along, and who has come. */
    uint64_t cursor;
    bool steady[KEYS], scanned[KEYS];
    char value[VALUE_MAX_BYTES];
};

static size_t number_of(struct slice key) {
    size_t number = 0;
    for (size_t i = 1; i < key.length && key.data[i] != '{'; i++)
        number = number * 10 + (size_t)(key.data[i] - '0');
    return number;
}

/* By slot, half of the keys share one tag, a quarter share five, and the rest have none. */
static struct slice name_of(const struct model *model, size_t number, char name[NAME_SIZE]) {
    if (!model->by_slot || number % 4 == 3)
        snprintf(name, NAME_SIZE, "k%zu", number);
    else
        snprintf(name, NAME_SIZE, "k%zu{%zu}", number, number % 2 ? number % 5 : 9);
    return slice_of(name);
}

static bool is_visible(const struct model *model, const struct record *record) {
    return record->exists && record->deadline_ms >= model->engine.wall_ms;
}

static void check_object(const struct object *object, const struct record *record) {
    struct slice value = string_value(object);
    assert_true(record->exists);
    assert_int_equal(object_deadline(object), record->deadline_ms);
    assert_int_equal(value.length, record->length);
    assert_int_equal(value.data[0], record->letter);
    assert_int_equal(value.data[value.length - 1], record->letter);
}

static void forget(struct model *model, uint32_t db, size_t number) {
    model->records[db][number].exists = false;
    model->steady[number] &= db != 0;
}

static void note_expiry(struct feed_listener *listener, const struct change *change) {
    struct model *model = CONTAINER_OF(listener, struct model, listener);
    const struct record *record = &model->records[change->db][number_of(change->key)];
    assert_true(record->exists && !is_visible(model, record));
    forget(model, change->db, number_of(change->key));
}

static void note_saved(struct snapshot_sink *sink, uint32_t db, const struct object *object) {
    struct model *model = CONTAINER_OF(sink, struct model, sink);
    struct record *record = &model->at_cut[db][number_of(object_key(object))];
    check_object(object, record);
    record->exists = false;
}

static void advance_snapshot(struct model *model) {
    if (!model->in_snapshot) {
        memcpy(model->at_cut, model->records, sizeof model->records);
        snapshot_begin(model->engine.keyspace, &model->sink);
    }
    model->in_snapshot = snapshot_step(model->engine.keyspace);
    model->snapshots += !model->in_snapshot;
    for (size_t i = 0; !model->in_snapshot && i < (size_t)DATABASES * KEYS; i++)
        assert_false(model->at_cut[i / KEYS][i % KEYS].exists);
}

static void note_scanned(void *context, const struct object *object) {
    struct model *model = context;
    size_t number = number_of(object_key(object));
    assert_true(is_visible(model, &model->records[0][number]));
    assert_false(model->scanned[number]);
    model->scanned[number] = true;
}

static void advance_scan(struct model *model) {
    model->cursor = database_scan(model->engine.keyspace, 0, model->cursor, note_scanned, model);
    model->scans += !model->cursor;
    for (size_t i = 0; !model->cursor && i < KEYS; i++) {
        bool visible = is_visible(model, &model->records[0][i]);
        assert_true(model->scanned[i] || !model->steady[i] || !visible);
        model->steady[i] = visible;
        model->scanned[i] = false;
    }
}

static int64_t random_deadline(struct model *model) {
    static const int64_t spans_ms[] = {20, 3000, 1000000, INT64_C(1) << 50};
    size_t kind = random_below(&model->random, COUNT_OF(spans_ms) + 2);
    if (kind >= COUNT_OF(spans_ms))
        return NO_DEADLINE;
    return model->engine.wall_ms + (int64_t)random_below(&model->random, (uint64_t)spans_ms[kind]);
}

static void change_key(struct model *model, unsigned write_percent) {
    struct keyspace *keyspace = model->engine.keyspace;
    uint32_t db = (uint32_t)random_below(&model->random, DATABASES);
    size_t number = random_below(&model->random, KEYS);
    struct record *record = &model->records[db][number];
    char name[NAME_SIZE];
    struct entry entry;
    bool expected = is_visible(model, record);
    assert_int_equal(keyspace_find(keyspace, db, name_of(model, number, name), FIND_TOUCH, &entry), expected);
    if (entry.object)
        check_object(entry.object, record);
    if (random_below(&model->random, 100) < write_percent) {
        size_t length = 1 + random_below(&model->random, random_below(&model->random, 500) ? 40 : VALUE_MAX_BYTES);
        *record = (struct record){true, (char)('a' + random_below(&model->random, 26)), length, random_deadline(model)};
        memset(model->value, record->letter, length);
        keyspace_store_string(keyspace, &entry, (struct slice){model->value, length}, record->deadline_ms);
    } else if (entry.object && random_below(&model->random, 5)) {
        keyspace_delete(keyspace, &entry);
        forget(model, db, number);
    } else if (entry.object) {
        record->deadline_ms = random_deadline(model);
        keyspace_set_deadline(keyspace, &entry, record->deadline_ms);
    }
}

static void change_database(struct model *model) {
    if (random_below(&model->random, 4)) {
        database_swap(model->engine.keyspace, 0, 1);
        for (size_t i = 0; i < KEYS; i++) {
            struct record first = model->records[0][i];
            model->records[0][i] = model->records[1][i];
            model->records[1][i] = first;
        }
    } else {
        database_flush(model->engine.keyspace, 0);
        memset(model->records[0], 0, sizeof model->records[0]);
    }
    memset(model->steady, 0, sizeof model->steady);
}

/* Once upkeep is done, nothing that is due is held. */
static void check_totals(struct model *model) {
    engine_settle(&model->engine);
    for (uint32_t db = 0; db < DATABASES; db++) {
        uint64_t keys = 0, with_deadline = 0;
        for (const struct record *record = model->records[db]; record < model->records[db] + KEYS; record++) {
            assert_int_equal(record->exists, is_visible(model, record));
            keys += record->exists;
            with_deadline += record->exists && record->deadline_ms != NO_DEADLINE;
        }
        assert_int_equal(database_size(model->engine.keyspace, db).keys, keys);
        assert_int_equal(database_size(model->engine.keyspace, db).keys_with_deadline, with_deadline);
    }
}

static void count_in_slot(void *context, const struct object *object) {
    ((int *)context)[hash_slot_of(object_key(object))]--;
}

static void check_slots(struct model *model) {
    int *sizes = calloc(HASH_SLOT_COUNT, sizeof *sizes);
    char name[NAME_SIZE];
    for (size_t i = 0; i < KEYS; i++)
        sizes[hash_slot_of(name_of(model, i, name))] += model->records[0][i].exists;
    for (unsigned slot = 0; slot < HASH_SLOT_COUNT; slot++) {
        assert_int_equal(keyspace_slot_size(model->engine.keyspace, slot), sizes[slot]);
        uint64_t cursor = 0;
        do
            cursor = keyspace_slot_scan(model->engine.keyspace, slot, cursor, count_in_slot, sizes);
        while (cursor);
        assert_int_equal(sizes[slot], 0);
    }
    free(sizes);
}

static void run_model(bool by_slot) {
    struct model *model = calloc(1, sizeof *model);
    model->random.state = engine_seed(1);
    model->engine = engine_open(model->random.state);
    model->by_slot = by_slot;
    if (by_slot)
        keyspace_index_by_slot(model->engine.keyspace);
    model->listener.notify = note_expiry;
    model->sink.save = note_saved;
    feed_listen(model->engine.keyspace, &model->listener, CHANGE_EXPIRED);
    for (size_t round = 1; round <= ROUNDS; round++) {
        change_key(model, round / PHASE_ROUNDS % 2 ? 3 : 85);
        if (round % 50 == 0)
            engine_advance(&model->engine, (int64_t)random_below(&model->random, 12));
        if (round % 9 == 0)
            keyspace_upkeep_step(model->engine.keyspace);
        if (round % 11 == 0)
            advance_scan(model);
        if (round % 101 == 0)
            advance_snapshot(model);
        if (round % 23000 == 0)
            change_database(model);
        if (round % 10000 == 0)
            check_totals(model);
        if (round % 40000 == 0 && by_slot)
            check_slots(model);
    }
    assert_true(model->snapshots > 5 && model->scans > 5 && memory_usage(model->engine.memory)->moved_blocks > 0);
    engine_close(&model->engine);
    free(model);
}

static void test_matches_the_model(void **state) {
    (void)state;
    run_model(false);
}

static void test_matches_the_model_by_slot(void **state) {
    (void)state;
    run_model(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_matches_the_model),
                                       cmocka_unit_test(test_matches_the_model_by_slot)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
