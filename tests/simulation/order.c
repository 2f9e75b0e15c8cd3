#include "order.h"

#include "failure.h"

static bool has_wrong_type(const struct order *order, struct place place) {
    const struct value *value = model_find(order->model, place);
    return value && (int)value->type != order->type;
}

static void drop_if_empty(struct model *model, struct place place) {
    const struct value *value = model_stored(model, place);
    if (value && value->type != TYPE_STRING && value->type != TYPE_STREAM && !value->count)
        model_store(model, place, NULL);
}

/* A replica keeps due members and hides them. A primary has removed them, and said so, before it writes. */
static struct value *without_due_members(const struct order *order) {
    const struct value *value = order->value;
    size_t live = 0;
    if (!value || (int)value->type != order->type || (value->type != TYPE_SET && value->type != TYPE_ZSET))
        return NULL;
    while (live < value->count && value->items[live].deadline_ms >= order->model->now_ms)
        live++;
    if (live == value->count)
        return NULL;
    REQUIRE(order->verb->flags & VERB_READS, "A write met a due member");
    struct value *view = value_clone(value);
    value_remove_due(view, order->model->now_ms);
    return view;
}

void order_judge(struct order *order) {
    unsigned flags = order->verb->flags;
    order->value = model_find(order->model, order->key);
    struct value *view = without_due_members(order);
    order->value = view ? view : order->value;
    if ((order->type != ANY_TYPE && !(flags & VERB_REPLACES) && has_wrong_type(order, order->key)) ||
        (flags & VERB_CHECKS_OTHER && has_wrong_type(order, order->other)))
        expect_error(&order->reply, "WRONGTYPE");
    else
        order->verb->judge(order);
    expect_end(&order->reply);
    value_free(view);
    drop_if_empty(order->model, order->key);
    drop_if_empty(order->model, order->other);
}

struct value *order_open(struct order *order) {
    order->key_writing = WROTE_VALUE;
    return order->value ? order->value
                        : (order->value = model_open(order->model, order->key, (enum object_type)order->type));
}

struct value *order_open_other(struct order *order) {
    order->other_writing = WROTE_VALUE;
    return model_open(order->model, order->other, (enum object_type)order->type);
}

void order_store_result(struct order *order, struct value *result) {
    expect_count(&order->reply, result->count);
    for (size_t i = 0; i < result->count; i++)
        result->items[i].deadline_ms = NO_DEADLINE;
    order->other_writing = WROTE_VALUE;
    model_store(order->model, order->other, result);
}

size_t order_span(const struct order *order, size_t *first) {
    int64_t count = (int64_t)value_count(order->value);
    int64_t from = MAX(order->from + (order->from < 0 ? count : 0), 0);
    int64_t to = MIN(order->to + (order->to < 0 ? count : 0), count - 1);
    *first = from <= to ? (size_t)from : 0;
    return from <= to ? (size_t)(to - from + 1) : 0;
}

uint16_t order_take_word(struct order *order) {
    return words_number_of_word(order->model->words, take_bulk(&order->reply));
}

void judge_count(struct order *order) {
    expect_count(&order->reply, value_count(order->value));
}

void judge_removal(struct order *order) {
    size_t removed = 0;
    for (size_t i = 0; i < order->item_count; i++)
        removed += value_remove(order->value, order->items[i].member);
    if (removed)
        order->key_writing = WROTE_VALUE;
    expect_count(&order->reply, removed);
}
