/* A stream and one group against plain arrays, with frozen views and the freeing of garbage between the operations. */
#include <stdio.h>

#include "support/engine.h"
#include "types/stream/garbage.h"
#include "types/stream/groups.h"
#include "types/stream/stream.h"
#include "types/value.h"

enum {
    ENTRIES_MAX = 60000,
    CONSUMERS = 3,
    RELEASED = CONSUMERS + 1,
    TEXT_BYTES = 300
};

/* An entry is a number, from which its ID and its fields follow. */
struct stream_model {
    bool exists[ENTRIES_MAX];
    uint8_t owner[ENTRIES_MAX]; /* 0 when not pending, a consumer from 1, or RELEASED */
    uint32_t end;
};

struct stream_trial {
    struct engine engine;
    struct random random;
    struct stream_node_limits limits;
    struct object *object, *frozen;
    struct pages *stream;
    struct stream_model model, frozen_model;
};

static uint32_t below(struct stream_trial *trial, uint64_t limit) {
    return (uint32_t)random_below(&trial->random, limit);
}

static struct stream_id id_of(uint32_t number) {
    return (struct stream_id){1 + number / 3 * UINT64_C(1000003), number % 3 * (UINT64_MAX / 2)};
}

static size_t fields_of(uint32_t number, char text[TEXT_BYTES], struct slice pairs[4]) {
    uint64_t shifted = (uint64_t)number << number % 64;
    int length = number % 5 ? snprintf(text, TEXT_BYTES, "%lld", (long long)shifted)
                            : snprintf(text, TEXT_BYTES, "%0*u", (int)(number % 200), number);
    pairs[0] = number % 11 ? SLICE("name") : SLICE("-12");
    pairs[1] = pairs[2] = (struct slice){text, (size_t)length};
    pairs[3] = SLICE("");
    return number % 7 ? 1 : 2;
}

static void check_entry(struct stream_entry *entry, uint32_t number) {
    char text[TEXT_BYTES];
    struct slice pairs[4];
    assert_true(stream_id_equal(entry->id, id_of(number)));
    assert_int_equal(entry->field_count, fields_of(number, text, pairs));
    for (size_t i = 0; i < entry->field_count; i++) {
        struct stream_text name, value;
        stream_entry_next_field(entry, &name, &value);
        assert_true(slice_equal(name.bytes, pairs[2 * i]) && slice_equal(value.bytes, pairs[2 * i + 1]));
    }
}

static void check_range(const struct pages *stream, const struct stream_model *model, uint32_t low, uint32_t high,
                        bool is_reversed) {
    struct stream_reader reader;
    struct stream_entry entry;
    uint64_t count = 0;
    uint32_t last = 0;
    stream_reader_open(&reader, stream, id_of(low), id_of(high), is_reversed);
    for (uint32_t i = low; i <= high; i++) {
        uint32_t number = is_reversed ? high - (i - low) : i;
        if (!model->exists[number])
            continue;
        assert_true(stream_reader_next(&reader, &entry));
        check_entry(&entry, number);
        last = MAX(last, number);
        count++;
    }
    assert_false(stream_reader_next(&reader, &entry));
    assert_int_equal(stream_count(stream, id_of(low), id_of(high), UINT64_MAX), count);
    assert_int_equal(stream_count(stream, id_of(low), id_of(high), count / 2), count / 2);
    assert_true(!count || stream_id_equal(stream_id_at(stream, id_of(low), count - 1), id_of(last)));
}

static struct slice consumer_name(unsigned owner) {
    return (struct slice){"abc", owner};
}

static void check_all(const struct pages *stream, const struct stream_model *model) {
    check_range(stream, model, 0, model->end, false);
    const struct stream_group *group = stream_group_find(stream, SLICE("g"));
    uint64_t counts[RELEASED + 1] = {0};
    struct stream_spot spot, other;
    const struct stream_pending *pending = stream_tree_first(stream, &group->pending, &spot);
    for (uint32_t number = 0; number < model->end; number++) {
        unsigned owner = model->owner[number];
        counts[owner]++;
        if (!owner)
            continue;
        assert_true(pending && stream_id_equal(pending->id, id_of(number)) && pending->deliveries == number);
        assert_non_null(
            stream_tree_find(stream, &group->by_age, &(struct stream_aged){pending->age, pending->id}, &other));
        const struct stream_consumer *consumer =
            owner == RELEASED ? NULL : stream_consumer_find(stream, group, consumer_name(owner));
        assert_int_equal(pending->consumer, consumer ? consumer->named.page : NO_PAGE);
        assert_true(!consumer || stream_tree_find(stream, &consumer->pending, &pending->id, &other));
        pending = stream_tree_next(stream, &group->pending, &spot);
    }
    assert_null(pending);
    assert_int_equal(group->by_age.count, model->end - counts[0]);
    assert_int_equal(group->released_count, counts[RELEASED]);
    assert_int_equal(stream_extras(stream)->released_count, counts[RELEASED]);
    for (unsigned owner = 1; owner <= CONSUMERS; owner++)
        assert_int_equal(stream_consumer_find(stream, group, consumer_name(owner))->pending.count, counts[owner]);
}

static void create_group(struct stream_trial *trial) {
    struct stream_group *group = stream_group_create(trial->stream, SLICE("g"), STREAM_ID_MIN, 0);
    for (unsigned owner = 1; owner <= CONSUMERS; owner++)
        stream_consumer_create(trial->stream, group, consumer_name(owner), 0);
    memset(trial->model.owner, 0, sizeof trial->model.owner);
}

static struct stream_consumer *consumer_of(struct pages *stream, const struct stream_group *group, unsigned owner) {
    return pages_write(stream, stream_names_find(stream, &group->consumers, consumer_name(owner)));
}

static void append(struct stream_trial *trial, uint32_t count) {
    for (struct stream_model *model = &trial->model; count-- && model->end < ENTRIES_MAX - 1; model->end++) {
        char text[TEXT_BYTES];
        struct slice pairs[4];
        stream_append(trial->stream, id_of(model->end), pairs, fields_of(model->end, text, pairs), trial->limits);
        model->exists[model->end] = true;
    }
}

static void trim(struct stream_trial *trial, uint64_t count) {
    stream_remove_first(trial->stream, count);
    for (bool *exists = trial->model.exists; count; exists++) {
        count -= *exists;
        *exists = false;
    }
}

static void set_owners(struct stream_trial *trial, uint32_t low, uint32_t high, unsigned owner) {
    struct pages *stream = trial->stream;
    struct stream_group *group = stream_group_find_to_write(stream, SLICE("g"));
    for (uint32_t number = low, step = 1 + below(trial, 3); number < high; number += step) {
        if (!owner)
            assert_int_equal(stream_pending_remove(stream, group, id_of(number)), trial->model.owner[number] != 0);
        else if (owner == RELEASED)
            stream_pending_release(stream, group, id_of(number), number);
        else
            stream_pending_assign(stream, group, consumer_of(stream, group, owner), id_of(number), below(trial, 999),
                                  number);
        trial->model.owner[number] = (uint8_t)owner;
    }
}

static void renew(struct stream_trial *trial, unsigned owner) {
    struct stream_group *group = stream_group_find_to_write(trial->stream, SLICE("g"));
    if (!owner) {
        stream_group_destroy(trial->stream, group);
        create_group(trial);
        return;
    }
    stream_consumer_destroy(trial->stream, group, consumer_of(trial->stream, group, owner));
    stream_consumer_create(trial->stream, group, consumer_name(owner), 0);
    for (uint32_t number = 0; number < trial->model.end; number++)
        trial->model.owner[number] *= trial->model.owner[number] != owner;
}

static void refreeze(struct stream_trial *trial) {
    if (trial->frozen) {
        check_all(stream_of(trial->frozen), &trial->frozen_model);
        keyspace_discard(trial->engine.keyspace, trial->frozen);
    }
    trial->frozen = value_freeze(trial->engine.memory, trial->object);
    trial->frozen_model = trial->model;
    engine_settle(&trial->engine);
}

static void step(struct stream_trial *trial) {
    struct stream_model *model = &trial->model;
    uint32_t low = below(trial, model->end + 1), high = low + below(trial, 300), kind = below(trial, 1000);
    high = MIN(high, model->end);
    if (kind < 250) {
        append(trial, below(trial, 140));
    } else if (kind < 350) {
        for (uint32_t number = low, stride = 1 + below(trial, 9); number < high; number += stride) {
            assert_int_equal(stream_delete(trial->stream, id_of(number)), model->exists[number]);
            model->exists[number] = false;
        }
    } else if (kind < 400) {
        trim(trial, below(trial, kind < 353 ? trial->stream->count + 1 : MIN(trial->stream->count + 1, 30)));
    } else if (kind < 700) {
        set_owners(trial, low, high, kind < 500 ? 0 : 1 + below(trial, RELEASED));
    } else if (kind < 704) {
        renew(trial, kind - 700);
    } else if (kind < 712) {
        refreeze(trial);
    } else if (kind < 750) {
        stream_garbage_collect(trial->stream, 20);
    } else {
        check_range(trial->stream, model, low, high, kind % 2);
    }
}

static void test_limits(void **state) {
    struct stream_trial *trial = test_calloc(1, sizeof *trial);
    trial->engine = engine_open(engine_seed(1));
    trial->random.state = engine_seed(1);
    trial->limits = *(const struct stream_node_limits *)*state;
    trial->object = object_create(trial->engine.memory, TYPE_STREAM, SLICE("s"), 0, NO_DEADLINE);
    trial->stream = stream_open(trial->engine.memory, &trial->object);
    create_group(trial);
    for (int i = 0; i < 3000; i++)
        step(trial);
    check_all(trial->stream, &trial->model);
    trim(trial, trial->stream->count);
    renew(trial, 0);
    assert_false(stream_garbage_collect(trial->stream, SIZE_MAX));
    assert_in_range(trial->stream->bytes, 1, 2000);
    keyspace_discard(trial->engine.keyspace, trial->frozen);
    keyspace_discard(trial->engine.keyspace, trial->object);
    engine_close(&trial->engine);
    test_free(trial);
}

int main(void) {
    struct stream_node_limits usual = {100, 4096}, tiny = {2, 4096}, unlimited = {SIZE_MAX, SIZE_MAX};
    const struct CMUnitTest tests[] = {
        {"usual", test_limits, .initial_state = &usual},
        {"tiny", test_limits, .initial_state = &tiny},
        {"unlimited", test_limits, .initial_state = &unlimited},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
