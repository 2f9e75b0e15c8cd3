/* The commands that read, count, copy or remove a range of a sorted set. Every range is first turned into ranks. */
#include "base/number.h"
#include "commands/common/large_result.h"
#include "commands/installers.h"
#include "commands/zsets/zsets.h"
#include "runtime/long_reply.h"

enum range_kind {
    BY_RANK,
    BY_SCORE,
    BY_LEX
};

struct range {
    enum range_kind kind;
    int64_t start, stop;         /* by rank */
    struct zset_bound low, high; /* otherwise */
};

struct range_query {
    struct slice key;
    struct range range;
    enum zset_direction direction;
    int64_t offset, limit;
    bool with_scores;
};

static bool parse_score_bound(struct slice text, bool is_high, struct zset_bound *bound) {
    bool excluded = text.length > 0 && text.data[0] == '(';
    *bound = (struct zset_bound){.by_score = true, .after = is_high != excluded};
    return number_parse_loose_double((struct slice){text.data + excluded, text.length - excluded}, &bound->score);
}

static bool parse_lex_bound(struct slice text, bool is_high, struct zset_bound *bound) {
    if (text.length == 0)
        return false;
    char sign = text.data[0];
    if (sign == '-' || sign == '+') {
        *bound = (struct zset_bound){.after = sign == '+'};
        return text.length == 1;
    }
    *bound = (struct zset_bound){
        .by_member = true, .after = is_high != (sign == '('), .member = {text.data + 1, text.length - 1}};
    return sign == '(' || sign == '[';
}

/* Of the kind that `range` has already. */
static bool parse_range(struct call *call, struct slice low, struct slice high, struct range *range) {
    if (range->kind == BY_RANK)
        return call_integer(call, low, &range->start, NULL) && call_integer(call, high, &range->stop, NULL);
    if (range->kind == BY_SCORE) {
        if (parse_score_bound(low, false, &range->low) && parse_score_bound(high, true, &range->high))
            return true;
        call_error(call, "ERR min or max is not a float");
    } else {
        if (parse_lex_bound(low, false, &range->low) && parse_lex_bound(high, true, &range->high))
            return true;
        call_error(call, "ERR min or max not valid string range item");
    }
    return false;
}

/* `zset` may be NULL. */
static struct ranks ranks_of(const struct object *zset, const struct range *range, enum zset_direction direction) {
    if (!zset)
        return (struct ranks){0};
    if (range->kind == BY_RANK) {
        size_t length = zset_count(zset);
        struct ranks ranks = ranks_between(range->start, range->stop, length);
        if (direction == ZSET_DESCENDING)
            ranks.first = length - ranks.first - ranks.count;
        return ranks;
    }
    size_t first = zset_count_before(zset, &range->low), end = zset_count_before(zset, &range->high);
    return (struct ranks){first, end - MIN(first, end)};
}

static struct ranks ranks_wanted(const struct object *zset, const struct range_query *query) {
    struct ranks all = ranks_of(zset, &query->range, query->direction);
    if (query->range.kind == BY_RANK)
        return all;
    struct ranks part = ranks_limited((size_t)query->offset, query->limit, all.count);
    size_t skipped = query->direction == ZSET_ASCENDING ? part.first : all.count - part.first - part.count;
    return (struct ranks){all.first + skipped, part.count};
}

enum form {
    FORM_FIXED, /* the command's name gives the kind and the direction */
    FORM_GENERAL,
    FORM_STORE
};

static bool parse_options(struct call *call, size_t at, enum form form, struct range_query *query) {
    for (; at < call->argc; at++) {
        struct slice word = call->argv[at];
        bool kind_is_open = form != FORM_FIXED && query->range.kind == BY_RANK;
        if (form != FORM_STORE && slice_is(word, "withscores")) {
            query->with_scores = true;
        } else if (at + 2 < call->argc && slice_is(word, "limit")) {
            if (!call_integer(call, call->argv[at + 1], &query->offset, NULL) ||
                !call_integer(call, call->argv[at + 2], &query->limit, NULL))
                return false;
            at += 2;
        } else if (form != FORM_FIXED && query->direction == ZSET_ASCENDING && slice_is(word, "rev")) {
            query->direction = ZSET_DESCENDING;
        } else if (kind_is_open && slice_is(word, "byscore")) {
            query->range.kind = BY_SCORE;
        } else if (kind_is_open && slice_is(word, "bylex")) {
            query->range.kind = BY_LEX;
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return true;
}

/* Completes a query that has its default kind and direction. */
static bool parse_query(struct call *call, enum form form, struct range_query *query) {
    size_t key_at = form == FORM_STORE ? 2 : 1;
    query->key = call->argv[key_at];
    query->limit = -1;
    if (!parse_options(call, key_at + 3, form, query))
        return false;
    enum range_kind kind = query->range.kind;
    if (query->limit != -1 && kind == BY_RANK) {
        call_error(call, "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
        return false;
    }
    if (query->with_scores && kind == BY_LEX) {
        call_error(call, "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
        return false;
    }
    bool high_first = kind != BY_RANK && query->direction == ZSET_DESCENDING;
    return parse_range(call, call->argv[key_at + 1 + high_first], call->argv[key_at + 2 - high_first], &query->range);
}

static void reply_range(struct call *call, enum form form, enum range_kind kind, enum zset_direction direction) {
    struct range_query query = {.range.kind = kind, .direction = direction};
    struct entry entry;
    if (parse_query(call, form, &query) && call_read(call, query.key, TYPE_ZSET, &entry))
        zsets_reply(call, entry.object, ranks_wanted(entry.object, &query), query.direction,
                    zsets_layout_for(call, query.with_scores));
}

static void run_zrange(struct call *call) {
    reply_range(call, FORM_GENERAL, BY_RANK, ZSET_ASCENDING);
}

static void run_zrevrange(struct call *call) {
    reply_range(call, FORM_FIXED, BY_RANK, ZSET_DESCENDING);
}

static void run_zrangebyscore(struct call *call) {
    reply_range(call, FORM_FIXED, BY_SCORE, ZSET_ASCENDING);
}

static void run_zrevrangebyscore(struct call *call) {
    reply_range(call, FORM_FIXED, BY_SCORE, ZSET_DESCENDING);
}

static void run_zrangebylex(struct call *call) {
    reply_range(call, FORM_FIXED, BY_LEX, ZSET_ASCENDING);
}

static void run_zrevrangebylex(struct call *call) {
    reply_range(call, FORM_FIXED, BY_LEX, ZSET_DESCENDING);
}

static bool copy_range(struct result *result, void *context) {
    const struct range_query *query = context;
    struct entry entry;
    if (!call_read(result->call, query->key, TYPE_ZSET, &entry))
        return false;
    struct ranks ranks = ranks_wanted(entry.object, query);
    struct zset_reader reader;
    if (ranks.count > 0)
        zsets_read(&reader, entry.object, ranks, ZSET_ASCENDING);
    for (struct element element = {0}; ranks.count > 0; ranks.count--) {
        element.member = zset_next(&reader, &element.score);
        result_add(result, &element);
    }
    return true;
}

struct range_copy {
    struct computation base;
    struct ranks ranks; /* those that are left */
};

static bool copy_some(struct computation *base, const struct object *const *sources, struct result *result) {
    struct ranks *ranks = &CONTAINER_OF(base, struct range_copy, base)->ranks;
    struct zset_reader reader;
    zsets_read(&reader, sources[0], *ranks, ZSET_ASCENDING);
    for (size_t bytes = 0; ranks->count > 0 && bytes < LONG_REPLY_STEP_BYTES; ranks->first++, ranks->count--) {
        struct element element = {0};
        element.member = zset_next(&reader, &element.score);
        result_add(result, &element);
        bytes += element.member.length + LONG_REPLY_STEP_BYTES / LONG_REPLY_STEP_ELEMENTS;
    }
    return ranks->count;
}

static bool store_large_range(struct call *call, const struct range_query *query) {
    struct entry entry;
    if (!keyspace_find(call->keyspace, call->client->db, query->key, FIND_QUIETLY, &entry) ||
        object_type(entry.object) != TYPE_ZSET)
        return false;
    struct range_copy copy = {{.step = copy_some}, ranks_wanted(entry.object, query)};
    struct large_task task = {&copy.base, sizeof copy,      &(const struct object *){entry.object},
                              1,          copy.ranks.count, TYPE_ZSET};
    return large_result_store(call, &task, call->argv[1], "zrangestore");
}

static void run_zrangestore(struct call *call) {
    struct range_query query = {.range.kind = BY_RANK, .direction = ZSET_ASCENDING};
    if (parse_query(call, FORM_STORE, &query) && !store_large_range(call, &query))
        result_store(call, call->argv[1], TYPE_ZSET, "zrangestore", copy_range, &query);
}

static void count_range(struct call *call, enum range_kind kind) {
    struct range range = {.kind = kind};
    struct entry entry;
    if (parse_range(call, call->argv[2], call->argv[3], &range) && call_read(call, call->argv[1], TYPE_ZSET, &entry))
        reply_integer(call->out, (int64_t)ranks_of(entry.object, &range, ZSET_ASCENDING).count);
}

static void run_zcount(struct call *call) {
    count_range(call, BY_SCORE);
}

static void run_zlexcount(struct call *call) {
    count_range(call, BY_LEX);
}

static void remove_range(struct call *call, enum range_kind kind, const char *event) {
    struct range range = {.kind = kind};
    struct entry entry;
    if (!parse_range(call, call->argv[2], call->argv[3], &range) || !call_write(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    struct ranks ranks = ranks_of(entry.object, &range, ZSET_ASCENDING);
    if (ranks.count > 0)
        zsets_remove(call, &entry, ranks, event);
    reply_integer(call->out, (int64_t)ranks.count);
}

static void run_zremrangebyrank(struct call *call) {
    remove_range(call, BY_RANK, "zremrangebyrank");
}

static void run_zremrangebyscore(struct call *call) {
    remove_range(call, BY_SCORE, "zremrangebyscore");
}

static void run_zremrangebylex(struct call *call) {
    remove_range(call, BY_LEX, "zremrangebylex");
}

enum {
    COUNTS = COMMAND_READONLY | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"zrange",
     run_zrange,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
     "Returns a range of members, by rank, score or name."},
    {"zrangestore",
     run_zrangestore,
     -5,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(1, KEY_REPLACED), KEY(2, KEY_READ)},
     "destination source start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count]",
     "Stores a range of members under another key."},
    {"zrevrange",
     run_zrevrange,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key start stop [WITHSCORES]",
     "As ZRANGE with REV."},
    {"zrangebyscore",
     run_zrangebyscore,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key min max [WITHSCORES] [LIMIT offset count]",
     "As ZRANGE with BYSCORE."},
    {"zrevrangebyscore",
     run_zrevrangebyscore,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key max min [WITHSCORES] [LIMIT offset count]",
     "As ZRANGE with BYSCORE and REV."},
    {"zrangebylex",
     run_zrangebylex,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key min max [LIMIT offset count]",
     "As ZRANGE with BYLEX."},
    {"zrevrangebylex",
     run_zrevrangebylex,
     -4,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key max min [LIMIT offset count]",
     "As ZRANGE with BYLEX and REV."},
    {"zcount", run_zcount, 4, COUNTS, {KEY(1, KEY_READ)}, "key min max", "Counts the members in a range of scores."},
    {"zlexcount",
     run_zlexcount,
     4,
     COUNTS,
     {KEY(1, KEY_READ)},
     "key min max",
     "Counts the members in a range of names."},
    {"zremrangebyrank",
     run_zremrangebyrank,
     4,
     COMMAND_WRITE,
     {KEY(1, KEY_TRIMMED)},
     "key start stop",
     "Removes the members in a range of ranks."},
    {"zremrangebyscore",
     run_zremrangebyscore,
     4,
     COMMAND_WRITE,
     {KEY(1, KEY_TRIMMED)},
     "key min max",
     "Removes the members in a range of scores."},
    {"zremrangebylex",
     run_zremrangebylex,
     4,
     COMMAND_WRITE,
     {KEY(1, KEY_TRIMMED)},
     "key min max",
     "Removes the members in a range of names."},
};

void zsets_install_ranges(struct instance *instance) {
    command_table_add(instance->commands, ZSETS_GROUP, command_rows, COUNT_OF(command_rows), NULL);
}
