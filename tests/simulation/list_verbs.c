#include "order.h"

enum {
    HEAD,
    TAIL
};

static void judge_push(struct order *order) {
    struct value *list = order_open(order);
    for (size_t i = 0; i < order->item_count; i++)
        value_insert(list, order->verb->variant == HEAD ? 0 : list->count, order->items[i]);
    expect_count(&order->reply, list->count);
}

static struct item pop(struct order *order, int end) {
    struct value *list = order_open(order);
    size_t index = end == HEAD ? 0 : list->count - 1;
    struct item item = list->items[index];
    value_erase(list, index, 1);
    expect_bulk(&order->reply, order_word(order, item.member));
    return item;
}

static void judge_pop(struct order *order) {
    size_t count = MIN(order->small_count, value_count(order->value));
    if (count)
        expect_array(&order->reply, count);
    else
        expect_null(&order->reply);
    for (; count > 0; count--)
        pop(order, order->verb->variant);
}

static void judge_lmove(struct order *order) {
    const struct value *target = model_find(order->model, order->other);
    if (!order->value) {
        expect_null(&order->reply);
    } else if (target && target->type != TYPE_LIST) {
        expect_error(&order->reply, "WRONGTYPE");
    } else {
        struct item item = pop(order, TAIL);
        value_insert(order_open_other(order), 0, item);
    }
}

static void judge_lrange(struct order *order) {
    size_t first, count = order_span(order, &first);
    expect_array(&order->reply, count);
    for (size_t i = first; i < first + count; i++)
        expect_bulk(&order->reply, order_word(order, order->value->items[i].member));
}

static void judge_ltrim(struct order *order) {
    size_t first, count = order_span(order, &first);
    expect_status(&order->reply, "OK");
    if (!order->value)
        return;
    order_open(order)->count = first + count;
    value_erase(order->value, 0, first);
}

static void judge_ltrim_head(struct order *order) {
    order->from = (int64_t)order->small_count;
    order->to = -1;
    judge_ltrim(order);
}

static void judge_lset(struct order *order) {
    int64_t count = (int64_t)value_count(order->value), index = order->from + (order->from < 0 ? count : 0);
    if (index < 0 || index >= count) {
        expect_error(&order->reply, "ERR");
        return;
    }
    expect_status(&order->reply, "OK");
    order_open(order)->items[index] = order->items[0];
}

/* The count, if there is none. */
static size_t find_from(const struct order *order, size_t index) {
    while (index < value_count(order->value) && order->value->items[index].member != order->items[0].member)
        index++;
    return index;
}

static void judge_linsert(struct order *order) {
    size_t index = find_from(order, 0);
    if (index == value_count(order->value)) {
        expect_integer(&order->reply, order->value ? -1 : 0);
        return;
    }
    value_insert(order_open(order), index + 1,
                 (struct item){.member = order->items[0].value, .deadline_ms = NO_DEADLINE});
    judge_count(order);
}

static void judge_lrem(struct order *order) {
    size_t removed = 0;
    for (size_t index = 0;
         removed < order->small_count && (index = find_from(order, index)) < value_count(order->value); removed++)
        value_erase(order_open(order), index, 1);
    expect_count(&order->reply, removed);
}

static const struct verb verbs[] = {
    {"LPUSH %k %M", 150, judge_push, 0, HEAD},
    {"RPUSH %k %M", 200, judge_push, 0, TAIL},
    {"LPOP %k %n", 80, judge_pop, 0, HEAD},
    {"RPOP %k %n", 80, judge_pop, 0, TAIL},
    {"LMOVE %k %o RIGHT LEFT", 50, judge_lmove, VERB_COPIES, 0},
    {"LRANGE %k %a %b", 100, judge_lrange, VERB_READS, 0},
    {"LLEN %k", 40, judge_count, VERB_READS, 0},
    {"LTRIM %k %a %b", 1, judge_ltrim, 0, 0},
    {"LTRIM %k %n -1", 20, judge_ltrim_head, 0, 0},
    {"LSET %k %a %m", 60, judge_lset, 0, 0},
    {"LINSERT %k AFTER %m %v", 30, judge_linsert, 0, 0},
    {"LREM %k %n %m", 20, judge_lrem, 0, 0},
    {0},
};

const struct family list_family = {TYPE_LIST, verbs};
