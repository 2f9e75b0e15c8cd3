/* The commands that take elements from an end of a list, and their blocking forms. */
#include "commands/common/multi_pop.h"
#include "commands/installers.h"
#include "commands/lists/lists.h"
#include "keyspace/room.h"
#include "memory/buffer.h"
#include "runtime/blocking.h"
#include "runtime/quota_check.h"

static const char *const end_words[] = {[LIST_HEAD] = "left", [LIST_TAIL] = "right"};

static const char *pop_event(enum list_end end) {
    return end == LIST_HEAD ? "lpop" : "rpop";
}

static struct slice pop_command(enum list_end end) {
    return end == LIST_HEAD ? SLICE("LPOP") : SLICE("RPOP");
}

static void drop(struct call *call, struct entry *entry, enum list_end end, size_t count) {
    keyspace_edit(call->keyspace, entry, TYPE_LIST);
    list_drop(call->memory, &entry->object, end, count);
    call_commit(call, entry, CHANGE_LIST, pop_event(end));
}

static void pop_one(struct call *call, struct entry *entry, enum list_end end) {
    lists_reply_elements(call, entry->object, end, 0, 1);
    drop(call, entry, end, 1);
}

/* Replies with an array, and returns its length. */
static size_t pop_some(struct call *call, struct entry *entry, enum list_end end, size_t limit) {
    size_t count = MIN(limit, list_count(entry->object));
    reply_array(call->out, count);
    lists_reply_elements(call, entry->object, end, 0, count);
    if (count > 0)
        drop(call, entry, end, count);
    return count;
}

static void pop(struct call *call, enum list_end end) {
    if (call->argc > 3) {
        call_arity_error(call);
        return;
    }
    bool counted = call->argc == 3;
    int64_t count = 1;
    struct entry entry;
    if ((counted && !call_integer_between(call, call->argv[2], 0, INT64_MAX, &count,
                                          "ERR value is out of range, must be positive")) ||
        !call_write(call, call->argv[1], TYPE_LIST, &entry))
        return;
    if (!entry.object)
        (counted ? reply_null_array : reply_null)(call->out);
    else if (counted)
        pop_some(call, &entry, end, (size_t)count);
    else
        pop_one(call, &entry, end);
}

static void run_lpop(struct call *call) {
    pop(call, LIST_HEAD);
}

static void run_rpop(struct call *call) {
    pop(call, LIST_TAIL);
}

static void blocking_pop(struct call *call, enum list_end end) {
    int64_t timeout_ms;
    struct entry entry;
    if (!blocking_parse_timeout(call, call->argv[call->argc - 1], &timeout_ms) ||
        !multi_pop_find(call, call->argv + 1, call->argc - 2, TYPE_LIST, timeout_ms, &entry))
        return;
    reply_array(call->out, 2);
    reply_bulk(call->out, entry.key);
    pop_one(call, &entry, end);
    call_propagate(call, (struct slice[]){pop_command(end), entry.key}, 2);
}

static void run_blpop(struct call *call) {
    blocking_pop(call, LIST_HEAD);
}

static void run_brpop(struct call *call) {
    blocking_pop(call, LIST_TAIL);
}

static void pop_from_any(struct call *call, bool blocks) {
    struct multi_pop request;
    struct entry entry;
    if (!multi_pop_begin(call, blocks, end_words, TYPE_LIST, &request, &entry))
        return;
    enum list_end end = (enum list_end)request.side;
    multi_pop_propagate(call, pop_command(end), entry.key, pop_some(call, &entry, end, request.count));
}

static void run_lmpop(struct call *call) {
    pop_from_any(call, false);
}

static void run_blmpop(struct call *call) {
    pop_from_any(call, true);
}

static struct slice peek(struct list_reader *reader, const struct object *list, enum list_end end) {
    list_read_from(reader, list, end, 0);
    return list_next(reader);
}

/* A move holds its element twice for a moment, and three times within one list. Making room may evict the source. */
static bool find_source(struct call *call, enum list_end from, struct entry *source) {
    if (!call_write(call, call->argv[1], TYPE_LIST, source))
        return false;
    if (!source->object)
        return true;
    struct list_reader reader;
    size_t bytes = peek(&reader, source->object, from).length * (slice_equal(call->argv[1], call->argv[2]) ? 2 : 1);
    if (!slice_equal(call->argv[1], call->argv[2]) && !quota_allow_growth(call, call->argv[2], 0, bytes))
        return false;
    return bytes <= room_free_bytes(call->keyspace) ||
           (call_make_room(call, bytes) && call_write(call, call->argv[1], TYPE_LIST, source));
}

/* Returns whether an element moved. */
static bool move(struct call *call, enum list_end from, enum list_end to, int64_t timeout_ms) {
    struct entry source, target;
    if (!find_source(call, from, &source))
        return false;
    if (!source.object) {
        if (call->nested || timeout_ms == NEVER_BLOCKS)
            reply_null(call->out);
        else
            blocking_wait(call, call->argv + 1, 1, TYPE_LIST, timeout_ms);
        return false;
    }
    if (!call_write(call, call->argv[2], TYPE_LIST, &target))
        return false;
    struct list_reader reader;
    struct slice element = peek(&reader, source.object, from);
    reply_bulk(call->out, element);
    bool rotates = source.object == target.object;
    struct buffer copy = {.memory = call->memory};
    if (rotates) {
        buffer_append(&copy, element.data, element.length);
        element = buffer_slice(&copy);
    }
    keyspace_edit(call->keyspace, &target, TYPE_LIST);
    list_push(call->memory, &target.object, to, element);
    call_commit(call, &target, CHANGE_LIST, lists_push_event(to));
    buffer_free(&copy);
    drop(call, rotates ? &target : &source, from, 1);
    call->instance->stats.changes--; /* the push and the pop count as one */
    return true;
}

static bool parse_end(struct call *call, struct slice word, enum list_end *end) {
    *end = slice_is(word, end_words[LIST_HEAD]) ? LIST_HEAD : LIST_TAIL;
    if (slice_is(word, end_words[*end]))
        return true;
    call_syntax_error(call);
    return false;
}

static void run_lmove(struct call *call) {
    enum list_end from, to;
    if (parse_end(call, call->argv[3], &from) && parse_end(call, call->argv[4], &to))
        move(call, from, to, NEVER_BLOCKS);
}

static void run_blmove(struct call *call) {
    const struct slice *argv = call->argv;
    enum list_end from, to;
    int64_t timeout_ms;
    if (parse_end(call, argv[3], &from) && parse_end(call, argv[4], &to) &&
        blocking_parse_timeout(call, argv[5], &timeout_ms) && move(call, from, to, timeout_ms))
        call_propagate(call, (struct slice[]){SLICE("LMOVE"), argv[1], argv[2], argv[3], argv[4]}, 5);
}

static void run_rpoplpush(struct call *call) {
    move(call, LIST_TAIL, LIST_HEAD, NEVER_BLOCKS);
}

static void run_brpoplpush(struct call *call) {
    int64_t timeout_ms;
    if (blocking_parse_timeout(call, call->argv[3], &timeout_ms) && move(call, LIST_TAIL, LIST_HEAD, timeout_ms))
        call_propagate(call, (struct slice[]){SLICE("RPOPLPUSH"), call->argv[1], call->argv[2]}, 3);
}

enum {
    BLOCKS = COMMAND_WRITE | COMMAND_BLOCKING
};

static const struct command_row command_rows[] = {
    {"lpop",
     run_lpop,
     -2,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_POPPED)},
     "key [count]",
     "Takes elements from the head."},
    {"rpop",
     run_rpop,
     -2,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_POPPED)},
     "key [count]",
     "Takes elements from the tail."},
    {"lmpop",
     run_lmpop,
     -4,
     COMMAND_WRITE,
     {COUNTED_KEYS(1, KEY_POPPED)},
     "numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     "Takes elements from the first list that exists."},
    {"lmove",
     run_lmove,
     5,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(1, KEY_POPPED), KEY(2, KEY_ADDED_TO)},
     "source destination LEFT|RIGHT LEFT|RIGHT",
     "Moves an element from an end of one list to an end of another."},
    {"rpoplpush",
     run_rpoplpush,
     3,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(1, KEY_POPPED), KEY(2, KEY_ADDED_TO)},
     "source destination",
     "Moves the last element of one list to the head of another."},
    {"blpop",
     run_blpop,
     -3,
     BLOCKS,
     {KEY_RANGE(1, -2, 1, KEY_POPPED)},
     "key [key ...] timeout",
     "Takes the first element of the first list that exists, or waits for one."},
    {"brpop",
     run_brpop,
     -3,
     BLOCKS,
     {KEY_RANGE(1, -2, 1, KEY_POPPED)},
     "key [key ...] timeout",
     "Takes the last element of the first list that exists, or waits for one."},
    {"blmpop",
     run_blmpop,
     -5,
     BLOCKS,
     {COUNTED_KEYS(2, KEY_POPPED)},
     "timeout numkeys key [key ...] LEFT|RIGHT [COUNT count]",
     "As LMPOP, but waits for an element."},
    {"blmove",
     run_blmove,
     6,
     BLOCKS | COMMAND_GROWS,
     {KEY(1, KEY_POPPED), KEY(2, KEY_ADDED_TO)},
     "source destination LEFT|RIGHT LEFT|RIGHT timeout",
     "As LMOVE, but waits for an element."},
    {"brpoplpush",
     run_brpoplpush,
     4,
     BLOCKS | COMMAND_GROWS,
     {KEY(1, KEY_POPPED), KEY(2, KEY_ADDED_TO)},
     "source destination timeout",
     "As RPOPLPUSH, but waits for an element."},
};

void lists_install_pops(struct instance *instance) {
    command_table_add(instance->commands, "list", command_rows, COUNT_OF(command_rows), NULL);
}
