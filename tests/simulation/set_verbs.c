#include "failure.h"
#include "order.h"

enum {
    UNION,
    INTERSECTION,
    DIFFERENCE
};

static void judge_sadd(struct order *order) {
    size_t added = 0;
    for (size_t i = 0; i < order->item_count; i++) {
        if (!value_item(order->value, order->items[i].member))
            added += !value_put(order_open(order), order->items[i], NULL);
    }
    expect_count(&order->reply, added);
}

static void judge_smismember(struct order *order) {
    expect_array(&order->reply, order->item_count);
    for (size_t i = 0; i < order->item_count; i++)
        expect_integer(&order->reply, value_item(order->value, order->items[i].member) != NULL);
}

/* SRANDMEMBER, and as its variant SPOP. */
static void judge_sample(struct order *order) {
    size_t count = MIN(order->small_count, value_count(order->value));
    for (expect_array(&order->reply, count); count > 0; count--) {
        uint16_t member = order_take_word(order);
        REQUIRE(value_item(order->value, member), "Member %u is shown, but is gone", member);
        if (order->verb->variant)
            value_remove(order_open(order), member);
    }
}

static void judge_smove(struct order *order) {
    const struct value *target = model_find(order->model, order->other);
    if (order->value && target && target->type != TYPE_SET) {
        expect_error(&order->reply, "WRONGTYPE");
        return;
    }
    const struct item *found = value_item(order->value, order->items[0].member);
    expect_integer(&order->reply, found != NULL);
    if (!found || target == order->value)
        return;
    struct item item = *found;
    value_remove(order_open(order), item.member);
    if (!value_item(target, item.member))
        value_put(order_open_other(order), item, NULL);
}

static void judge_algebra(struct order *order) {
    const struct value *first = model_find(order->model, order->other), *second = order->value;
    int operation = order->verb->variant;
    struct value *result = value_new(TYPE_SET);
    for (size_t i = 0; i < value_count(first); i++) {
        if (operation == UNION || (value_item(second, first->items[i].member) != NULL) == (operation == INTERSECTION))
            value_insert(result, result->count, first->items[i]);
    }
    for (size_t i = 0; operation == UNION && i < value_count(second); i++) {
        if (!value_item(result, second->items[i].member))
            value_put(result, second->items[i], NULL);
    }
    order_store_result(order, result);
}

static const struct verb verbs[] = {
    {"SADD %k %M", 500, judge_sadd, 0, 0},
    {"SREM %k %M", 120, judge_removal, 0, 0},
    {"SMISMEMBER %k %M", 150, judge_smismember, VERB_READS, 0},
    {"SCARD %k", 40, judge_count, VERB_READS, 0},
    {"SRANDMEMBER %k %n", 20, judge_sample, VERB_READS, false},
    {"SPOP %k %n", 50, judge_sample, 0, true},
    {"SMOVE %k %o %m", 40, judge_smove, 0, 0},
    {"SUNIONSTORE %o %o %k", 1, judge_algebra, VERB_CHECKS_OTHER | VERB_COPIES, UNION},
    {"SINTERSTORE %o %o %k", 1, judge_algebra, VERB_CHECKS_OTHER | VERB_COPIES, INTERSECTION},
    {"SDIFFSTORE %o %o %k", 1, judge_algebra, VERB_CHECKS_OTHER | VERB_COPIES, DIFFERENCE},
    {"SPEXPIRE %k %t MEMBERS %# %M", 80, judge_element_expire, 0, 0},
    {"SPEXPIREAT %k %T MEMBERS %# %M", 30, judge_element_expire, 0, 0},
    {"SPERSIST %k MEMBERS %# %M", 20, judge_element_expire, 0, 0},
    {"SPTTL %k MEMBERS %# %M", 40, judge_element_ttl, VERB_READS, 0},
    {0},
};

const struct family set_family = {TYPE_SET, verbs};
