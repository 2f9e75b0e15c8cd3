#include "failure.h"
#include "order.h"
#include "types/value.h"

static void judge_del(struct order *order) {
    expect_integer(&order->reply, order->value != NULL);
    model_store(order->model, order->key, NULL);
}

static void judge_type(struct order *order) {
    expect_status(&order->reply, order->value ? value_type_name(order->value->type) : "none");
}

static void judge_expire(struct order *order) {
    expect_integer(&order->reply, order->value != NULL);
    if (!order->value)
        return;
    order->value->deadline_ms = order->deadline_ms;
    order->key_writing = (enum writing)order->verb->variant;
    if (order->deadline_ms <= order->model->now_ms)
        model_store(order->model, order->key, NULL);
}

static void judge_persist(struct order *order) {
    bool persists = order->value && order->value->deadline_ms != NO_DEADLINE;
    expect_integer(&order->reply, persists);
    if (persists)
        order_open(order)->deadline_ms = NO_DEADLINE;
}

static void judge_pttl(struct order *order) {
    if (!order->value || order->value->deadline_ms == NO_DEADLINE)
        expect_integer(&order->reply, order->value ? -1 : -2);
    else
        expect_integer(&order->reply, order->value->deadline_ms - order->model->now_ms);
}

static bool is_same_key(const struct order *order) {
    return order->key.db == order->other.db && order->key.name == order->other.name;
}

static void store_other(struct order *order, struct value *value) {
    model_store(order->model, order->other, value);
    order->other_writing = WROTE_VALUE;
}

static void judge_rename(struct order *order) {
    if (!order->value) {
        expect_error(&order->reply, "ERR no such key");
        return;
    }
    expect_status(&order->reply, "OK");
    if (!is_same_key(order))
        store_other(order, model_take(order->model, order->key));
}

/* COPY with REPLACE, and MOVE. */
static void judge_transfer(struct order *order) {
    bool copies = order->verb->flags & VERB_COPIES;
    order->other.db = order->db;
    if (is_same_key(order)) {
        expect_error(&order->reply, "ERR source and destination");
        return;
    }
    bool transfers = order->value && (copies || !model_find(order->model, order->other));
    expect_integer(&order->reply, transfers);
    if (transfers)
        store_other(order, copies ? value_clone(order->value) : model_take(order->model, order->key));
}

static void expect_live_key(struct order *order) {
    struct slice name = take_bulk(&order->reply);
    struct place place = {order->key.db, words_number_of_name(order->model->words, name)};
    REQUIRE(model_find(order->model, place), "The key %.*s is shown, but is due or gone", SHOWN(name));
}

static size_t count_live_keys(const struct order *order) {
    size_t count = 0;
    for (struct place place = {order->key.db, 0}; place.name < NAME_COUNT; place.name++)
        count += model_find(order->model, place) != NULL;
    return count;
}

static void judge_randomkey(struct order *order) {
    if (reply_is_null(&order->reply) && !count_live_keys(order))
        expect_null(&order->reply);
    else
        expect_live_key(order);
}

static void judge_keys(struct order *order) {
    size_t count = count_live_keys(order);
    for (expect_array(&order->reply, count); count > 0; count--)
        expect_live_key(order);
}

static void judge_scan(struct order *order) {
    expect_array(&order->reply, 2);
    take_bulk(&order->reply);
    for (size_t count = take_array(&order->reply); count > 0; count--)
        expect_live_key(order);
}

static const struct verb verbs[] = {
    {"DEL %k", 60, judge_del, 0, 0},
    {"TYPE %k", 100, judge_type, VERB_READS, 0},
    {"PEXPIRE %k %t", 150, judge_expire, 0, WROTE_TTL},
    {"PEXPIREAT %k %T", 50, judge_expire, 0, WROTE_VALUE},
    {"PERSIST %k", 40, judge_persist, 0, 0},
    {"PTTL %k", 100, judge_pttl, VERB_READS, 0},
    {"RENAME %k %o", 10, judge_rename, 0, 0},
    {"COPY %k %o DB %d REPLACE", 10, judge_transfer, VERB_COPIES, 0},
    {"MOVE %k %d", 20, judge_transfer, 0, 0},
    {"RANDOMKEY", 5, judge_randomkey, VERB_READS, 0},
    {"SCAN 0", 5, judge_scan, VERB_READS, 0},
    {"KEYS *", 1, judge_keys, VERB_READS, 0},
    {0},
};

const struct family key_family = {ANY_TYPE, verbs};
