#include "commands/lists/lists.h"

#include <inttypes.h>

#include "commands/common/trimming.h"
#include "commands/installers.h"
#include "runtime/long_reply.h"

struct list_reply {
    struct long_reply base;
    enum list_end from;
    size_t skipped, count;
};

static bool write_elements(struct long_reply *base) {
    struct list_reply *reply = CONTAINER_OF(base, struct list_reply, base);
    struct list_reader reader;
    list_read_from(&reader, base->values[0], reply->from, reply->skipped);
    size_t count = 0;
    for (size_t bytes = 0; count < reply->count && bytes < LONG_REPLY_STEP_BYTES; count++) {
        struct slice element = list_next(&reader);
        long_reply_bulk(base, element);
        bytes += element.length + LONG_REPLY_ELEMENT_BYTES;
    }
    reply->skipped += count;
    reply->count -= count;
    return reply->count;
}

void lists_reply_elements(struct call *call, const struct object *list, enum list_end from, size_t skipped,
                          size_t count) {
    struct list_reply reply = {{.write = write_elements, .values = &list, .value_count = 1}, from, skipped, count};
    long_reply_run(call, &reply.base, sizeof reply);
}

static void push(struct call *call, enum list_end end, bool creates) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_LIST, &entry))
        return;
    if (!entry.object && !creates) {
        reply_integer(call->out, 0);
        return;
    }
    keyspace_edit(call->keyspace, &entry, TYPE_LIST);
    for (size_t i = 2; i < call->argc; i++)
        list_push(call->memory, &entry.object, end, call->argv[i]);
    reply_integer(call->out, (int64_t)list_count(entry.object));
    call_commit(call, &entry, CHANGE_LIST, lists_push_event(end));
}

static void run_lpush(struct call *call) {
    push(call, LIST_HEAD, true);
}

static void run_rpush(struct call *call) {
    push(call, LIST_TAIL, true);
}

static void run_lpushx(struct call *call) {
    push(call, LIST_HEAD, false);
}

static void run_rpushx(struct call *call) {
    push(call, LIST_TAIL, false);
}

static size_t length_of(const struct entry *entry) {
    return entry->object ? list_count(entry->object) : 0;
}

static void run_llen(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_LIST, &entry))
        reply_integer(call->out, (int64_t)length_of(&entry));
}

/* Counts a negative index from the tail, and returns whether the list has it. */
static bool resolve_index(const struct object *list, int64_t *index) {
    int64_t length = (int64_t)list_count(list);
    if (*index < 0)
        *index += length;
    return *index >= 0 && *index < length;
}

static void run_lindex(struct call *call) {
    struct entry entry;
    int64_t index = 0;
    if (!call_read(call, call->argv[1], TYPE_LIST, &entry) ||
        (entry.object && !call_integer(call, call->argv[2], &index, NULL)))
        return;
    if (entry.object && resolve_index(entry.object, &index))
        lists_reply_elements(call, entry.object, LIST_HEAD, (size_t)index, 1);
    else
        reply_null(call->out);
}

static void run_lset(struct call *call) {
    struct entry entry;
    int64_t index;
    if (!call_write(call, call->argv[1], TYPE_LIST, &entry))
        return;
    if (!entry.object) {
        call_error(call, "ERR no such key");
        return;
    }
    if (!call_integer(call, call->argv[2], &index, NULL))
        return;
    if (!resolve_index(entry.object, &index)) {
        call_error(call, "ERR index out of range");
        return;
    }
    keyspace_edit(call->keyspace, &entry, TYPE_LIST);
    list_set(call->memory, &entry.object, (size_t)index, call->argv[3]);
    call_commit(call, &entry, CHANGE_LIST, "lset");
    reply_ok(call->out);
}

static void run_linsert(struct call *call) {
    bool after = slice_is(call->argv[2], "after");
    if (!after && !slice_is(call->argv[2], "before")) {
        call_syntax_error(call);
        return;
    }
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_LIST, &entry))
        return;
    if (!entry.object) {
        reply_integer(call->out, 0);
        return;
    }
    struct list_reader reader;
    list_read_from(&reader, entry.object, LIST_HEAD, 0);
    size_t length = list_count(entry.object), pivot = list_search(&reader, call->argv[3], length);
    if (pivot == length) {
        reply_integer(call->out, -1);
        return;
    }
    keyspace_edit(call->keyspace, &entry, TYPE_LIST);
    list_insert(call->memory, &entry.object, pivot + after, call->argv[4]);
    call_commit(call, &entry, CHANGE_LIST, "linsert");
    reply_integer(call->out, (int64_t)length + 1);
}

typedef bool typed_lookup(struct call *call, struct slice key, enum object_type type, struct entry *entry);

/* For "key start stop". */
static bool find_range(struct call *call, typed_lookup *look_up, struct entry *entry, struct ranks *range) {
    int64_t start, stop;
    if (!call_integer(call, call->argv[2], &start, NULL) || !call_integer(call, call->argv[3], &stop, NULL) ||
        !look_up(call, call->argv[1], TYPE_LIST, entry))
        return false;
    *range = ranks_between(start, stop, length_of(entry));
    return true;
}

static void run_lrange(struct call *call) {
    struct entry entry;
    struct ranks range;
    if (!find_range(call, call_read, &entry, &range))
        return;
    reply_array(call->out, range.count);
    if (range.count > 0)
        lists_reply_elements(call, entry.object, LIST_HEAD, range.first, range.count);
}

static void run_ltrim(struct call *call) {
    struct entry entry;
    struct ranks kept;
    if (!find_range(call, call_write, &entry, &kept))
        return;
    reply_ok(call->out);
    if (!entry.object || trimming_keep_few(call, &entry, &kept, 1, CHANGE_LIST, "ltrim"))
        return;
    keyspace_edit(call->keyspace, &entry, TYPE_LIST);
    list_drop(call->memory, &entry.object, LIST_HEAD, kept.first);
    list_drop(call->memory, &entry.object, LIST_TAIL, list_count(entry.object) - kept.count);
    call_commit(call, &entry, CHANGE_LIST, "ltrim");
}

static void run_lrem(struct call *call) {
    struct entry entry;
    int64_t count;
    if (!call_integer_between(call, call->argv[2], -INT64_MAX, INT64_MAX, &count, NULL) ||
        !call_write(call, call->argv[1], TYPE_LIST, &entry))
        return;
    size_t removed = 0;
    if (entry.object) {
        keyspace_edit(call->keyspace, &entry, TYPE_LIST);
        removed = list_remove_equal(call->memory, &entry.object, count < 0 ? LIST_TAIL : LIST_HEAD, call->argv[3],
                                    count ? (size_t)imaxabs(count) : SIZE_MAX);
        call_commit(call, &entry, CHANGE_LIST, removed ? "lrem" : NULL);
    }
    reply_integer(call->out, (int64_t)removed);
}

struct search {
    int64_t rank, count, length_max; /* `count` is -1 when not given; for it and `length_max` 0 means no limit */
};

static bool parse_search_option(struct call *call, struct slice name, struct slice value, struct search *search) {
    if (slice_is(name, "count"))
        return call_integer_between(call, value, 0, INT64_MAX, &search->count, "ERR COUNT can't be negative");
    if (slice_is(name, "maxlen"))
        return call_integer_between(call, value, 0, INT64_MAX, &search->length_max, "ERR MAXLEN can't be negative");
    if (!slice_is(name, "rank")) {
        call_syntax_error(call);
        return false;
    }
    if (!call_integer_between(call, value, -INT64_MAX, INT64_MAX, &search->rank, NULL))
        return false;
    if (search->rank == 0)
        call_error(call, "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use "
                         "negative to start from the end of the list");
    return search->rank != 0;
}

/* Replies with up to `limit` indexes, and returns how many. */
static size_t reply_positions(struct call *call, const struct object *list, const struct search *search, size_t limit) {
    size_t length = list_count(list), end = search->length_max ? MIN(length, (size_t)search->length_max) : length;
    size_t to_skip = (size_t)imaxabs(search->rank) - 1, found = 0;
    struct list_reader reader;
    list_read_from(&reader, list, search->rank < 0 ? LIST_TAIL : LIST_HEAD, 0);
    for (size_t passed = 0; found < limit; passed++) {
        passed += list_search(&reader, call->argv[2], end - passed);
        if (passed == end)
            break;
        if (to_skip > 0) {
            to_skip--;
        } else {
            reply_integer(call->out, (int64_t)(search->rank < 0 ? length - 1 - passed : passed));
            found++;
        }
    }
    return found;
}

static void run_lpos(struct call *call) {
    struct search search = {.rank = 1, .count = -1};
    for (size_t i = 3; i < call->argc; i += 2) {
        if (i + 1 == call->argc) {
            call_syntax_error(call);
            return;
        }
        if (!parse_search_option(call, call->argv[i], call->argv[i + 1], &search))
            return;
    }
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_LIST, &entry))
        return;
    if (search.count >= 0) {
        struct output_mark mark = output_leave_mark(call->out);
        size_t limit = search.count ? (size_t)search.count : SIZE_MAX;
        reply_array_at(call->out, mark, entry.object ? reply_positions(call, entry.object, &search, limit) : 0);
    } else if (!entry.object || reply_positions(call, entry.object, &search, 1) == 0) {
        reply_null(call->out);
    }
}

enum {
    GROWS = COMMAND_WRITE | COMMAND_GROWS
};

static const struct command_row command_rows[] = {
    {"lpush",
     run_lpush,
     -3,
     GROWS | COMMAND_FAST,
     {KEY(1, KEY_ADDED_TO)},
     "key element [element ...]",
     "Adds elements at the head."},
    {"rpush",
     run_rpush,
     -3,
     GROWS | COMMAND_FAST,
     {KEY(1, KEY_ADDED_TO)},
     "key element [element ...]",
     "Adds elements at the tail."},
    {"lpushx",
     run_lpushx,
     -3,
     GROWS | COMMAND_FAST,
     {KEY(1, KEY_ADDED_TO)},
     "key element [element ...]",
     "Adds elements at the head of a list that exists."},
    {"rpushx",
     run_rpushx,
     -3,
     GROWS | COMMAND_FAST,
     {KEY(1, KEY_ADDED_TO)},
     "key element [element ...]",
     "Adds elements at the tail of a list that exists."},
    {"llen", run_llen, 2, COMMAND_READONLY | COMMAND_FAST, {KEY(1, KEY_INSPECTED)}, "key", "Counts the elements."},
    {"lindex", run_lindex, 3, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key index", "Returns the element at an index."},
    {"lset", run_lset, 4, GROWS, {KEY(1, KEY_UPDATED)}, "key index element", "Replaces the element at an index."},
    {"linsert",
     run_linsert,
     5,
     GROWS,
     {KEY(1, KEY_ADDED_TO)},
     "key BEFORE|AFTER pivot element",
     "Adds an element beside another."},
    {"lrange", run_lrange, 4, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key start stop", "Returns a range of elements."},
    {"ltrim", run_ltrim, 4, COMMAND_WRITE, {KEY(1, KEY_TRIMMED)}, "key start stop", "Keeps only a range of elements."},
    {"lrem", run_lrem, 4, COMMAND_WRITE, {KEY(1, KEY_TRIMMED)}, "key count element", "Removes elements equal to one."},
    {"lpos",
     run_lpos,
     -3,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
     "Returns the indexes of elements equal to one."},
};

void lists_install(struct instance *instance) {
    command_table_add(instance->commands, "list", command_rows, COUNT_OF(command_rows), NULL);
}
