/* INCREX: an increment with bounds and a deadline. A long double holds any of its integers exactly, and their sums. */
#include <float.h>
#include <math.h>

#include "base/number.h"
#include "commands/common/deadline.h"
#include "commands/installers.h"
#include "commands/keys/keys.h"
#include "commands/strings/strings.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every int64_t");

struct increx {
    const struct slice *step, *lower, *upper, *ttl;
    enum deadline_unit unit;
    bool is_float, saturates, persists, keeps_ttl_if_any;
    long double amount, least, most;
    int64_t deadline_ms;
};

static bool parse_switch(struct increx *increx, struct slice word) {
    if (!increx->saturates && slice_is(word, "saturate"))
        return increx->saturates = true;
    if (increx->persists || increx->keeps_ttl_if_any)
        return false;
    increx->persists = !increx->ttl && slice_is(word, "persist");
    increx->keeps_ttl_if_any = slice_is(word, "enx");
    return increx->persists || increx->keeps_ttl_if_any;
}

/* Where the value of an option goes, or NULL. */
static const struct slice **place_of(struct increx *increx, struct slice word) {
    if (slice_is(word, "byint") || slice_is(word, "byfloat")) {
        increx->is_float = slice_is(word, "byfloat");
        return &increx->step;
    }
    if (slice_is(word, "lbound"))
        return &increx->lower;
    if (slice_is(word, "ubound"))
        return &increx->upper;
    return !increx->persists && deadline_parse_unit(word, &increx->unit) ? &increx->ttl : NULL;
}

/* Leaves `value` alone when there is no text. */
static bool parse_number(struct call *call, bool is_float, const struct slice *text, const char *name,
                         long double *value) {
    int64_t integer;
    if (!text || (is_float && number_parse_long_double(*text, value)))
        return true;
    if (!is_float && number_parse_integer(*text, &integer)) {
        *value = integer;
        return true;
    }
    call_error(call, "ERR %s is not %s", name, is_float ? "a valid float" : "an integer or out of range");
    return false;
}

static bool parse(struct call *call, struct increx *increx) {
    for (size_t i = 2; i < call->argc; i++) {
        if (parse_switch(increx, call->argv[i]))
            continue;
        const struct slice **place = place_of(increx, call->argv[i]);
        if (!place || *place || ++i == call->argc) {
            call_syntax_error(call);
            return false;
        }
        *place = &call->argv[i];
    }
    bool is_float = increx->is_float;
    increx->least = is_float ? -LDBL_MAX : INT64_MIN;
    increx->most = is_float ? LDBL_MAX : INT64_MAX;
    if (!parse_number(call, is_float, increx->step, "Increment", &increx->amount) ||
        !parse_number(call, is_float, increx->lower, "LBOUND", &increx->least) ||
        !parse_number(call, is_float, increx->upper, "UBOUND", &increx->most))
        return false;
    if (isinf(increx->amount))
        call_error(call, "ERR BYFLOAT increment cannot be Infinity");
    else if (increx->least > increx->most)
        call_error(call, "ERR LBOUND can't be greater than UBOUND");
    else if (increx->keeps_ttl_if_any && !increx->ttl)
        call_error(call, "ERR ENX flag requires an expiration");
    return !call->failed && (!increx->ttl || deadline_parse(call, *increx->ttl, increx->unit, 1, &increx->deadline_ms));
}

static void reply_number(struct call *call, const struct increx *increx, long double number) {
    if (increx->is_float)
        reply_long_double(call->out, number);
    else
        reply_integer(call->out, (int64_t)number);
}

static void reply_outcome(struct call *call, const struct increx *increx, long double value, long double applied) {
    reply_array(call->out, 2);
    reply_number(call, increx, value);
    reply_number(call, increx, applied);
}

static void store(struct call *call, const struct increx *increx, struct entry *entry, long double value) {
    int64_t old_deadline_ms = entry->object ? object_deadline(entry->object) : NO_DEADLINE;
    bool sets_ttl = increx->ttl && !(increx->keeps_ttl_if_any && old_deadline_ms != NO_DEADLINE);
    if (sets_ttl && deadline_has_passed(call, increx->deadline_ms)) {
        if (entry->object)
            keys_expire(call, entry, increx->deadline_ms);
        return;
    }
    char digits[NUMBER_LONG_DOUBLE_SIZE];
    struct slice text =
        increx->is_float ? number_format_long_double(digits, value) : number_format_integer(digits, (int64_t)value);
    keyspace_store_string(call->keyspace, entry, text, old_deadline_ms);
    call_changed(call, CHANGE_STRING, increx->is_float ? "incrbyfloat" : "incrby", entry->key);
    call_propagate(call, (struct slice[]){SLICE("SET"), entry->key, text, SLICE("KEEPTTL")}, 4);
    if (sets_ttl)
        keys_expire(call, entry, deadline_jitter(call, entry, increx->unit, increx->deadline_ms));
    else if (increx->persists)
        keys_persist(call, entry);
}

static void run_increx(struct call *call) {
    struct increx increx = {.amount = 1};
    struct entry entry;
    long double before = 0;
    if (!parse(call, &increx) || !call_write(call, call->argv[1], TYPE_STRING, &entry))
        return;
    struct slice stored = strings_value_of(&entry);
    if (!parse_number(call, increx.is_float, entry.object ? &stored : NULL, "value", &before))
        return;
    long double sum = before + increx.amount, after = MAX(increx.least, MIN(sum, increx.most));
    long double applied = after - before;
    if (isinf(before)) {
        call_error(call, "ERR value cannot be Infinity");
    } else if (after != sum && !increx.saturates) {
        reply_outcome(call, &increx, before, 0);
    } else if (increx.is_float ? !isfinite(applied) : applied > INT64_MAX || applied < INT64_MIN) {
        call_error(call, "ERR applied increment would overflow");
    } else {
        store(call, &increx, &entry, after);
        reply_outcome(call, &increx, after, applied);
    }
}

static const struct command_row command_rows[] = {
    {"increx",
     run_increx,
     -2,
     COMMAND_WRITE | COMMAND_GROWS | COMMAND_FAST,
     {KEY(1, KEY_READ_UPDATED)},
     "key [BYINT integer|BYFLOAT float] [LBOUND least] [UBOUND most] [SATURATE] "
     "[EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST] [ENX]",
     "Adds to a number within bounds, and sets its deadline. Returns the number and what was added."},
};

void strings_install_increx(struct instance *instance) {
    command_table_add(instance->commands, "string", command_rows, COUNT_OF(command_rows), NULL);
}
