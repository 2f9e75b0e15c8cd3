#include "model.h"

#include <stdlib.h>

const char *const model_rule_prefixes[MODEL_RULES] = {"a:", "b:", "b:1"};

struct value *value_new(enum object_type type) {
    struct value *value = malloc(sizeof *value);
    *value = (struct value){.type = type, .deadline_ms = NO_DEADLINE};
    return value;
}

struct value *value_clone(const struct value *value) {
    struct value *clone = value_new(value->type);
    clone->deadline_ms = value->deadline_ms;
    clone->last_id = value->last_id;
    clone->delivered_id = value->delivered_id;
    clone->pending = value->pending ? value_clone(value->pending) : NULL;
    if (value->string.length)
        text_append(&clone->string, text_slice(&value->string));
    clone->count = clone->capacity = value->count;
    if (value->count)
        clone->items =
            memcpy(malloc(value->count * sizeof(struct item)), value->items, value->count * sizeof(struct item));
    return clone;
}

void value_free(struct value *value) {
    if (!value)
        return;
    value_free(value->pending);
    text_free(&value->string);
    free(value->items);
    free(value);
}

size_t value_remove_due(struct value *value, int64_t now_ms) {
    size_t count = value->count;
    value->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (value->items[i].deadline_ms >= now_ms)
            value->items[value->count++] = value->items[i];
    }
    return count - value->count;
}

size_t value_count(const struct value *value) {
    return value ? value->count : 0;
}

static bool precedes(const struct value *value, struct item a, struct item b, const struct words *words) {
    if (value->type != TYPE_ZSET)
        return a.member < b.member;
    return a.number != b.number ? a.number < b.number
                                : slice_compare(words->words[a.member], words->words[b.member]) < 0;
}

static size_t index_for(const struct value *value, struct item item, const struct words *words) {
    size_t low = 0, high = value->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (precedes(value, value->items[middle], item, words))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct item *value_item(const struct value *value, uint16_t member) {
    size_t index = 0, count = value_count(value);
    if (count && value->type != TYPE_ZSET)
        index = index_for(value, (struct item){.member = member}, NULL);
    else
        while (index < count && value->items[index].member != member)
            index++;
    return index < count && value->items[index].member == member ? &value->items[index] : NULL;
}

void value_insert(struct value *value, size_t index, struct item item) {
    if (value->count == value->capacity) {
        value->capacity = 2 * value->capacity + 4;
        value->items = reallocarray(value->items, value->capacity, sizeof item);
    }
    memmove(value->items + index + 1, value->items + index, (value->count++ - index) * sizeof item);
    value->items[index] = item;
}

void value_erase(struct value *value, size_t index, size_t count) {
    if (!count)
        return;
    value->count -= count;
    memmove(value->items + index, value->items + index + count, (value->count - index) * sizeof(struct item));
}

bool value_remove(struct value *value, uint16_t member) {
    const struct item *item = value_item(value, member);
    if (item)
        value_erase(value, (size_t)(item - value->items), 1);
    return item;
}

bool value_put(struct value *value, struct item item, const struct words *words) {
    bool existed = value_remove(value, item.member);
    value_insert(value, index_for(value, item, words), item);
    return existed;
}

struct model *model_create(const struct words *words) {
    struct model *model = calloc(1, sizeof *model);
    model->words = words;
    for (size_t db = 0; db < MODEL_DATABASES; db++)
        model->values[db] = calloc(NAME_COUNT, sizeof(struct value *));
    return model;
}

struct model *model_copy(const struct model *model) {
    struct model *copy = model_create(model->words);
    copy->now_ms = model->now_ms;
    for (struct place place = {0}; place.db < MODEL_DATABASES; place.db++) {
        for (place.name = 0; place.name < NAME_COUNT; place.name++) {
            if (model_stored(model, place))
                model_store(copy, place, value_clone(model_stored(model, place)));
        }
    }
    return copy;
}

void model_destroy(struct model *model) {
    for (uint16_t db = 0; model && db < MODEL_DATABASES; db++) {
        model_flush(model, db);
        free(model->values[db]);
    }
    free(model);
}

struct value *model_find(const struct model *model, struct place place) {
    struct value *value = model_stored(model, place);
    if (!value || value->deadline_ms < model->now_ms)
        return NULL;
    for (size_t i = 0; i < value->count; i++) {
        if (value->items[i].deadline_ms >= model->now_ms)
            return value;
    }
    return value->count || value->type == TYPE_HASH ? NULL : value;
}

struct value *model_take(struct model *model, struct place place) {
    struct value *value = model_stored(model, place);
    model->values[place.db][place.name] = NULL;
    model->key_counts[place.db] -= value != NULL;
    return value;
}

void model_store(struct model *model, struct place place, struct value *value) {
    value_free(model_take(model, place));
    model->values[place.db][place.name] = value;
    model->key_counts[place.db] += value != NULL;
}

struct value *model_open(struct model *model, struct place place, enum object_type type) {
    if (!model_find(model, place))
        model_store(model, place, value_new(type));
    return model_stored(model, place);
}

void model_flush(struct model *model, uint16_t db) {
    for (struct place place = {db, 0}; model->key_counts[db]; place.name++)
        model_store(model, place, NULL);
}

static size_t expire_key(struct model *model, struct place place) {
    struct value *value = model_find(model, place);
    if (!value) {
        model_store(model, place, NULL);
        return 1;
    }
    return value_remove_due(value, model->now_ms);
}

size_t model_expire(struct model *model) {
    size_t removed = 0;
    for (struct place place = {0}; place.db < MODEL_DATABASES; place.db++) {
        for (place.name = 0; place.name < NAME_COUNT; place.name++)
            removed += model_stored(model, place) ? expire_key(model, place) : 0;
    }
    return removed;
}

struct rule_terms model_terms(const struct model *model, struct place place) {
    for (size_t i = MODEL_RULES; i-- > 0;) {
        if (model->rules[i].is_set &&
            slice_starts_with(model->words->names[place.name], slice_of(model_rule_prefixes[i])))
            return model->rules[i].terms;
    }
    return (struct rule_terms){0};
}
