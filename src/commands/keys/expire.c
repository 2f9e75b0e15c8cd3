/* The commands that set, read and clear a key's deadline. */
#include "base/number.h"
#include "commands/common/deadline.h"
#include "commands/installers.h"
#include "commands/keys/keys.h"
#include "keyspace/expiry/timeline.h"

enum expire_condition {
    IF_NONE = 1 << 0,
    IF_ANY = 1 << 1,
    IF_LATER = 1 << 2,
    IF_EARLIER = 1 << 3
};

enum {
    TTL_OF_ABSENT_KEY = -2,
    TTL_WITHOUT_DEADLINE = -1
};

void keys_expire(struct call *call, struct entry *entry, int64_t deadline_ms) {
    if (UNLIKELY(deadline_has_passed(call, deadline_ms))) {
        keyspace_expire_now(call->keyspace, entry);
        call_count_changes(call, 1);
        call->propagated = true; /* as the DEL of any expiry */
        return;
    }
    keyspace_set_deadline(call->keyspace, entry, deadline_ms);
    call_changed(call, CHANGE_GENERIC, "expire", entry->key);
    if (call_has_followers(call)) {
        char digits[NUMBER_INTEGER_SIZE];
        struct slice unix_ms = deadline_format(call, object_deadline(entry->object), digits);
        call_propagate(call, (struct slice[]){SLICE("PEXPIREAT"), entry->key, unix_ms}, 3);
    }
}

bool keys_persist(struct call *call, struct entry *entry) {
    if (!object_has_deadline(entry->object))
        return false;
    keyspace_set_deadline(call->keyspace, entry, NO_DEADLINE);
    call_changed(call, CHANGE_GENERIC, "persist", entry->key);
    call_propagate(call, (struct slice[]){SLICE("PERSIST"), entry->key}, 2);
    return true;
}

static unsigned condition_named(struct slice word) {
    if (slice_is(word, "nx"))
        return IF_NONE;
    if (slice_is(word, "xx"))
        return IF_ANY;
    if (slice_is(word, "gt"))
        return IF_LATER;
    return slice_is(word, "lt") ? IF_EARLIER : 0;
}

static bool parse_conditions(struct call *call, unsigned *conditions) {
    for (size_t i = 3; i < call->argc; i++) {
        unsigned condition = condition_named(call->argv[i]);
        if (!condition) {
            call_error(call, "ERR Unsupported option %.*s", CALL_SHOWN(call->argv[i]));
            return false;
        }
        *conditions |= condition;
    }
    if (*conditions & IF_NONE && *conditions != IF_NONE)
        call_error(call, "ERR NX and XX, GT or LT options at the same time are not compatible");
    else if (*conditions & IF_LATER && *conditions & IF_EARLIER)
        call_error(call, "ERR GT and LT options at the same time are not compatible");
    else
        return true;
    return false;
}

/* No deadline counts as later than any, as NO_DEADLINE is. */
static unsigned conditions_met(int64_t old_ms, int64_t new_ms) {
    return (old_ms == NO_DEADLINE ? IF_NONE : IF_ANY) | (new_ms > old_ms ? IF_LATER : 0) |
           (new_ms < old_ms ? IF_EARLIER : 0);
}

static void expire(struct call *call, enum deadline_unit unit) {
    unsigned conditions = 0;
    int64_t deadline_ms;
    if (!parse_conditions(call, &conditions) || !deadline_parse(call, call->argv[2], unit, INT64_MIN, &deadline_ms))
        return;
    struct entry entry;
    bool applies = call_find_key(call, call->argv[1], &entry) &&
                   (!conditions || !(conditions & ~conditions_met(object_deadline(entry.object), deadline_ms)));
    if (applies) {
        int64_t latest_ms = conditions & IF_EARLIER ? object_deadline(entry.object) - 1 : NO_DEADLINE;
        deadline_ms = deadline_jitter(call, &entry, unit, deadline_ms);
        keys_expire(call, &entry, MIN(deadline_ms, latest_ms));
    }
    reply_integer(call->out, applies);
}

static void run_expire(struct call *call) {
    expire(call, DEADLINE_EX);
}

static void run_pexpire(struct call *call) {
    expire(call, DEADLINE_PX);
}

static void run_expireat(struct call *call) {
    expire(call, DEADLINE_EXAT);
}

static void run_pexpireat(struct call *call) {
    expire(call, DEADLINE_PXAT);
}

static void run_persist(struct call *call) {
    struct entry entry;
    reply_integer(call->out, call_find_key(call, call->argv[1], &entry) && keys_persist(call, &entry));
}

static int64_t deadline_in(const struct call *call, int64_t deadline_ms, enum deadline_unit unit) {
    int64_t now_ms = timeline_now(call->keyspace);
    int64_t ms = unit == DEADLINE_EXAT || unit == DEADLINE_PXAT ? timeline_to_unix(call->keyspace, deadline_ms)
                                                                : MAX(deadline_ms, now_ms) - now_ms;
    return unit == DEADLINE_EX || unit == DEADLINE_EXAT ? ms / 1000 + (ms % 1000 >= 500) : ms;
}

static void reply_deadline(struct call *call, enum deadline_unit unit) {
    struct entry entry;
    if (!keys_inspect(call, call->argv[1], &entry))
        reply_integer(call->out, TTL_OF_ABSENT_KEY);
    else if (!object_has_deadline(entry.object))
        reply_integer(call->out, TTL_WITHOUT_DEADLINE);
    else
        reply_integer(call->out, deadline_in(call, object_deadline(entry.object), unit));
}

static void run_ttl(struct call *call) {
    reply_deadline(call, DEADLINE_EX);
}

static void run_pttl(struct call *call) {
    reply_deadline(call, DEADLINE_PX);
}

static void run_expiretime(struct call *call) {
    reply_deadline(call, DEADLINE_EXAT);
}

static void run_pexpiretime(struct call *call) {
    reply_deadline(call, DEADLINE_PXAT);
}

enum {
    READS = COMMAND_READONLY | COMMAND_FAST,
    WRITES = COMMAND_WRITE | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"expire",
     run_expire,
     -3,
     WRITES,
     {KEY(1, KEY_UPDATED)},
     "key seconds [NX|XX|GT|LT]",
     "Sets a key's TTL in seconds."},
    {"pexpire",
     run_pexpire,
     -3,
     WRITES,
     {KEY(1, KEY_UPDATED)},
     "key milliseconds [NX|XX|GT|LT]",
     "Sets a key's TTL in milliseconds."},
    {"expireat",
     run_expireat,
     -3,
     WRITES,
     {KEY(1, KEY_UPDATED)},
     "key unix-time-seconds [NX|XX|GT|LT]",
     "Sets a key's deadline in Unix seconds."},
    {"pexpireat",
     run_pexpireat,
     -3,
     WRITES,
     {KEY(1, KEY_UPDATED)},
     "key unix-time-milliseconds [NX|XX|GT|LT]",
     "Sets a key's deadline in Unix milliseconds."},
    {"persist", run_persist, 2, WRITES, {KEY(1, KEY_UPDATED)}, "key", "Clears a key's deadline."},
    {"ttl", run_ttl, 2, READS, {KEY(1, KEY_READ)}, "key", "Returns a key's TTL in seconds."},
    {"pttl", run_pttl, 2, READS, {KEY(1, KEY_READ)}, "key", "Returns a key's TTL in milliseconds."},
    {"expiretime", run_expiretime, 2, READS, {KEY(1, KEY_READ)}, "key", "Returns a key's deadline in Unix seconds."},
    {"pexpiretime",
     run_pexpiretime,
     2,
     READS,
     {KEY(1, KEY_READ)},
     "key",
     "Returns a key's deadline in Unix milliseconds."},
};

void keys_install_expire(struct instance *instance) {
    command_table_add(instance->commands, "generic", command_rows, COUNT_OF(command_rows), NULL);
}
