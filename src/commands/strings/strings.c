/* The commands that read a string or change it in place. */
#include "commands/strings/strings.h"

#include <math.h>

#include "base/number.h"
#include "commands/common/deadline.h"
#include "commands/installers.h"
#include "commands/keys/keys.h"
#include "keyspace/compression/compression.h"
#include "keyspace/room.h"
#include "protocol/header.h"
#include "runtime/quota_check.h"

uint64_t strings_max_bytes(const struct call *call) {
    if (call_is_replayed(call))
        return INT64_MAX;
    return (uint64_t)network_settings(call->instance->network)->bulk_max_bytes;
}

bool strings_reserve(struct call *call, struct entry *entry, uint64_t length) {
    if (length > strings_max_bytes(call)) {
        call_error(call, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
        return false;
    }
    if (!quota_allow_growth(call, entry->key, strings_value_of(entry).length, length))
        return false;
    size_t cost = string_resize_cost(call->memory, entry->object, MAX(length, strings_value_of(entry).length));
    if (LIKELY(cost <= room_free_bytes(call->keyspace) && memory_can_allocate(call->memory, cost)))
        return true;
    bool existed = entry->object;
    if (!call_make_room(call, cost))
        return false;
    if (call_find_to_write(call, entry->key, entry) || !existed)
        return true;
    /* The string itself was evicted, so all of it has to be paid for, and not only its growth. */
    return call_make_room(call, length) && !call_find_to_write(call, entry->key, entry);
}

char *strings_edit(struct call *call, struct entry *entry, size_t length) {
    size_t old_length = strings_value_of(entry).length;
    keyspace_edit(call->keyspace, entry, TYPE_STRING);
    return string_resize(call->memory, &entry->object, MAX(length, old_length));
}

static void run_get(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_STRING, &entry))
        strings_reply_value(call, &entry);
}

static void run_mget(struct call *call) {
    reply_array(call->out, call->argc - 1);
    for (size_t i = 1; i < call->argc; i++) {
        keys_prefetch(call, i);
        struct entry entry;
        if (call_find_to_read(call, call->argv[i], &entry) && object_type(entry.object) == TYPE_STRING)
            reply_bulk(call->out, string_value(entry.object));
        else
            reply_null(call->out);
        if (UNLIKELY(entry.object != entry.stored))
            compression_release_views(call->keyspace);
    }
}

static void run_getdel(struct call *call) {
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_STRING, &entry))
        return;
    strings_reply_value(call, &entry);
    if (entry.object)
        keys_delete(call, &entry);
}

static void run_delifeq(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_STRING, &entry))
        return;
    bool equal = entry.object && slice_equal(string_value(entry.object), call->argv[2]);
    if (equal)
        keys_delete(call, &entry);
    reply_integer(call->out, equal);
}

struct getex_options {
    bool persists;
    const struct slice *amount;
    enum deadline_unit unit;
};

static bool parse_getex_options(const struct call *call, struct getex_options *options) {
    for (size_t i = 2; i < call->argc; i++) {
        enum deadline_unit unit;
        if (!options->amount && slice_is(call->argv[i], "persist")) {
            options->persists = true;
        } else if (!options->persists && i + 1 < call->argc && deadline_parse_unit(call->argv[i], &unit) &&
                   (!options->amount || options->unit == unit)) {
            options->unit = unit;
            options->amount = &call->argv[++i];
        } else {
            return false;
        }
    }
    return true;
}

static void run_getex(struct call *call) {
    struct getex_options options = {0};
    if (!parse_getex_options(call, &options)) {
        call_syntax_error(call);
        return;
    }
    struct entry entry;
    int64_t deadline_ms = NO_DEADLINE;
    if ((options.amount && !deadline_parse(call, *options.amount, options.unit, 1, &deadline_ms)) ||
        !call_read(call, call->argv[1], TYPE_STRING, &entry))
        return;
    strings_reply_value(call, &entry);
    if (entry.object && options.amount)
        keys_expire(call, &entry, deadline_jitter(call, &entry, options.unit, deadline_ms));
    else if (entry.object && options.persists)
        keys_persist(call, &entry);
}

static void run_strlen(struct call *call) {
    struct entry entry;
    if (call_read(call, call->argv[1], TYPE_STRING, &entry))
        reply_integer(call->out, (int64_t)strings_value_of(&entry).length);
}

/* A long part of a large string is not copied. The reply then keeps all of the string, so it has to be much of it. */
static void reply_part(struct call *call, struct slice value, struct slice part) {
    struct blob *blob = part.length >= MAX(value.length / 4, MIB) ? blob_behind(call->memory, value) : NULL;
    if (!blob) {
        reply_bulk(call->out, part);
        return;
    }
    call->out->cursor = header_write(output_reserve(call->out, HEADER_MAX_BYTES), '$', (int64_t)part.length);
    output_refer(call->out, blob, part);
    output_append(call->out, SLICE("\r\n"));
}

static void run_getrange(struct call *call) {
    int64_t first, last;
    struct entry entry;
    if (!call_integer(call, call->argv[2], &first, NULL) || !call_integer(call, call->argv[3], &last, NULL) ||
        !call_read(call, call->argv[1], TYPE_STRING, &entry))
        return;
    struct slice value = strings_value_of(&entry);
    if ((last < 0 && first < 0 && first > last) || !strings_clamp_range(&first, &last, (int64_t)value.length))
        reply_bulk(call->out, SLICE(""));
    else
        reply_part(call, value, (struct slice){value.data + first, (size_t)(last - first + 1)});
}

static void run_setrange(struct call *call) {
    int64_t offset;
    struct entry entry;
    struct slice patch = call->argv[3];
    if (!call_integer(call, call->argv[2], &offset, NULL))
        return;
    if (offset < 0) {
        call_error(call, "ERR offset is out of range");
        return;
    }
    if (!call_write(call, call->argv[1], TYPE_STRING, &entry))
        return;
    if (patch.length > 0) {
        uint64_t end = (uint64_t)offset + patch.length;
        if (!strings_reserve(call, &entry, end))
            return;
        memcpy(strings_edit(call, &entry, end) + offset, patch.data, patch.length);
        call_commit(call, &entry, CHANGE_STRING, "setrange");
    }
    reply_integer(call->out, (int64_t)strings_value_of(&entry).length);
}

static void run_append(struct call *call) {
    struct entry entry;
    struct slice tail = call->argv[2];
    if (!call_write(call, call->argv[1], TYPE_STRING, &entry) ||
        (entry.object && !strings_reserve(call, &entry, strings_value_of(&entry).length + tail.length)))
        return;
    size_t length = strings_value_of(&entry).length;
    if (entry.object) {
        memcpy(strings_edit(call, &entry, length + tail.length) + length, tail.data, tail.length);
        keyspace_commit(call->keyspace, &entry);
    } else {
        keyspace_store_string(call->keyspace, &entry, tail, NO_DEADLINE);
    }
    call_changed(call, CHANGE_STRING, "append", entry.key);
    reply_integer(call->out, (int64_t)(length + tail.length));
}

static void store_number(struct call *call, struct entry *entry, struct slice digits, const char *event) {
    keyspace_store_string(call->keyspace, entry, digits, entry->object ? object_deadline(entry->object) : NO_DEADLINE);
    call_changed(call, CHANGE_STRING, event, entry->key);
}

static void increment(struct call *call, int64_t step) {
    struct entry entry;
    int64_t number = 0;
    if (!call_write(call, call->argv[1], TYPE_STRING, &entry) ||
        (entry.object && !call_integer(call, string_value(entry.object), &number, NULL)))
        return;
    if (__builtin_add_overflow(number, step, &number)) {
        call_error(call, "ERR increment or decrement would overflow");
        return;
    }
    char digits[NUMBER_INTEGER_SIZE];
    store_number(call, &entry, number_format_integer(digits, number), "incrby");
    reply_integer(call->out, number);
}

static void run_incr(struct call *call) {
    increment(call, 1);
}

static void run_decr(struct call *call) {
    increment(call, -1);
}

static void run_incrby(struct call *call) {
    int64_t step;
    if (call_integer(call, call->argv[2], &step, NULL))
        increment(call, step);
}

static void run_decrby(struct call *call) {
    int64_t step;
    if (!call_integer(call, call->argv[2], &step, NULL))
        return;
    if (step == INT64_MIN)
        call_error(call, "ERR decrement would overflow");
    else
        increment(call, -step);
}

static void run_incrbyfloat(struct call *call) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_STRING, &entry))
        return;
    long double number = 0, step;
    if ((entry.object && !number_parse_long_double(string_value(entry.object), &number)) ||
        !number_parse_long_double(call->argv[2], &step)) {
        call_error(call, "ERR value is not a valid float");
        return;
    }
    number += step;
    if (!isfinite(number)) {
        call_error(call, "ERR increment would produce NaN or Infinity");
        return;
    }
    char digits[NUMBER_LONG_DOUBLE_SIZE];
    struct slice sum = number_format_long_double(digits, number);
    store_number(call, &entry, sum, "incrbyfloat");
    /* Another machine might round differently. */
    call_propagate(call, (struct slice[]){SLICE("SET"), entry.key, sum, SLICE("KEEPTTL")}, 4);
    reply_bulk(call->out, sum);
}

enum {
    READS = COMMAND_READONLY | COMMAND_FAST,
    WRITES = COMMAND_WRITE | COMMAND_FAST,
    GROWS = WRITES | COMMAND_GROWS,
};

static const struct command_row command_rows[] = {
    {"get", run_get, 2, READS | COMMAND_JOINS_FLIGHTS, {KEY(1, KEY_READ)}, "key", "Returns a string."},
    {"mget",
     run_mget,
     -2,
     READS | COMMAND_JOINS_FLIGHTS,
     {KEY_RANGE(1, -1, 1, KEY_READ)},
     "key [key ...]",
     "Returns several strings."},
    {"getdel", run_getdel, 2, WRITES, {KEY(1, KEY_POPPED)}, "key", "Returns a string and deletes its key."},
    {"delifeq",
     run_delifeq,
     3,
     WRITES,
     {KEY(1, KEY_REMOVED)},
     "key value",
     "Deletes a key if it holds the given string."},
    {"getex",
     run_getex,
     -2,
     WRITES | COMMAND_JOINS_FLIGHTS,
     {KEY(1, KEY_READ_UPDATED)},
     "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST]",
     "Returns a string, and sets or clears its deadline."},
    {"strlen", run_strlen, 2, READS, {KEY(1, KEY_INSPECTED)}, "key", "Returns the length of a string."},
    {"getrange", run_getrange, 4, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key start end", "Returns part of a string."},
    {"substr", run_getrange, 4, COMMAND_READONLY, {KEY(1, KEY_READ)}, "key start end", "The old name of GETRANGE."},
    {"setrange",
     run_setrange,
     4,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(1, KEY_UPDATED)},
     "key offset value",
     "Overwrites part of a string, padding it with zeros if it is too short."},
    {"append", run_append, 3, GROWS, {KEY(1, KEY_ADDED_TO)}, "key value", "Adds to the end of a string."},
    {"incr", run_incr, 2, GROWS, {KEY(1, KEY_READ_UPDATED)}, "key", "Adds one to an integer."},
    {"decr", run_decr, 2, GROWS, {KEY(1, KEY_READ_UPDATED)}, "key", "Subtracts one from an integer."},
    {"incrby", run_incrby, 3, GROWS, {KEY(1, KEY_READ_UPDATED)}, "key increment", "Adds to an integer."},
    {"decrby", run_decrby, 3, GROWS, {KEY(1, KEY_READ_UPDATED)}, "key decrement", "Subtracts from an integer."},
    {"incrbyfloat",
     run_incrbyfloat,
     3,
     GROWS,
     {KEY(1, KEY_READ_UPDATED)},
     "key increment",
     "Adds to a decimal number."},
};

void strings_install(struct instance *instance) {
    command_table_add(instance->commands, "string", command_rows, COUNT_OF(command_rows), NULL);
}
