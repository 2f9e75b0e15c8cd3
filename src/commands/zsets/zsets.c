/* The sorted-set commands that work on single members, and what the family shares. */
#include "commands/zsets/zsets.h"

#include <math.h>

#include "base/number.h"
#include "commands/common/repeats.h"
#include "commands/common/scanning.h"
#include "commands/common/trimming.h"
#include "commands/installers.h"
#include "memory/name_map.h"
#include "runtime/dispatch.h"
#include "runtime/long_reply.h"

static void reply_header(struct call *call, size_t count, enum zsets_layout layout) {
    reply_array(call->out, layout == ZSETS_FLAT ? 2 * count : count);
}

static inline void reply_member(struct call *call, struct slice member, double score, enum zsets_layout layout) {
    if (layout == ZSETS_PAIRS)
        reply_array(call->out, 2);
    reply_bulk(call->out, member);
    if (layout != ZSETS_MEMBERS)
        reply_double(call->out, score);
}

void zsets_read(struct zset_reader *reader, const struct object *zset, struct ranks ranks,
                enum zset_direction direction) {
    zset_read_from(reader, zset, direction == ZSET_ASCENDING ? ranks.first : ranks.first + ranks.count - 1, direction);
}

struct range_reply {
    struct long_reply base;
    struct ranks ranks; /* those that are left */
    enum zset_direction direction;
    enum zsets_layout layout;
};

static bool write_range(struct long_reply *base) {
    struct range_reply *reply = CONTAINER_OF(base, struct range_reply, base);
    struct zset_reader reader;
    zsets_read(&reader, base->values[0], reply->ranks, reply->direction);
    size_t count = 0;
    for (size_t bytes = 0; count < reply->ranks.count && bytes < LONG_REPLY_STEP_BYTES; count++) {
        double score;
        struct slice member = zset_next(&reader, &score);
        if (reply->layout == ZSETS_PAIRS)
            reply_array(base->out, 2);
        long_reply_bulk(base, member);
        if (reply->layout != ZSETS_MEMBERS)
            reply_double(base->out, score);
        bytes += member.length + LONG_REPLY_ELEMENT_BYTES;
    }
    reply->ranks.first += reply->direction == ZSET_ASCENDING ? count : 0;
    reply->ranks.count -= count;
    return reply->ranks.count;
}

void zsets_reply(struct call *call, const struct object *zset, struct ranks ranks, enum zset_direction direction,
                 enum zsets_layout layout) {
    reply_header(call, ranks.count, layout);
    struct range_reply reply = {{.write = write_range, .values = &zset, .value_count = 1}, ranks, direction, layout};
    if (ranks.count > 0)
        long_reply_run(call, &reply.base, sizeof reply);
}

void zsets_remove(struct call *call, struct entry *entry, struct ranks ranks, const char *event) {
    size_t end = ranks.first + ranks.count;
    struct ranks kept[] = {{0, ranks.first}, {end, zset_count(entry->object) - end}};
    if (trimming_keep_few(call, entry, kept, COUNT_OF(kept), CHANGE_ZSET, event))
        return;
    keyspace_edit(call->keyspace, entry, TYPE_ZSET);
    zset_remove_range(call->memory, &entry->object, ranks.first, ranks.count);
    call_commit(call, entry, CHANGE_ZSET, event);
}

enum add_option {
    ADD_NX = 1 << 0,
    ADD_XX = 1 << 1,
    ADD_GT = 1 << 2,
    ADD_LT = 1 << 3,
    ADD_CH = 1 << 4,
    ADD_INCR = 1 << 5,
};

enum add_outcome {
    OUTCOME_SKIPPED,
    OUTCOME_UNCHANGED,
    OUTCOME_UPDATED,
    OUTCOME_ADDED,
    OUTCOME_NAN,
    OUTCOME_COUNT
};

static unsigned add_option_named(struct slice word) {
    static const char *const names[] = {"nx", "xx", "gt", "lt", "ch", "incr"};
    if (word.length == 0 || word.data[0] <= '9')
        return 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_is(word, names[i]))
            return 1U << i;
    }
    return 0;
}

/* NULL when the options go together, and with this many arguments after them. */
static const char *objection_to(unsigned options, size_t argument_count) {
    unsigned exclusive = options & (ADD_NX | ADD_GT | ADD_LT);
    if (argument_count == 0 || argument_count % 2)
        return "syntax error";
    if (options & ADD_NX && options & ADD_XX)
        return "XX and NX options at the same time are not compatible";
    if (exclusive & (exclusive - 1))
        return "GT, LT, and/or NX options at the same time are not compatible";
    if (options & ADD_INCR && argument_count > 2)
        return "INCR option supports a single increment-element pair";
    return NULL;
}

/* With ADD_INCR, `score` becomes the sum. */
static enum add_outcome add_one(struct call *call, struct object **zset, unsigned options, struct slice member,
                                double *score) {
    struct zset_place place;
    if (options & (zset_find(*zset, member, &place) ? ADD_NX : ADD_XX))
        return OUTCOME_SKIPPED;
    if (place.found) {
        if (options & ADD_INCR)
            *score += place.score;
        if (isnan(*score))
            return OUTCOME_NAN;
        if ((options & ADD_GT && *score <= place.score) || (options & ADD_LT && *score >= place.score))
            return OUTCOME_SKIPPED;
        if (*score == place.score)
            return OUTCOME_UNCHANGED;
    }
    zset_put(call->memory, zset, &place, *score);
    return place.found ? OUTCOME_UPDATED : OUTCOME_ADDED;
}

/* Checks the options and every score, and gives the first score and where it is. */
static bool parse_add(struct call *call, unsigned *options, size_t *first, double *score) {
    *first = 2;
    for (unsigned option; *first < call->argc && (option = add_option_named(call->argv[*first])); ++*first)
        *options |= option;
    const char *objection = objection_to(*options, call->argc - *first);
    if (objection) {
        call_error(call, "ERR %s", objection);
        return false;
    }
    for (size_t at = call->argc; at > *first; at -= 2) {
        if (!call_double(call, call->argv[at - 2], score, NULL))
            return false;
    }
    return true;
}

/* A member takes more than its arguments, for which there is room already. Over many members that adds up. */
static bool make_room_for(struct call *call, size_t member_count) {
    const size_t extra_bytes_each = 16, extra_bytes = member_count * extra_bytes_each;
    return extra_bytes <= MEMORY_PAGE_BYTES || call_make_room(call, admission_room_needed(call) + extra_bytes);
}

static void add(struct call *call, unsigned options) {
    size_t first, outcomes[OUTCOME_COUNT] = {0};
    double score = 0;
    struct entry entry;
    if (!parse_add(call, &options, &first, &score) || !make_room_for(call, (call->argc - first) / 2) ||
        !call_write(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    if (entry.object || !(options & ADD_XX)) {
        keyspace_edit(call->keyspace, &entry, TYPE_ZSET);
        for (size_t at = first; at < call->argc; at += 2) {
            CHECK(at == first || number_parse_double(call->argv[at], &score));
            outcomes[add_one(call, &entry.object, options, call->argv[at + 1], &score)]++;
        }
        const char *event = options & ADD_INCR ? "zincr" : "zadd";
        call_commit(call, &entry, CHANGE_ZSET, outcomes[OUTCOME_ADDED] || outcomes[OUTCOME_UPDATED] ? event : NULL);
    }
    size_t changed = outcomes[OUTCOME_ADDED] + outcomes[OUTCOME_UPDATED];
    if (outcomes[OUTCOME_NAN])
        call_error(call, "ERR resulting score is not a number (NaN)");
    else if (!(options & ADD_INCR))
        reply_integer(call->out, (int64_t)(options & ADD_CH ? changed : outcomes[OUTCOME_ADDED]));
    else if (changed || outcomes[OUTCOME_UNCHANGED])
        reply_double(call->out, score);
    else
        reply_null(call->out);
}

static void run_zadd(struct call *call) {
    add(call, 0);
}

static void run_zincrby(struct call *call) {
    add(call, ADD_INCR);
}

static void run_zrem(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    int64_t removed = 0;
    if (entry.object) {
        keyspace_edit(call->keyspace, &entry, TYPE_ZSET);
        for (size_t i = 2; i < call->argc; i++) {
            struct zset_place place;
            if (zset_find(entry.object, call->argv[i], &place)) {
                zset_remove(call->memory, &entry.object, &place);
                removed++;
            }
        }
        call_commit(call, &entry, CHANGE_ZSET, removed ? "zrem" : NULL);
    }
    reply_integer(call->out, removed);
}

static void run_zcard(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_ZSET, &entry))
        reply_integer(call->out, (int64_t)zsets_length_of(&entry));
}

static void reply_score(struct call *call, const struct object *zset, struct slice member) {
    struct zset_place place;
    if (zset && zset_find(zset, member, &place))
        reply_double(call->out, place.score);
    else
        reply_null(call->out);
}

static void run_zscore(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_ZSET, &entry))
        reply_score(call, entry.object, call->argv[2]);
}

static void run_zmscore(struct call *call) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_score(call, entry.object, call->argv[i]);
}

static void reply_rank(struct call *call, enum zset_direction direction) {
    bool with_score = call->argc == 4;
    if (call->argc > 4 || (with_score && !slice_is(call->argv[3], "withscore"))) {
        (with_score ? call_syntax_error : call_arity_error)(call);
        return;
    }
    struct entry entry;
    struct zset_place place;
    if (!call_read(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    if (!entry.object || !zset_find(entry.object, call->argv[2], &place)) {
        (with_score ? reply_null_array : reply_null)(call->out);
        return;
    }
    size_t rank = zset_rank(entry.object, &place);
    if (with_score)
        reply_array(call->out, 2);
    reply_integer(call->out, (int64_t)(direction == ZSET_ASCENDING ? rank : zset_count(entry.object) - 1 - rank));
    if (with_score)
        reply_double(call->out, place.score);
}

static void run_zrank(struct call *call) {
    reply_rank(call, ZSET_ASCENDING);
}

static void run_zrevrank(struct call *call) {
    reply_rank(call, ZSET_DESCENDING);
}

static void reply_member_at(struct call *call, const struct object *zset, size_t rank, enum zsets_layout layout) {
    struct zset_reader reader;
    double score;
    zset_read_from(&reader, zset, rank, ZSET_ASCENDING);
    struct slice member = zset_next(&reader, &score);
    reply_member(call, member, score, layout);
}

static size_t random_rank(struct call *call, const struct object *zset) {
    return random_below(keyspace_random(call->keyspace), zset_count(zset));
}

/* Goes through the set once, and takes each member with the chance that leaves every subset equally likely. */
static void reply_dense_sample(struct call *call, const struct object *zset, size_t count, enum zsets_layout layout) {
    struct zset_reader reader;
    zset_read_from(&reader, zset, 0, ZSET_ASCENDING);
    for (size_t left = zset_count(zset); count > 0; left--) {
        double score;
        struct slice member = zset_next(&reader, &score);
        if (random_below(keyspace_random(call->keyspace), left) < count) {
            reply_member(call, member, score, layout);
            count--;
        }
    }
}

static void reply_sparse_sample(struct call *call, const struct object *zset, size_t count, enum zsets_layout layout) {
    struct name_map taken;
    name_map_init(&taken, call->memory, 0);
    while (taken.count < count) {
        size_t rank = random_rank(call, zset), before = taken.count;
        name_map_add(&taken, (struct slice){(const char *)&rank, sizeof rank});
        if (taken.count > before)
            reply_member_at(call, zset, rank, layout);
    }
    name_map_clear(&taken);
}

static void reply_sample(struct call *call, const struct object *zset, int64_t count, enum zsets_layout layout) {
    enum {
        DENSE_SHARE = 32
    };
    size_t length = zset_count(zset), wanted = count < 0 ? (size_t)-count : MIN((size_t)count, length);
    if (!repeats_fit(call, zset, length, wanted, layout != ZSETS_MEMBERS))
        return;
    reply_header(call, wanted, layout);
    if (count < 0) {
        for (; wanted > 0; wanted--)
            reply_member_at(call, zset, random_rank(call, zset), layout);
    } else if (wanted >= length / DENSE_SHARE) {
        reply_dense_sample(call, zset, wanted, layout);
    } else {
        reply_sparse_sample(call, zset, wanted, layout);
    }
}

static void run_zrandmember(struct call *call) {
    bool counted = call->argc > 2, with_scores = call->argc == 4;
    int64_t count = 1;
    if (counted && !call_integer_between(call, call->argv[2], -INT64_MAX, INT64_MAX, &count, NULL))
        return;
    if (call->argc > 4 || (with_scores && !slice_is(call->argv[3], "withscores"))) {
        call_syntax_error(call);
        return;
    }
    if (with_scores && (count < -INT64_MAX / 2 || count > INT64_MAX / 2)) {
        call_error(call, "ERR value is out of range");
        return;
    }
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    if (entry.object && counted)
        reply_sample(call, entry.object, count, zsets_layout_for(call, with_scores));
    else if (entry.object)
        reply_member_at(call, entry.object, random_rank(call, entry.object), ZSETS_MEMBERS);
    else if (counted)
        reply_array(call->out, 0);
    else
        reply_null(call->out);
}

static void add_to_scan(void *context, const struct element *element) {
    struct scan *scan = context;
    if (!scan_matches(scan, element->member))
        return;
    char digits[NUMBER_DOUBLE_SIZE];
    scan_add(scan, element->member);
    if (!scan->names_only)
        scan_add(scan, number_format_double(digits, element->score));
}

static void run_zscan(struct call *call) {
    struct scan scan;
    struct entry entry;
    if (!scan_parse_cursor(call, call->argv[2], &scan) || !call_read(call, call->argv[1], TYPE_ZSET, &entry) ||
        (entry.object && !scan_parse_options(&scan, 3, SCAN_ALLOWS_NOSCORES)))
        return;
    scan_begin(&scan);
    scan_end(&scan, entry.object ? zset_scan(entry.object, scan.cursor, scan.count, add_to_scan, &scan) : 0);
}

enum {
    ADDS = COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST,
    LOOKS_UP = COMMAND_READONLY | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"zadd",
     run_zadd,
     -4,
     ADDS,
     {KEY(1, KEY_UPDATED)},
     "key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]",
     "Adds members, or changes their scores."},
    {"zincrby", run_zincrby, 4, ADDS, {KEY(1, KEY_READ_UPDATED)}, "key increment member", "Adds to a member's score."},
    {"zrem",
     run_zrem,
     -3,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_TRIMMED)},
     "key member [member ...]",
     "Removes members."},
    {"zcard", run_zcard, 2, LOOKS_UP, {KEY(1, KEY_INSPECTED)}, "key", "Counts the members."},
    {"zscore", run_zscore, 3, LOOKS_UP, {KEY(1, KEY_READ)}, "key member", "Returns a member's score."},
    {"zmscore",
     run_zmscore,
     -3,
     LOOKS_UP,
     {KEY(1, KEY_READ)},
     "key member [member ...]",
     "Returns the scores of members."},
    {"zrank", run_zrank, -3, LOOKS_UP, {KEY(1, KEY_READ)}, "key member [WITHSCORE]", "Counts the members before one."},
    {"zrevrank",
     run_zrevrank,
     -3,
     LOOKS_UP,
     {KEY(1, KEY_READ)},
     "key member [WITHSCORE]",
     "Counts the members after one."},
    {"zrandmember",
     run_zrandmember,
     -2,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key [count [WITHSCORES]]",
     "Returns random members; with a negative count they may repeat."},
    {"zscan",
     run_zscan,
     -3,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key cursor [MATCH pattern] [COUNT count] [NOSCORES]",
     "Goes through the members in steps."},
};

void zsets_install(struct instance *instance) {
    command_table_add(instance->commands, ZSETS_GROUP, command_rows, COUNT_OF(command_rows), NULL);
}
