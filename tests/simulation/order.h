/* One random command, and the verbs from which they are made: each a pattern, with the model's side of the command. */
#pragma once

#include "base/number.h"
#include "model.h"
#include "reply.h"

enum {
    ORDER_MAX_ITEMS = 160,
    ORDER_MAX_WORDS = 2 * ORDER_MAX_ITEMS + 8,
    ANY_TYPE = TYPE_COUNT
};

struct order;

enum verb_flag {
    VERB_READS = 1 << 0,        /* changes nothing, so that a replica can be asked too */
    VERB_REPLACES = 1 << 1,     /* the key may have any type */
    VERB_CHECKS_OTHER = 1 << 2, /* the other key must have the type too */
    VERB_COPIES = 1 << 3,       /* may need as much memory as its keys take */
};

/*
 * In a pattern:
 *   %k key        %o other key     %d database      %v a value     %n a small count
 *   %m a member   %M members       %P with values   %S with scores %# how many of those follow
 *   %t a TTL      %T a Unix time   %a %b two ranks  %l %h two scores
 *   %i a new ID   %e an old ID
 */
struct verb {
    const char *pattern;
    unsigned weight;
    /* Checks the reply and changes the model. Not called for a wrong type or a refusal. */
    void (*judge)(struct order *order);
    unsigned flags;
    int variant; /* the judge's own */
};

struct family {
    int type;
    const struct verb *verbs; /* up to one without a pattern */
};

extern const struct family string_family, key_family, hash_family, set_family, list_family, zset_family, stream_family;

/* What the model did to a key, for the rules to be applied to. */
enum writing {
    WROTE_NOTHING,
    WROTE_VALUE,
    WROTE_TTL /* a relative one */
};

struct order {
    const struct verb *verb;
    int type;
    struct place key, other;
    uint16_t db;
    struct item items[ORDER_MAX_ITEMS];
    size_t item_count, small_count;
    int64_t deadline_ms; /* of %t or %T, on the model's clock */
    int64_t from, to;    /* ranks, scores or an ID */
    struct slice argv[ORDER_MAX_WORDS];
    size_t argc;
    char digits[ORDER_MAX_ITEMS + 8][NUMBER_INTEGER_SIZE];
    size_t digits_used;

    /* For the judge. */
    struct model *model;
    struct reply reply;
    struct value *value; /* the key's, if it is live */
    enum writing key_writing, other_writing;
    int64_t skew_ms; /* the model's time less Unix time */
};

struct repertoire;

/* A random mix: some verbs are left out and others favoured, and keys and TTLs are drawn from ranges of its own. */
struct repertoire *repertoire_create(struct random *random);
void repertoire_destroy(struct repertoire *repertoire);
/* Set `model` and `skew_ms` first. */
void order_draw(struct order *order, const struct repertoire *repertoire, struct random *random, uint16_t db);
/* Checks `reply` and changes the model. */
void order_judge(struct order *order);

/* For judges. */

static inline struct slice order_word(const struct order *order, uint16_t number) {
    return order->model->words->words[number];
}

/* The key's value, or the other's, to be changed. One that is left empty is removed afterwards. */
struct value *order_open(struct order *order);
struct value *order_open_other(struct order *order);
/* Replaces the other key, as the STORE commands do, and expects their reply. */
void order_store_result(struct order *order, struct value *result);
/* Turns the ranks into the first index and a count, as LRANGE does. */
size_t order_span(const struct order *order, size_t *first);
/* Takes a string off the reply, and returns the number of that word. */
uint16_t order_take_word(struct order *order);
/* The judge of LLEN, SCARD, ZCARD and XLEN. */
void judge_count(struct order *order);
/* The judges of HPEXPIRE, HPEXPIREAT and HPERSIST, and of HPTTL; and of the same for members. */
void judge_element_expire(struct order *order);
void judge_element_ttl(struct order *order);
/* The judge of SREM and ZREM. */
void judge_removal(struct order *order);
