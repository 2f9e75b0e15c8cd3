/* An ID is a whole number of milliseconds. A stream has one group at most, `g`, with the consumers `c` and `d`. */
#include "failure.h"
#include "order.h"
#include "types/stream/id.h"

enum {
    READER,
    CLAIMER
};

/* The index of the first item whose ID is not below this one. */
static size_t index_from(const struct value *value, int64_t id) {
    size_t low = 0, high = value_count(value);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (value->items[middle].number < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct item *find(const struct value *value, int64_t id) {
    size_t index = index_from(value, id);
    return index < value_count(value) && value->items[index].number == id ? &value->items[index] : NULL;
}

static bool erase(struct value *value, int64_t id) {
    const struct item *item = find(value, id);
    if (item)
        value_erase(value, (size_t)(item - value->items), 1);
    return item;
}

static struct value *pending_of(const struct order *order) {
    return order->value ? order->value->pending : NULL;
}

static bool expect_group(struct order *order) {
    if (!pending_of(order))
        expect_error(&order->reply, "NOGROUP");
    return pending_of(order);
}

static void expect_id(struct order *order, int64_t id) {
    char text[STREAM_ID_TEXT_SIZE];
    expect_bulk(&order->reply, stream_id_format(text, (struct stream_id){(uint64_t)id, 0}));
}

static void expect_entry(struct order *order, const struct item *entry) {
    expect_array(&order->reply, 2);
    expect_id(order, entry->number);
    expect_array(&order->reply, 2);
    expect_bulk(&order->reply, order_word(order, entry->member));
    expect_bulk(&order->reply, order_word(order, entry->value));
}

/* XADD, and as its variant with MAXLEN. */
static void judge_xadd(struct order *order) {
    if (order->value && order->from <= order->value->last_id) {
        expect_error(&order->reply, "ERR The ID specified in XADD is equal or smaller");
        return;
    }
    struct value *stream = order_open(order);
    struct item entry = order->items[0];
    stream->last_id = entry.number = order->from;
    value_insert(stream, stream->count, entry);
    if (order->verb->variant && stream->count > order->small_count)
        value_erase(stream, 0, stream->count - order->small_count);
    expect_id(order, entry.number);
}

static void judge_xdel(struct order *order) {
    expect_integer(&order->reply, find(order->value, order->from) && erase(order_open(order), order->from));
}

static void judge_xtrim(struct order *order) {
    size_t count = index_from(order->value, order->from);
    expect_count(&order->reply, count);
    if (count)
        value_erase(order_open(order), 0, count);
}

/* XRANGE, and as its variant XREVRANGE. */
static void judge_xrange(struct order *order) {
    bool is_reversed = order->verb->variant;
    size_t start = index_from(order->value, order->from + is_reversed);
    size_t count = MIN(order->small_count, is_reversed ? start : value_count(order->value) - start);
    expect_array(&order->reply, count);
    for (size_t i = 0; i < count; i++)
        expect_entry(order, &order->value->items[is_reversed ? start - 1 - i : start + i]);
}

static void judge_create_group(struct order *order) {
    if (pending_of(order)) {
        expect_error(&order->reply, "BUSYGROUP");
        return;
    }
    struct value *stream = order_open(order);
    stream->pending = value_new(TYPE_STREAM);
    stream->delivered_id = 0;
    expect_status(&order->reply, "OK");
}

static void judge_destroy_group(struct order *order) {
    if (!order->value) {
        expect_error(&order->reply, "ERR The XGROUP subcommand requires the key to exist");
        return;
    }
    expect_integer(&order->reply, pending_of(order) != NULL);
    value_free(order->value->pending);
    order->value->pending = NULL;
}

static void judge_xreadgroup(struct order *order) {
    if (!expect_group(order))
        return;
    struct value *stream = order->value;
    size_t start = index_from(stream, stream->delivered_id + 1), count = MIN(order->small_count, stream->count - start);
    if (!count) {
        expect_null(&order->reply);
        return;
    }
    expect_array(&order->reply, 1);
    expect_array(&order->reply, 2);
    expect_bulk(&order->reply, order->model->words->names[order->key.name]);
    expect_array(&order->reply, count);
    for (const struct item *entry = stream->items + start; count--; entry++) {
        expect_entry(order, entry);
        stream->delivered_id = entry->number;
        value_insert(stream->pending, stream->pending->count, (struct item){.member = READER, .number = entry->number});
    }
}

static void judge_xack(struct order *order) {
    expect_integer(&order->reply, erase(pending_of(order), order->from));
}

static void judge_xclaim(struct order *order) {
    if (!expect_group(order))
        return;
    if (!find(order->value, order->from))
        erase(pending_of(order), order->from);
    struct item *claimed = find(pending_of(order), order->from);
    expect_array(&order->reply, claimed != NULL);
    if (!claimed)
        return;
    claimed->member = CLAIMER;
    expect_id(order, order->from);
}

static void judge_xpending(struct order *order) {
    if (!expect_group(order))
        return;
    const struct value *pending = pending_of(order);
    size_t start = index_from(pending, order->from), count = MIN(order->small_count, pending->count - start);
    expect_array(&order->reply, count);
    for (size_t i = start; i < start + count; i++) {
        expect_array(&order->reply, 4);
        expect_id(order, pending->items[i].number);
        expect_bulk(&order->reply, pending->items[i].member == READER ? SLICE("c") : SLICE("d"));
        REQUIRE(take_integer(&order->reply) >= 0, "An entry has been idle for less than no time");
        expect_integer(&order->reply, 1);
    }
}

static const struct verb verbs[] = {
    {"XADD %k %i %m %v", 600, judge_xadd, 0, false},
    {"XADD %k MAXLEN %n %i %m %v", 2, judge_xadd, 0, true},
    {"XDEL %k %e", 60, judge_xdel, 0, 0},
    {"XTRIM %k MINID %e", 5, judge_xtrim, 0, 0},
    {"XLEN %k", 30, judge_count, VERB_READS, 0},
    {"XRANGE %k %e + COUNT %n", 50, judge_xrange, VERB_READS, false},
    {"XREVRANGE %k %e - COUNT %n", 30, judge_xrange, VERB_READS, true},
    {"XGROUP CREATE %k g 0 MKSTREAM", 40, judge_create_group, 0, 0},
    {"XGROUP DESTROY %k g", 2, judge_destroy_group, 0, 0},
    {"XREADGROUP GROUP g c COUNT %n STREAMS %k >", 120, judge_xreadgroup, 0, 0},
    {"XACK %k g %e", 100, judge_xack, 0, 0},
    {"XCLAIM %k g d 0 %e JUSTID", 30, judge_xclaim, 0, 0},
    {"XPENDING %k g %e + %n", 30, judge_xpending, VERB_READS, 0},
    {0},
};

const struct family stream_family = {TYPE_STREAM, verbs};
