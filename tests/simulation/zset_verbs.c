#include "order.h"

enum {
    BY_RANK,
    BY_SCORE
};

/* Returns whether the member is new. */
static bool put(struct order *order, struct item item) {
    const struct item *old = value_item(order->value, item.member);
    item.deadline_ms = old ? old->deadline_ms : NO_DEADLINE;
    return !(old && old->number == item.number) && !value_put(order_open(order), item, order->model->words);
}

static void judge_zadd(struct order *order) {
    size_t added = 0;
    for (size_t i = 0; i < order->item_count; i++)
        added += put(order, order->items[i]);
    expect_count(&order->reply, added);
}

static void judge_zincrby(struct order *order) {
    struct item item = order->items[0];
    const struct item *old = value_item(order->value, item.member);
    item.number += old ? old->number : 0;
    put(order, item);
    expect_bulk_integer(&order->reply, item.number);
}

static void judge_zrank(struct order *order) {
    const struct item *item = value_item(order->value, order->items[0].member);
    if (!item) {
        expect_null(&order->reply);
        return;
    }
    expect_array(&order->reply, 2);
    expect_integer(&order->reply, item - order->value->items);
    expect_bulk_integer(&order->reply, item->number);
}

static size_t span(const struct order *order, size_t *first) {
    if (order->verb->variant == BY_RANK)
        return order_span(order, first);
    size_t count = value_count(order->value), end;
    for (*first = 0; *first < count && order->value->items[*first].number < order->from;)
        ++*first;
    for (end = *first; end < count && order->value->items[end].number <= order->to;)
        end++;
    return end - *first;
}

static void expect_scored(struct order *order, size_t index) {
    expect_bulk(&order->reply, order_word(order, order->value->items[index].member));
    expect_bulk_integer(&order->reply, order->value->items[index].number);
}

static void judge_zrange(struct order *order) {
    size_t first, count = span(order, &first);
    expect_array(&order->reply, 2 * count);
    for (size_t i = first; i < first + count; i++)
        expect_scored(order, i);
}

static void judge_zcount(struct order *order) {
    size_t first;
    expect_count(&order->reply, span(order, &first));
}

static void judge_zremrange(struct order *order) {
    size_t first, count = span(order, &first);
    expect_count(&order->reply, count);
    if (count)
        value_erase(order_open(order), first, count);
}

static void judge_zrangestore(struct order *order) {
    size_t first, count = span(order, &first);
    struct value *result = value_new(TYPE_ZSET);
    for (size_t i = 0; i < count; i++)
        value_insert(result, i, order->value->items[first + i]);
    order_store_result(order, result);
}

/* ZPOPMIN, and as its variant ZPOPMAX. */
static void judge_zpop(struct order *order) {
    size_t count = MIN(order->small_count, value_count(order->value));
    for (expect_array(&order->reply, 2 * count); count > 0; count--) {
        size_t index = order->verb->variant ? order->value->count - 1 : 0;
        expect_scored(order, index);
        value_erase(order_open(order), index, 1);
    }
}

static const struct verb verbs[] = {
    {"ZADD %k %S", 450, judge_zadd, 0, 0},
    {"ZINCRBY %k %l %m", 80, judge_zincrby, 0, 0},
    {"ZREM %k %M", 100, judge_removal, 0, 0},
    {"ZRANK %k %m WITHSCORE", 100, judge_zrank, VERB_READS, 0},
    {"ZCARD %k", 40, judge_count, VERB_READS, 0},
    {"ZRANGE %k %a %b WITHSCORES", 60, judge_zrange, VERB_READS, BY_RANK},
    {"ZRANGE %k %l %h BYSCORE WITHSCORES", 10, judge_zrange, VERB_READS, BY_SCORE},
    {"ZCOUNT %k %l %h", 30, judge_zcount, VERB_READS, BY_SCORE},
    {"ZREMRANGEBYRANK %k %a %b", 15, judge_zremrange, 0, BY_RANK},
    {"ZREMRANGEBYSCORE %k %l %h", 5, judge_zremrange, 0, BY_SCORE},
    {"ZRANGESTORE %o %k %a %b", 5, judge_zrangestore, VERB_COPIES, BY_RANK},
    {"ZPOPMIN %k %n", 25, judge_zpop, 0, false},
    {"ZPOPMAX %k %n", 25, judge_zpop, 0, true},
    {"ZPEXPIRE %k %t MEMBERS %# %M", 80, judge_element_expire, 0, 0},
    {"ZPEXPIREAT %k %T MEMBERS %# %M", 30, judge_element_expire, 0, 0},
    {"ZPERSIST %k MEMBERS %# %M", 20, judge_element_expire, 0, 0},
    {"ZPTTL %k MEMBERS %# %M", 40, judge_element_ttl, VERB_READS, 0},
    {0},
};

const struct family zset_family = {TYPE_ZSET, verbs};
