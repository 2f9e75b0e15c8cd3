/*
 * What the server should hold, in plain arrays. Like the server it keeps due keys and fields, hidden, until it is told
 * of their removal: so the two can be counted against each other after every step.
 */
#pragma once

#include "base/text.h"
#include "keyspace/rules/rules.h"
#include "words.h"

enum {
    MODEL_DATABASES = 3,
    MODEL_RULES = 3
};

struct item {
    uint16_t member, value; /* numbers of words */
    int64_t number;         /* a score, or an entry's ID */
    int64_t deadline_ms;
};

struct value {
    enum object_type type;
    int64_t deadline_ms;
    struct text string;
    /* A list's and a stream's in their order, a sorted set's by score, and the others by member. */
    struct item *items;
    size_t count, capacity;
    /* Of a stream. */
    int64_t last_id, delivered_id;
    struct value *pending; /* NULL without a group; an item's member is its consumer */
};

struct place {
    uint16_t db, name;
};

struct model {
    const struct words *words;
    int64_t now_ms;
    struct value **values[MODEL_DATABASES]; /* by name; NULL for none */
    size_t key_counts[MODEL_DATABASES];
    struct {
        bool is_set;
        struct rule_terms terms;
    } rules[MODEL_RULES];
};

extern const char *const model_rule_prefixes[MODEL_RULES];

struct model *model_create(const struct words *words);
struct model *model_copy(const struct model *model);
/* `model` may be NULL. */
void model_destroy(struct model *model);

static inline struct value *model_stored(const struct model *model, struct place place) {
    return model->values[place.db][place.name];
}

/* NULL when it is absent or due. */
struct value *model_find(const struct model *model, struct place place);
/* Replaces any value. NULL removes the key. */
void model_store(struct model *model, struct place place, struct value *value);
struct value *model_take(struct model *model, struct place place);
/* The live value, or else a new and empty one. */
struct value *model_open(struct model *model, struct place place, enum object_type type);
void model_flush(struct model *model, uint16_t db);
/* Removes all that is due, and returns how many keys and fields that was. */
size_t model_expire(struct model *model);
/* The terms of the longest matching rule, which are zeros without one. */
struct rule_terms model_terms(const struct model *model, struct place place);

struct value *value_new(enum object_type type);
struct value *value_clone(const struct value *value);
/* `value` may be NULL. */
void value_free(struct value *value);
/* Returns how many fields or members that was. */
size_t value_remove_due(struct value *value, int64_t now_ms);
/* Here and below, NULL is an empty value. Not for lists; it finds due fields too. */
struct item *value_item(const struct value *value, uint16_t member);
size_t value_count(const struct value *value);
void value_insert(struct value *value, size_t index, struct item item);
void value_erase(struct value *value, size_t index, size_t count);
/* Both return whether the member was there. */
bool value_put(struct value *value, struct item item, const struct words *words);
bool value_remove(struct value *value, uint16_t member);
