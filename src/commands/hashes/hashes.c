#include "commands/hashes/hashes.h"

#include <math.h>

#include "base/number.h"
#include "commands/common/dictionaries.h"
#include "commands/installers.h"
#include "keyspace/expiry/timeline.h"

bool hashes_write(struct call *call, struct field_list fields, struct entry *entry) {
    if (!call_write(call, call->argv[1], TYPE_HASH, entry))
        return false;
    if (UNLIKELY(entry->object && object_has_timed_fields(entry->object)))
        keyspace_expire_fields(call->keyspace, entry, fields.names, fields.count, fields.step);
    return true;
}

bool hashes_find(const struct call *call, const struct object *hash, struct slice field, struct element *element) {
    return hash_find_live(hash, field, timeline_due_before(call->keyspace), element);
}
#include "runtime/long_reply.h"

static void reply_field_value(struct call *call, const struct object *hash, struct slice field) {
    struct element element;
    if (hashes_find(call, hash, field, &element))
        reply_bulk(call->out, element.value);
    else
        reply_null(call->out);
}

static struct field_list fields_after_key(const struct call *call, size_t step) {
    return (struct field_list){call->argv + 2, (call->argc - 2) / step, step};
}

/* Returns how many fields are new, or -1 after an error. */
static int64_t set_fields(struct call *call, bool replaces) {
    if (call->argc % 2) {
        call_arity_error(call);
        return -1;
    }
    struct entry entry;
    if (!hashes_write(call, fields_after_key(call, 2), &entry))
        return -1;
    int64_t added = 0;
    keyspace_edit(call->keyspace, &entry, TYPE_HASH);
    for (size_t i = 2; i < call->argc; i += 2) {
        struct element element = {.member = call->argv[i], .value = call->argv[i + 1], .deadline_ms = NO_DEADLINE};
        added += dictionary_put(call->memory, &entry.object, &element, replaces);
    }
    call_commit(call, &entry, CHANGE_HASH, replaces || added ? "hset" : NULL);
    return added;
}

static void run_hset(struct call *call) {
    int64_t added = set_fields(call, true);
    if (added >= 0)
        reply_integer(call->out, added);
}

static void run_hsetnx(struct call *call) {
    int64_t added = set_fields(call, false);
    if (added >= 0)
        reply_integer(call->out, added);
}

static void run_hmset(struct call *call) {
    if (set_fields(call, true) >= 0)
        reply_ok(call->out);
}

static void run_hdel(struct call *call) {
    struct entry entry;
    if (hashes_write(call, fields_after_key(call, 1), &entry))
        dictionaries_remove(call, &entry, CHANGE_HASH, "hdel");
}

/* Finds the field of an increment. An absent one holds 0. */
static bool find_counter(struct call *call, struct entry *entry, struct element *counter) {
    if (!hashes_write(call, fields_after_key(call, 2), entry))
        return false;
    if (!hashes_find(call, entry->object, call->argv[2], counter))
        *counter = (struct element){.value = SLICE("0"), .deadline_ms = NO_DEADLINE};
    counter->member = call->argv[2];
    return true;
}

static void store_counter(struct call *call, struct entry *entry, const struct element *counter, const char *event) {
    keyspace_edit(call->keyspace, entry, TYPE_HASH);
    dictionary_put(call->memory, &entry->object, counter, true);
    call_commit(call, entry, CHANGE_HASH, event);
}

static void run_hincrby(struct call *call) {
    int64_t increment, number;
    struct entry entry;
    struct element counter;
    if (!call_integer(call, call->argv[3], &increment, NULL) || !find_counter(call, &entry, &counter) ||
        !call_integer(call, counter.value, &number, "ERR hash value is not an integer"))
        return;
    if (__builtin_add_overflow(number, increment, &number)) {
        call_error(call, "ERR increment or decrement would overflow");
        return;
    }
    char digits[NUMBER_INTEGER_SIZE];
    counter.value = number_format_integer(digits, number);
    store_counter(call, &entry, &counter, "hincrby");
    reply_integer(call->out, number);
}

/* Another machine may round a long double differently, so followers get the result. */
static void propagate_counter(struct call *call, const struct element *counter) {
    struct slice key = call->argv[1];
    struct slice plain[] = {SLICE("HSET"), key, counter->member, counter->value};
    struct slice timed[] = {SLICE("HSETEX"), key,           SLICE("KEEPTTL"), SLICE("FIELDS"), SLICE("1"),
                            counter->member, counter->value};
    if (counter->deadline_ms == NO_DEADLINE)
        call_propagate(call, plain, COUNT_OF(plain));
    else
        call_propagate(call, timed, COUNT_OF(timed));
}

static void run_hincrbyfloat(struct call *call) {
    long double increment, number;
    if (!number_parse_long_double(call->argv[3], &increment)) {
        call_error(call, "ERR value is not a valid float");
        return;
    }
    if (!isfinite(increment)) {
        call_error(call, "ERR value is NaN or Infinity");
        return;
    }
    struct entry entry;
    struct element counter;
    if (!find_counter(call, &entry, &counter))
        return;
    if (!number_parse_long_double(counter.value, &number)) {
        call_error(call, "ERR hash value is not a float");
        return;
    }
    if (!isfinite(number + increment)) {
        call_error(call, "ERR increment would produce NaN or Infinity");
        return;
    }
    char digits[NUMBER_LONG_DOUBLE_SIZE];
    counter.value = number_format_long_double(digits, number + increment);
    store_counter(call, &entry, &counter, "hincrbyfloat");
    propagate_counter(call, &counter);
    reply_bulk(call->out, counter.value);
}

static void run_hget(struct call *call) {
    struct entry entry;
    struct element field;
    if (!call_read(call, call->argv[1], TYPE_HASH, &entry))
        return;
    if (hash_find_live(entry.object, call->argv[2], timeline_due_before(call->keyspace), &field))
        long_reply_one_bulk(call, entry.object, field.value);
    else
        reply_null(call->out);
}

static void run_hmget(struct call *call) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_HASH, &entry))
        return;
    reply_array(call->out, call->argc - 2);
    for (size_t i = 2; i < call->argc; i++)
        reply_field_value(call, entry.object, call->argv[i]);
}

static void run_hexists(struct call *call) {
    struct entry entry;
    struct element element;
    if (call_read(call, call->argv[1], TYPE_HASH, &entry))
        reply_integer(call->out, hashes_find(call, entry.object, call->argv[2], &element));
}

static void run_hstrlen(struct call *call) {
    struct entry entry;
    struct element element;
    if (!call_read(call, call->argv[1], TYPE_HASH, &entry))
        return;
    bool found = hashes_find(call, entry.object, call->argv[2], &element);
    reply_integer(call->out, found ? (int64_t)element.value.length : 0);
}

static void run_hlen(struct call *call) {
    dictionaries_run_count(call, TYPE_HASH);
}

static void reply_whole_hash(struct call *call, void (*reply_header)(struct output *, size_t), unsigned parts) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_HASH, &entry))
        return;
    reply_header(call->out, dictionaries_count(call, entry.object));
    dictionaries_reply_all(call, entry.object, parts);
}

static void run_hkeys(struct call *call) {
    reply_whole_hash(call, reply_array, PART_MEMBER);
}

static void run_hvals(struct call *call) {
    reply_whole_hash(call, reply_array, PART_VALUE);
}

static void run_hgetall(struct call *call) {
    reply_whole_hash(call, reply_map, PART_MEMBER | PART_VALUE);
}

static void run_hscan(struct call *call) {
    dictionaries_run_scan(call, TYPE_HASH);
}

static void run_hrandfield(struct call *call) {
    if (call->argc == 2) {
        dictionaries_run_pick(call, TYPE_HASH);
        return;
    }
    int64_t count;
    if (!call_integer_between(call, call->argv[2], -INT64_MAX, INT64_MAX, &count, NULL))
        return;
    if (call->argc == 3)
        dictionaries_run_sample(call, TYPE_HASH, count, PART_MEMBER);
    else if (call->argc > 4 || !slice_is(call->argv[3], "withvalues"))
        call_syntax_error(call);
    else if (count < -INT64_MAX / 2 || count > INT64_MAX / 2)
        call_error(call, "ERR value is out of range");
    else
        dictionaries_run_sample(call, TYPE_HASH, count,
                                PART_MEMBER | PART_VALUE | (call->out->protocol == 3 ? PARTS_PAIRED : 0));
}

enum {
    ADDS = COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST,
    PEEKS = COMMAND_READONLY | COMMAND_FAST
};

static const struct command_row command_rows[] = {
    {"hset",
     run_hset,
     -4,
     ADDS,
     {KEY(1, KEY_UPDATED)},
     "key field value [field value ...]",
     "Sets fields, dropping their TTLs."},
    {"hmset",
     run_hmset,
     -4,
     ADDS,
     {KEY(1, KEY_UPDATED)},
     "key field value [field value ...]",
     "Sets fields, and replies OK."},
    {"hsetnx", run_hsetnx, 4, ADDS, {KEY(1, KEY_ADDED_TO)}, "key field value", "Sets a field that does not exist."},
    {"hincrby", run_hincrby, 4, ADDS, {KEY(1, KEY_READ_UPDATED)}, "key field increment", "Adds an integer to a field."},
    {"hincrbyfloat",
     run_hincrbyfloat,
     4,
     ADDS,
     {KEY(1, KEY_READ_UPDATED)},
     "key field increment",
     "Adds a number to a field."},
    {"hdel",
     run_hdel,
     -3,
     COMMAND_WRITE | COMMAND_FAST,
     {KEY(1, KEY_TRIMMED)},
     "key field [field ...]",
     "Removes fields."},
    {"hget", run_hget, 3, PEEKS, {KEY(1, KEY_READ)}, "key field", "Returns a field's value."},
    {"hmget",
     run_hmget,
     -3,
     PEEKS | COMMAND_JOINS_FLIGHTS,
     {KEY(1, KEY_READ)},
     "key field [field ...]",
     "Returns the values of fields."},
    {"hexists", run_hexists, 3, PEEKS, {KEY(1, KEY_INSPECTED)}, "key field", "Says whether a field exists."},
    {"hstrlen", run_hstrlen, 3, PEEKS, {KEY(1, KEY_INSPECTED)}, "key field", "Returns the length of a field's value."},
    {"hlen", run_hlen, 2, PEEKS, {KEY(1, KEY_INSPECTED)}, "key", "Counts the fields."},
    {"hkeys", run_hkeys, 2, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key", "Returns all fields."},
    {"hvals", run_hvals, 2, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key", "Returns all values."},
    {"hgetall",
     run_hgetall,
     2,
     COMMAND_READONLY | COMMAND_JOINS_FLIGHTS,
     {KEY(1, KEY_READ)},
     "key",
     "Returns all fields with their values."},
    {"hscan",
     run_hscan,
     -3,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
     "Returns the fields a few at a time."},
    {"hrandfield",
     run_hrandfield,
     -2,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key [count [WITHVALUES]]",
     "Returns random fields."},
};

void hashes_install(struct instance *instance) {
    command_table_add(instance->commands, "hash", command_rows, COUNT_OF(command_rows), NULL);
}
