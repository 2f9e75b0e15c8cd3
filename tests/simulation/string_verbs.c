#include "order.h"

enum {
    SET_PLAINLY,
    SET_WITH_TTL,
    SET_KEEPING_TTL,
    SET_IF_ABSENT
};

static void expect_value(struct order *order) {
    if (order->value)
        expect_bulk(&order->reply, text_slice(&order->value->string));
    else
        expect_null(&order->reply);
}

static void judge_set(struct order *order) {
    int variant = order->verb->variant;
    if (variant == SET_IF_ABSENT && order->value) {
        expect_null(&order->reply);
        return;
    }
    expect_status(&order->reply, "OK");
    struct value *value = NULL;
    if (order->deadline_ms > order->model->now_ms) {
        value = value_new(TYPE_STRING);
        text_append(&value->string, order_word(order, order->items[0].value));
        value->deadline_ms =
            variant == SET_KEEPING_TTL && order->value ? order->value->deadline_ms : order->deadline_ms;
    }
    model_store(order->model, order->key, value);
    order->key_writing = variant == SET_WITH_TTL ? WROTE_TTL : WROTE_VALUE;
}

static void judge_getdel(struct order *order) {
    expect_value(order);
    model_store(order->model, order->key, NULL);
}

static void judge_getex(struct order *order) {
    expect_value(order);
    if (!order->value)
        return;
    order->value->deadline_ms = order->deadline_ms;
    order->key_writing = WROTE_TTL;
}

static void judge_append(struct order *order) {
    struct text *string = &order_open(order)->string;
    text_append(string, order_word(order, order->items[0].value));
    expect_count(&order->reply, string->length);
}

static void judge_setrange(struct order *order) {
    struct text *string = &order_open(order)->string;
    struct slice word = order_word(order, order->items[0].value);
    while (string->length < order->small_count + word.length)
        text_append(string, (struct slice){"", 1});
    memcpy(string->data + order->small_count, word.data, word.length);
    expect_count(&order->reply, string->length);
}

static void judge_incr(struct order *order) {
    int64_t number = 0;
    if (order->value && (!number_parse_integer(text_slice(&order->value->string), &number) || number == INT64_MAX)) {
        expect_error(&order->reply, "ERR");
        return;
    }
    struct text *string = &order_open(order)->string;
    string->length = 0;
    text_printf(string, "%lld", (long long)number + 1);
    expect_integer(&order->reply, number + 1);
}

static const struct verb verbs[] = {
    {"GET %k", 300, expect_value, VERB_READS, 0},
    {"SET %k %v", 200, judge_set, VERB_REPLACES, SET_PLAINLY},
    {"SET %k %v PX %t", 300, judge_set, VERB_REPLACES, SET_WITH_TTL},
    {"SET %k %v PXAT %T", 60, judge_set, VERB_REPLACES, SET_PLAINLY},
    {"SET %k %v KEEPTTL", 60, judge_set, VERB_REPLACES, SET_KEEPING_TTL},
    {"SET %k %v NX", 40, judge_set, VERB_REPLACES, SET_IF_ABSENT},
    {"GETDEL %k", 20, judge_getdel, 0, 0},
    {"GETEX %k PX %t", 40, judge_getex, 0, 0},
    {"APPEND %k %v", 100, judge_append, VERB_COPIES, 0},
    {"SETRANGE %k %n %v", 20, judge_setrange, VERB_COPIES, 0},
    {"INCR %k", 60, judge_incr, 0, 0},
    {0},
};

const struct family string_family = {TYPE_STRING, verbs};
