/* SORT and SORT_RO. */
#include <stdlib.h>

#include "base/hash_slot.h"
#include "base/number.h"
#include "commands/common/ranks.h"
#include "commands/common/result.h"
#include "commands/installers.h"
#include "commands/keys/large_sort.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "memory/buffer.h"
#include "runtime/rights.h"
#include "types/dictionary/hash.h"
#include "types/string/string_value.h"

/* "prefix*suffix", or "prefix*suffix->field". */
struct pattern {
    enum {
        PATTERN_CONSTANT,
        PATTERN_SELF,
        PATTERN_KEY
    } kind;
    struct slice prefix, suffix, field;
};

struct sort_query {
    struct call *call;
    struct pattern by;
    struct buffer gets; /* of struct pattern */
    const struct slice *destination;
    int64_t offset, limit;
    bool descending, alpha, unsorted;
};

/* Part of a sorter's `texts`. */
struct excerpt {
    size_t offset, length;
};

struct item {
    struct excerpt member;
    union {
        double score;
        struct excerpt weight; /* with ALPHA */
    };
    bool has_weight;
    size_t place; /* in the source */
};

struct sorter {
    struct sort_query query; /* a copy, adapted to the source */
    bool source_has_order;
    struct buffer items, texts, key;
    size_t weight_bytes;
};

static struct pattern parse_pattern(struct slice text) {
    const char *star = memchr(text.data, '*', text.length), *end = text.data + text.length;
    if (!star)
        return (struct pattern){.kind = slice_equal(text, SLICE("#")) ? PATTERN_SELF : PATTERN_CONSTANT};
    struct pattern pattern = {.kind = PATTERN_KEY,
                              .prefix = {text.data, (size_t)(star - text.data)},
                              .suffix = {star + 1, (size_t)(end - star - 1)}};
    const char *arrow = memmem(pattern.suffix.data, pattern.suffix.length, "->", 2);
    if (arrow && arrow + 2 < end) {
        pattern.suffix.length = (size_t)(arrow - pattern.suffix.data);
        pattern.field = (struct slice){arrow + 2, (size_t)(end - arrow - 2)};
    }
    return pattern;
}

/* In a cluster, the keys that a pattern forms must be in the source's slot: its hash tag comes before its star. */
static bool stays_in_slot(struct call *call, const struct pattern *pattern, const char *option) {
    if (!call->instance->sharding || call_is_replayed(call) || pattern->kind != PATTERN_KEY ||
        (hash_slot_tag(pattern->prefix).length < pattern->prefix.length &&
         hash_slot_of(pattern->prefix) == hash_slot_of(call->argv[1])))
        return true;
    call_error(
        call, "ERR %s option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.",
        option);
    return false;
}

/* As in Redis, a pattern needs the right to read every key. */
static bool may_follow(struct call *call, const struct pattern *pattern, const char *option) {
    if (pattern->kind == PATTERN_KEY && !rights_allow_prefix(call, call->client->db, SLICE(""), RIGHT_READ))
        call_error(call, "ERR %s option of SORT denied due to insufficient ACL permissions.", option);
    return !call->failed;
}

static bool parse(struct sort_query *query, bool may_store) {
    struct call *call = query->call;
    for (size_t at = 2; at < call->argc; at++) {
        struct slice word = call->argv[at];
        size_t left = call->argc - at - 1;
        if (slice_is(word, "asc") || slice_is(word, "desc")) {
            query->descending = slice_is(word, "desc");
        } else if (slice_is(word, "alpha")) {
            query->alpha = true;
        } else if (left >= 2 && slice_is(word, "limit")) {
            if (!call_integer(call, call->argv[at + 1], &query->offset, NULL) ||
                !call_integer(call, call->argv[at + 2], &query->limit, NULL))
                return false;
            at += 2;
        } else if (left >= 1 && may_store && slice_is(word, "store")) {
            query->destination = &call->argv[++at];
        } else if (left >= 1 && slice_is(word, "by")) {
            query->by = parse_pattern(call->argv[++at]);
            if (!stays_in_slot(call, &query->by, "BY"))
                return false;
            if (!may_follow(call, &query->by, "BY"))
                return false;
            query->unsorted |= query->by.kind != PATTERN_KEY;
        } else if (left >= 1 && slice_is(word, "get")) {
            struct pattern pattern = parse_pattern(call->argv[++at]);
            if (!stays_in_slot(call, &pattern, "GET"))
                return false;
            if (!may_follow(call, &pattern, "GET"))
                return false;
            buffer_append(&query->gets, &pattern, sizeof pattern);
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    if (query->gets.length == 0)
        buffer_append(&query->gets, &(struct pattern){.kind = PATTERN_SELF}, sizeof(struct pattern));
    return true;
}

/* The value that a pattern names for a member. It lasts until the next look-up. */
static bool look_up(struct sorter *sorter, const struct pattern *pattern, struct slice member, struct slice *value) {
    *value = member;
    if (pattern->kind != PATTERN_KEY)
        return pattern->kind == PATTERN_SELF;
    struct call *call = sorter->query.call;
    sorter->key.length = 0;
    buffer_append(&sorter->key, pattern->prefix.data, pattern->prefix.length);
    buffer_append(&sorter->key, member.data, member.length);
    buffer_append(&sorter->key, pattern->suffix.data, pattern->suffix.length);
    struct entry entry;
    if (!call_find_to_read(call, buffer_slice(&sorter->key), &entry) ||
        object_type(entry.object) != (pattern->field.length ? TYPE_HASH : TYPE_STRING))
        return false;
    if (!pattern->field.length) {
        *value = string_value(entry.object);
        return true;
    }
    struct element element;
    if (!hash_find_live(entry.object, pattern->field, timeline_due_before(call->keyspace), &element))
        return false;
    *value = element.value;
    return true;
}

static struct excerpt keep_text(struct sorter *sorter, struct slice text) {
    buffer_append(&sorter->texts, text.data, text.length);
    return (struct excerpt){sorter->texts.length - text.length, text.length};
}

static struct slice text_of(const struct sorter *sorter, struct excerpt span) {
    return (struct slice){buffer_slice(&sorter->texts).data + span.offset, span.length};
}

static struct item *items_of(const struct sorter *sorter) {
    return (struct item *)(void *)sorter->items.data;
}

static size_t item_count(const struct sorter *sorter) {
    return sorter->items.length / sizeof(struct item);
}

static void collect_one(void *context, const struct element *element) {
    struct sorter *sorter = context;
    struct item item = {.member = keep_text(sorter, element->member), .place = item_count(sorter)};
    buffer_append(&sorter->items, &item, sizeof item);
}

/* Copies at least `ranks.count` members. Only a source with an order can start elsewhere than at rank 0. */
static void collect(struct sorter *sorter, const struct object *source, struct ranks ranks) {
    /* A set's order depends on the step, which must not depend on LIMIT. */
    const size_t step = 16;
    for (uint64_t cursor = ranks.first; item_count(sorter) < ranks.count;)
        cursor = collection_type_of(source)->walk(source, cursor, step, collect_one, sorter);
}

/* Each member gets a copy of its weight, so a list that repeats one member could take any amount of memory. */
static bool may_keep_weight(struct sorter *sorter, struct slice weight) {
    struct call *call = sorter->query.call;
    size_t limit_bytes = (size_t)network_settings(call->instance->network)->bulk_max_bytes;
    if (room_limit(call->keyspace))
        limit_bytes = MIN(limit_bytes, room_limit(call->keyspace));
    sorter->weight_bytes += weight.length;
    if (sorter->weight_bytes <= limit_bytes || call_is_replayed(call))
        return true;
    call_error(call, "ERR Insufficient memory, the weights for SORT exceed proto-max-bulk-len or maxmemory");
    return false;
}

static bool weigh(struct sorter *sorter, struct item *item) {
    const struct sort_query *query = &sorter->query;
    struct slice weight;
    item->has_weight = look_up(sorter, &query->by, text_of(sorter, item->member), &weight);
    if (!item->has_weight)
        return true;
    if (!query->alpha) {
        if (number_parse_double(weight, &item->score))
            return true;
        call_error(query->call, "ERR One or more scores can't be converted into double");
        return false;
    }
    if (query->by.kind != PATTERN_SELF && !may_keep_weight(sorter, weight))
        return false;
    item->weight = query->by.kind == PATTERN_SELF ? item->member : keep_text(sorter, weight);
    return true;
}

static int compare_weights(const struct sorter *sorter, const struct item *a, const struct item *b) {
    if (!sorter->query.alpha)
        return (a->score > b->score) - (a->score < b->score);
    if (!a->has_weight || !b->has_weight)
        return a->has_weight - b->has_weight;
    return slice_compare(text_of(sorter, a->weight), text_of(sorter, b->weight));
}

/* No tie is left to the order of a set, which a replica does not share. */
static int compare(const void *left, const void *right, void *context) {
    const struct item *a = left, *b = right;
    const struct sorter *sorter = context;
    int order = compare_weights(sorter, a, b);
    if (order == 0 && !(sorter->query.alpha && sorter->source_has_order))
        order = slice_compare(text_of(sorter, a->member), text_of(sorter, b->member));
    if (order == 0)
        return (a->place > b->place) - (a->place < b->place);
    return (order > 0) != sorter->query.descending ? 1 : -1;
}

static void swap(struct item *a, struct item *b) {
    struct item first = *a;
    *a = *b;
    *b = first;
}

/* Quickselect: of the items from `low` to `high`, moves those that sort before `boundary` in front of it. */
static void partition_at(struct sorter *sorter, size_t low, size_t boundary, size_t high) {
    struct item *items = items_of(sorter);
    while (low < boundary && boundary < high) {
        struct item *pivot = &items[high - 1];
        swap(&items[low + random_below(keyspace_random(sorter->query.call->keyspace), high - low)], pivot);
        size_t middle = low;
        for (size_t i = low; i < high - 1; i++) {
            if (compare(&items[i], pivot, sorter) < 0)
                swap(&items[i], &items[middle++]);
        }
        swap(&items[middle], pivot);
        if (middle < boundary)
            low = middle + 1;
        else
            high = middle;
    }
}

/* Puts the right items, in order, at `ranks`. */
static bool sort_items(struct sorter *sorter, struct ranks ranks) {
    for (size_t i = 0; i < item_count(sorter); i++) {
        if (!weigh(sorter, &items_of(sorter)[i]))
            return false;
    }
    partition_at(sorter, 0, ranks.first + ranks.count, item_count(sorter));
    partition_at(sorter, 0, ranks.first, ranks.first + ranks.count);
    qsort_r(items_of(sorter) + ranks.first, ranks.count, sizeof(struct item), compare, sorter);
    return true;
}

/* Reads only the part that LIMIT selects. */
static void collect_in_order(struct sorter *sorter, const struct object *source, size_t length, struct ranks ranks) {
    bool descending = sorter->query.descending;
    collect(sorter, source, (struct ranks){descending ? length - ranks.first - ranks.count : ranks.first, ranks.count});
    struct item *items = items_of(sorter);
    for (size_t i = 0; descending && i < ranks.count / 2; i++)
        swap(&items[i], &items[ranks.count - 1 - i]);
}

/* Fills the sorter's items, and says which of them make the answer. */
static bool arrange(struct sorter *sorter, struct ranks *ranks) {
    struct sort_query *query = &sorter->query;
    struct call *call = query->call;
    struct entry entry;
    *ranks = (struct ranks){0};
    if (!call_find_to_read(call, call->argv[1], &entry))
        return true;
    enum object_type type = object_type(entry.object);
    if (!value_types[type]->collection || value_types[type]->collection->has_values) {
        call_type_error(call);
        return false;
    }
    size_t length = collection_type_of(entry.object)->count(entry.object);
    *ranks = ranks_limited((size_t)MAX(query->offset, 0), query->limit, length);
    sorter->source_has_order = type != TYPE_SET;
    if (query->unsorted && sorter->source_has_order) {
        collect_in_order(sorter, entry.object, length, *ranks);
        ranks->first = 0;
        return true;
    }
    if (query->unsorted && !query->destination && !(call->client->flags & CLIENT_SCRIPT)) {
        collect(sorter, entry.object, (struct ranks){0, ranks->first + ranks->count});
        return true;
    }
    if (query->unsorted) {
        query->alpha = true;
        query->by.kind = PATTERN_SELF;
    }
    collect(sorter, entry.object, (struct ranks){0, length});
    return sort_items(sorter, *ranks);
}

/* Each GET multiplies the work, so it ends as soon as its outcome is sure to be refused. */
static bool is_in_vain(const struct call *call, const struct result *result) {
    if (!result)
        return call->out->overflowed;
    return result->missing_bytes > room_limit(call->keyspace) && !call_is_replayed(call);
}

/* Into `result`, or as the reply when that is NULL. */
static void deliver(struct sorter *sorter, struct ranks ranks, struct result *result) {
    struct output *out = sorter->query.call->out;
    const struct pattern *gets = (const void *)sorter->query.gets.data;
    size_t get_count = sorter->query.gets.length / sizeof *gets;
    if (!result)
        reply_array(out, ranks.count * get_count);
    for (size_t i = ranks.first; i < ranks.first + ranks.count && !is_in_vain(sorter->query.call, result); i++) {
        for (size_t get = 0; get < get_count; get++) {
            struct slice value;
            bool found = look_up(sorter, &gets[get], text_of(sorter, items_of(sorter)[i].member), &value);
            if (result)
                result_add(result, &(struct element){.member = found ? value : SLICE("")});
            else if (found)
                reply_bulk(out, value);
            else
                reply_null(out);
        }
    }
}

static bool perform(struct result *result, void *context) {
    const struct sort_query *query = context;
    struct buffer scratch = {.memory = query->call->memory, .kind = MEMORY_BUFFER};
    struct sorter sorter = {.query = *query, .items = scratch, .texts = scratch, .key = scratch};
    struct ranks ranks;
    bool arranged = arrange(&sorter, &ranks);
    if (arranged)
        deliver(&sorter, ranks, result);
    buffer_free(&sorter.items);
    buffer_free(&sorter.texts);
    buffer_free(&sorter.key);
    return arranged;
}

/* Patterns name keys, which cannot be frozen beforehand. */
static bool sort_in_background(const struct sort_query *query) {
    const struct pattern *gets = (const void *)query->gets.data;
    struct plain_sort plain = {query->destination, query->offset, query->limit, query->descending, query->alpha};
    return query->by.kind == PATTERN_SELF && !query->unsorted && query->gets.length == sizeof *gets &&
           gets->kind == PATTERN_SELF && large_sort_run(query->call, &plain);
}

static void sort(struct call *call, bool may_store) {
    struct sort_query query = {.call = call, .by.kind = PATTERN_SELF, .gets.memory = call->memory, .limit = -1};
    if (parse(&query, may_store) && !sort_in_background(&query)) {
        if (query.destination)
            result_store(call, *query.destination, TYPE_LIST, "sortstore", perform, &query);
        else
            perform(NULL, &query);
    }
    buffer_free(&query.gets);
}

static void run_sort(struct call *call) {
    sort(call, true);
}

static void run_sort_ro(struct call *call) {
    sort(call, false);
}

#define SORT_SYNTAX "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC|DESC] [ALPHA]"

/* The last STORE counts, and the word may also be an option's value. */
static void find_destination(struct key_run *run, const struct slice *argv, size_t argc) {
    for (size_t i = 2; i + 1 < argc; i++) {
        if (slice_is(argv[i], "store")) {
            run->first = ++i;
            run->count = 1;
        } else if (slice_is(argv[i], "limit")) {
            i += 2;
        } else if (slice_is(argv[i], "get") || slice_is(argv[i], "by")) {
            i++;
        }
    }
}

static const struct command_row command_rows[] = {
    {"sort",
     run_sort,
     -2,
     COMMAND_WRITE | COMMAND_GROWS | ALSO_IN(CATEGORY_SET | CATEGORY_SORTEDSET | CATEGORY_LIST | CATEGORY_DANGEROUS),
     {KEY(1, KEY_READ), {.flags = KEY_READ}, {.flags = KEY_REPLACED, .adjust = find_destination}},
     SORT_SYNTAX " [STORE destination]",
     "Sorts the elements of a list, a set or a sorted set."},
    {"sort_ro",
     run_sort_ro,
     -2,
     COMMAND_READONLY | ALSO_IN(CATEGORY_SET | CATEGORY_SORTEDSET | CATEGORY_LIST | CATEGORY_DANGEROUS),
     {KEY(1, KEY_READ), {.flags = KEY_READ}},
     SORT_SYNTAX,
     "As SORT, without STORE."},
};

void sort_install(struct instance *instance) {
    command_table_add(instance->commands, "generic", command_rows, COUNT_OF(command_rows), NULL);
}
