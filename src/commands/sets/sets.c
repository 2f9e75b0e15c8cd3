
#include "commands/common/dictionaries.h"
#include "commands/installers.h"
#include "memory/buffer.h"
#include "runtime/quota_check.h"
#include "types/dictionary/sample.h"
#include "types/dictionary/set.h"
#include "types/members/members.h"

enum {
    POP_BATCH = 1024 /* members to one SREM for the followers */
};

static void run_sadd(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_SET, &entry))
        return;
    int64_t added = 0;
    keyspace_edit(call->keyspace, &entry, TYPE_SET);
    for (size_t i = 2; i < call->argc; i++)
        added += set_add(call->memory, &entry.object, call->argv[i]);
    call_commit(call, &entry, CHANGE_SET, added ? "sadd" : NULL);
    reply_integer(call->out, added);
}

static void run_srem(struct call *call) {
    struct entry entry;
    if (call_write(call, call->argv[1], TYPE_SET, &entry))
        dictionaries_remove(call, &entry, CHANGE_SET, "srem");
}

static bool holds(const struct entry *entry, struct slice member) {
    return entry->object && set_contains(entry->object, member);
}

static void run_smove(struct call *call) {
    struct entry source, destination;
    struct slice member = call->argv[3];
    if (!call_write(call, call->argv[1], TYPE_SET, &source) ||
        (source.object && !call_write(call, call->argv[2], TYPE_SET, &destination)))
        return;
    bool found = holds(&source, member);
    if (found && source.object != destination.object) {
        if (!quota_allow_growth(call, destination.key, 0, member.length))
            return;
        struct element moved = {.member = member, .deadline_ms = members_deadline(source.object, member)};
        keyspace_edit(call->keyspace, &source, TYPE_SET);
        dictionary_remove(call->memory, &source.object, member);
        call_commit(call, &source, CHANGE_SET, "srem");
        keyspace_edit(call->keyspace, &destination, TYPE_SET);
        bool added = members_add(call->memory, &destination.object, &moved);
        call_commit(call, &destination, CHANGE_SET, added ? "sadd" : NULL);
    }
    reply_integer(call->out, found);
}

static void run_sismember(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_SET, &entry))
        reply_integer(call->out, holds(&entry, call->argv[2]));
}

static void run_smismember(struct call *call) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_SET, &entry))
        return;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_integer(call->out, holds(&entry, call->argv[i]));
}

static void run_scard(struct call *call) {
    dictionaries_run_count(call, TYPE_SET);
}

static void reply_members(struct call *call, const struct object *set) {
    reply_set(call->out, dictionaries_count(call, set));
    dictionaries_reply_all(call, set, PART_MEMBER);
}

static void run_smembers(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_SET, &entry))
        reply_members(call, entry.object);
}

static void run_sscan(struct call *call) {
    dictionaries_run_scan(call, TYPE_SET);
}

static void run_srandmember(struct call *call) {
    int64_t count;
    if (call->argc == 2)
        dictionaries_run_pick(call, TYPE_SET);
    else if (call->argc > 3)
        call_syntax_error(call);
    else if (call_integer_between(call, call->argv[2], -INT64_MAX, INT64_MAX, &count, NULL))
        dictionaries_run_sample(call, TYPE_SET, count, PART_MEMBER);
}

/* An SREM in the making. The members' bytes lie one after another in `bytes`, which may yet move. */
struct popped {
    struct buffer bytes;
    size_t argc;
    struct slice argv[2 + POP_BATCH];
};

static void keep_member(void *context, const struct element *element) {
    struct popped *popped = context;
    buffer_append(&popped->bytes, element->member.data, element->member.length);
    popped->argv[popped->argc++].length = element->member.length;
}

static void pop_batch(struct call *call, struct object **set, size_t count) {
    struct popped popped;
    popped.bytes = (struct buffer){.memory = call->memory, .kind = MEMORY_BUFFER};
    popped.argv[0] = SLICE("SREM");
    popped.argv[1] = call->argv[1];
    popped.argc = 2;
    struct sample sample = {.random = keyspace_random(call->keyspace), .count = count, .distinct = true};
    dictionary_sample(call->memory, *set, &sample, keep_member, &popped);
    const char *next = buffer_slice(&popped.bytes).data;
    for (struct slice *member = popped.argv + 2; member < popped.argv + popped.argc; member++) {
        member->data = next;
        next += member->length;
        reply_bulk(call->out, *member);
        dictionary_remove(call->memory, set, *member);
    }
    call_propagate(call, popped.argv, popped.argc);
    buffer_free(&popped.bytes);
}

static void pop_some(struct call *call, struct entry *entry, size_t count) {
    keyspace_edit(call->keyspace, entry, TYPE_SET);
    for (size_t done = 0; done < count; done += POP_BATCH)
        pop_batch(call, &entry->object, MIN(count - done, POP_BATCH));
    call_commit(call, entry, CHANGE_SET, "spop");
}

static void pop_all(struct call *call, struct entry *entry) {
    reply_members(call, entry->object);
    keyspace_delete(call->keyspace, entry);
    call_changed(call, CHANGE_SET, "spop", entry->key);
    call_changed(call, CHANGE_GENERIC, "del", entry->key);
    struct slice effect[] = {SLICE("DEL"), entry->key};
    call_propagate(call, effect, COUNT_OF(effect));
}

static void pop_counted(struct call *call) {
    int64_t count;
    struct entry entry;
    if (!call_integer_between(call, call->argv[2], 0, INT64_MAX, &count,
                              "ERR value is out of range, must be positive") ||
        !call_write(call, call->argv[1], TYPE_SET, &entry))
        return;
    if (!entry.object || !count) {
        reply_set(call->out, 0);
    } else if ((size_t)count >= dictionary_count(entry.object)) {
        pop_all(call, &entry);
    } else {
        reply_set(call->out, (size_t)count);
        pop_some(call, &entry, (size_t)count);
    }
}

static void pop_one(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_SET, &entry))
        return;
    if (entry.object)
        pop_some(call, &entry, 1);
    else
        reply_null(call->out);
}

static void run_spop(struct call *call) {
    if (call->argc == 2)
        pop_one(call);
    else if (call->argc == 3)
        pop_counted(call);
    else
        call_syntax_error(call);
}

enum {
    EDITS = COMMAND_WRITE | COMMAND_FAST,
    PEEKS = COMMAND_READONLY | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"sadd", run_sadd, -3, EDITS | COMMAND_GROWS, {KEY(1, KEY_ADDED_TO)}, "key member [member ...]", "Adds members."},
    {"srem", run_srem, -3, EDITS, {KEY(1, KEY_TRIMMED)}, "key member [member ...]", "Removes members."},
    {"smove",
     run_smove,
     4,
     EDITS,
     {KEY(1, KEY_POPPED), KEY(2, KEY_ADDED_TO)},
     "source destination member",
     "Moves a member to another set."},
    {"spop", run_spop, -2, EDITS, {KEY(1, KEY_POPPED)}, "key [count]", "Removes and returns random members."},
    {"sismember", run_sismember, 3, PEEKS, {KEY(1, KEY_INSPECTED)}, "key member", "Says whether a member exists."},
    {"smismember",
     run_smismember,
     -3,
     PEEKS,
     {KEY(1, KEY_READ)},
     "key member [member ...]",
     "Says which members exist."},
    {"scard", run_scard, 2, PEEKS, {KEY(1, KEY_INSPECTED)}, "key", "Counts the members."},
    {"smembers", run_smembers, 2, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key", "Returns all members."},
    {"srandmember",
     run_srandmember,
     -2,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key [count]",
     "Returns random members."},
    {"sscan",
     run_sscan,
     -3,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key cursor [MATCH pattern] [COUNT count]",
     "Returns the members a few at a time."},
};

void sets_install(struct instance *instance) {
    command_table_add(instance->commands, "set", command_rows, COUNT_OF(command_rows), NULL);
}
