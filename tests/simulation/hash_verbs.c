#include "failure.h"
#include "order.h"

static struct item *find_live(const struct order *order, uint16_t member) {
    struct item *item = value_item(order->value, member);
    return item && item->deadline_ms >= order->model->now_ms ? item : NULL;
}

static size_t count_live(const struct order *order) {
    size_t count = 0;
    for (size_t i = 0; i < value_count(order->value); i++)
        count += order->value->items[i].deadline_ms >= order->model->now_ms;
    return count;
}

static void expect_field_value(struct order *order, const struct item *item) {
    if (item)
        expect_bulk(&order->reply, order_word(order, item->value));
    else
        expect_null(&order->reply);
}

static size_t put_fields(struct order *order, bool keeps_ttl) {
    size_t added = 0;
    for (size_t i = 0; i < order->item_count; i++) {
        struct item item = order->items[i];
        const struct item *old = find_live(order, item.member);
        item.deadline_ms = keeps_ttl && old ? old->deadline_ms : order->deadline_ms;
        added += !old;
        value_put(order_open(order), item, NULL);
    }
    return added;
}

static void judge_hset(struct order *order) {
    expect_count(&order->reply, put_fields(order, false));
}

static void judge_hsetex(struct order *order) {
    put_fields(order, order->verb->variant);
    expect_integer(&order->reply, 1);
}

static void judge_hdel(struct order *order) {
    size_t removed = 0;
    for (size_t i = 0; i < order->item_count; i++) {
        if (find_live(order, order->items[i].member))
            removed += value_remove(order_open(order), order->items[i].member);
    }
    expect_count(&order->reply, removed);
}

/* HMGET, and as its variant HGETDEL. */
static void judge_hmget(struct order *order) {
    expect_array(&order->reply, order->item_count);
    for (size_t i = 0; i < order->item_count; i++) {
        const struct item *item = find_live(order, order->items[i].member);
        expect_field_value(order, item);
        if (item && order->verb->variant)
            value_remove(order_open(order), item->member);
    }
}

static int64_t change_deadline(struct order *order, struct item *item) {
    if (!item || (order->deadline_ms == NO_DEADLINE && item->deadline_ms == NO_DEADLINE))
        return item ? -1 : -2;
    item->deadline_ms = order->deadline_ms;
    order_open(order);
    return order->deadline_ms <= order->model->now_ms && value_remove(order->value, item->member) ? 2 : 1;
}

void judge_element_expire(struct order *order) {
    expect_array(&order->reply, order->item_count);
    for (size_t i = 0; i < order->item_count; i++)
        expect_integer(&order->reply, change_deadline(order, find_live(order, order->items[i].member)));
}

void judge_element_ttl(struct order *order) {
    expect_array(&order->reply, order->item_count);
    for (size_t i = 0; i < order->item_count; i++) {
        const struct item *item = find_live(order, order->items[i].member);
        expect_integer(&order->reply, !item                              ? -2
                                      : item->deadline_ms == NO_DEADLINE ? -1
                                                                         : item->deadline_ms - order->model->now_ms);
    }
}

static void judge_hlen(struct order *order) {
    expect_count(&order->reply, count_live(order));
}

static void expect_live_pairs(struct order *order, size_t count) {
    for (; count > 0; count--) {
        const struct item *item = find_live(order, order_take_word(order));
        REQUIRE(item, "A field is shown, but is due or gone");
        expect_field_value(order, item);
    }
}

/* HGETALL, and as its variant HRANDFIELD. */
static void judge_pairs(struct order *order) {
    size_t count = count_live(order);
    if (order->verb->variant)
        count = MIN(count, order->small_count);
    expect_array(&order->reply, 2 * count);
    expect_live_pairs(order, count);
}

static void judge_hscan(struct order *order) {
    expect_array(&order->reply, 2);
    take_bulk(&order->reply);
    expect_live_pairs(order, take_array(&order->reply) / 2);
}

static const struct verb verbs[] = {
    {"HSET %k %P", 400, judge_hset, 0, 0},
    {"HSETEX %k PX %t FIELDS %# %P", 150, judge_hsetex, 0, false},
    {"HSETEX %k KEEPTTL FIELDS %# %P", 40, judge_hsetex, 0, true},
    {"HDEL %k %M", 100, judge_hdel, 0, 0},
    {"HMGET %k %M", 150, judge_hmget, VERB_READS, false},
    {"HGETDEL %k FIELDS %# %M", 30, judge_hmget, 0, true},
    {"HPEXPIRE %k %t FIELDS %# %M", 100, judge_element_expire, 0, 0},
    {"HPEXPIREAT %k %T FIELDS %# %M", 40, judge_element_expire, 0, 0},
    {"HPERSIST %k FIELDS %# %M", 40, judge_element_expire, 0, 0},
    {"HPTTL %k FIELDS %# %M", 50, judge_element_ttl, VERB_READS, 0},
    {"HLEN %k", 40, judge_hlen, VERB_READS, 0},
    {"HGETALL %k", 2, judge_pairs, VERB_READS, false},
    {"HRANDFIELD %k %n WITHVALUES", 10, judge_pairs, VERB_READS, true},
    {"HSCAN %k 0", 4, judge_hscan, VERB_READS, 0},
    {0},
};

const struct family hash_family = {TYPE_HASH, verbs};
