/* The commands that take members from an end of a sorted set, and their blocking forms. */
#include "commands/common/multi_pop.h"
#include "commands/installers.h"
#include "commands/zsets/zsets.h"
#include "runtime/blocking.h"

static const char *const end_words[] = {[ZSET_ASCENDING] = "min", [ZSET_DESCENDING] = "max"};

static struct slice pop_command(enum zset_direction direction) {
    return direction == ZSET_ASCENDING ? SLICE("ZPOPMIN") : SLICE("ZPOPMAX");
}

static struct ranks ranks_at_end(const struct entry *entry, enum zset_direction direction, size_t limit) {
    size_t length = zsets_length_of(entry), count = MIN(limit, length);
    return (struct ranks){direction == ZSET_ASCENDING ? 0 : length - count, count};
}

static void drop(struct call *call, struct entry *entry, enum zset_direction direction, struct ranks ranks) {
    zsets_remove(call, entry, ranks, direction == ZSET_ASCENDING ? "zpopmin" : "zpopmax");
}

/* Replies with an array, and returns how many members it has. */
static size_t pop_some(struct call *call, struct entry *entry, enum zset_direction direction, size_t limit,
                       enum zsets_layout layout) {
    struct ranks ranks = ranks_at_end(entry, direction, limit);
    zsets_reply(call, entry->object, ranks, direction, layout);
    if (ranks.count > 0)
        drop(call, entry, direction, ranks);
    return ranks.count;
}

static void pop(struct call *call, enum zset_direction direction) {
    if (call->argc > 3) {
        call_syntax_error(call);
        return;
    }
    bool counted = call->argc == 3;
    int64_t count = 1;
    struct entry entry;
    if ((counted && !call_integer_between(call, call->argv[2], 0, INT64_MAX, &count,
                                          "ERR value is out of range, must be positive")) ||
        !call_write(call, call->argv[1], TYPE_ZSET, &entry))
        return;
    pop_some(call, &entry, direction, (size_t)count, counted ? zsets_layout_for(call, true) : ZSETS_FLAT);
}

static void run_zpopmin(struct call *call) {
    pop(call, ZSET_ASCENDING);
}

static void run_zpopmax(struct call *call) {
    pop(call, ZSET_DESCENDING);
}

static void blocking_pop(struct call *call, enum zset_direction direction) {
    int64_t timeout_ms;
    struct entry entry;
    if (!blocking_parse_timeout(call, call->argv[call->argc - 1], &timeout_ms) ||
        !multi_pop_find(call, call->argv + 1, call->argc - 2, TYPE_ZSET, timeout_ms, &entry))
        return;
    struct ranks ranks = ranks_at_end(&entry, direction, 1);
    struct zset_reader reader;
    double score;
    zsets_read(&reader, entry.object, ranks, direction);
    reply_array(call->out, 3);
    reply_bulk(call->out, entry.key);
    reply_bulk(call->out, zset_next(&reader, &score));
    reply_double(call->out, score);
    drop(call, &entry, direction, ranks);
    call_propagate(call, (struct slice[]){pop_command(direction), entry.key}, 2);
}

static void run_bzpopmin(struct call *call) {
    blocking_pop(call, ZSET_ASCENDING);
}

static void run_bzpopmax(struct call *call) {
    blocking_pop(call, ZSET_DESCENDING);
}

static void pop_from_any(struct call *call, bool blocks) {
    struct multi_pop request;
    struct entry entry;
    if (!multi_pop_begin(call, blocks, end_words, TYPE_ZSET, &request, &entry))
        return;
    enum zset_direction direction = (enum zset_direction)request.side;
    multi_pop_propagate(call, pop_command(direction), entry.key,
                        pop_some(call, &entry, direction, request.count, ZSETS_PAIRS));
}

static void run_zmpop(struct call *call) {
    pop_from_any(call, false);
}

static void run_bzmpop(struct call *call) {
    pop_from_any(call, true);
}

enum {
    POPS = COMMAND_WRITE | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"zpopmin",
     run_zpopmin,
     -2,
     POPS,
     {KEY(1, KEY_POPPED)},
     "key [count]",
     "Takes the members with the lowest scores."},
    {"zpopmax",
     run_zpopmax,
     -2,
     POPS,
     {KEY(1, KEY_POPPED)},
     "key [count]",
     "Takes the members with the highest scores."},
    {"zmpop",
     run_zmpop,
     -4,
     COMMAND_WRITE,
     {COUNTED_KEYS(1, KEY_POPPED)},
     "numkeys key [key ...] MIN|MAX [COUNT count]",
     "Takes members from the first sorted set that exists."},
    {"bzpopmin",
     run_bzpopmin,
     -3,
     POPS | COMMAND_BLOCKING,
     {KEY_RANGE(1, -2, 1, KEY_POPPED)},
     "key [key ...] timeout",
     "Takes the lowest member of the first sorted set that exists, or waits for one."},
    {"bzpopmax",
     run_bzpopmax,
     -3,
     POPS | COMMAND_BLOCKING,
     {KEY_RANGE(1, -2, 1, KEY_POPPED)},
     "key [key ...] timeout",
     "Takes the highest member of the first sorted set that exists, or waits for one."},
    {"bzmpop",
     run_bzmpop,
     -5,
     COMMAND_WRITE | COMMAND_BLOCKING,
     {COUNTED_KEYS(2, KEY_POPPED)},
     "timeout numkeys key [key ...] MIN|MAX [COUNT count]",
     "As ZMPOP, but waits for a member."},
};

void zsets_install_pops(struct instance *instance) {
    command_table_add(instance->commands, ZSETS_GROUP, command_rows, COUNT_OF(command_rows), NULL);
}
