/* The commands that replace whole strings: SET and its relatives. */
#include "base/number.h"
#include "commands/deadline.h"
#include "commands/keys.h"
#include "commands/strings.h"
#include "keyspace/rules.h"

enum set_condition {
    SET_ALWAYS,
    SET_IF_ABSENT,
    SET_IF_PRESENT,
    SET_IF_EQUAL
};

struct set_options {
    enum set_condition condition;
    struct slice expected; /* for SET_IF_EQUAL */
    bool returns_old, keeps_deadline;
    const struct slice *amount; /* of `unit`, or NULL */
    enum deadline_unit unit;
};

static bool choose_condition(struct set_options *options, enum set_condition condition) {
    bool agrees = options->condition == SET_ALWAYS || (options->condition == condition && condition != SET_IF_EQUAL);
    options->condition = condition;
    return agrees;
}

static bool parse_options(struct call *call, struct set_options *options) {
    bool valid = true;
    for (size_t i = 3; valid && i < call->argc; i++) {
        struct slice word = call->argv[i];
        bool has_value = i + 1 < call->argc;
        enum deadline_unit unit;
        if (has_value && deadline_parse_unit(word, &unit)) {
            valid = !options->keeps_deadline && (!options->amount || options->unit == unit);
            options->unit = unit;
            options->amount = &call->argv[++i];
        } else if (slice_is(word, "nx")) {
            valid = choose_condition(options, SET_IF_ABSENT);
        } else if (slice_is(word, "xx")) {
            valid = choose_condition(options, SET_IF_PRESENT);
        } else if (has_value && slice_is(word, "ifeq")) {
            valid = choose_condition(options, SET_IF_EQUAL);
            options->expected = call->argv[++i];
        } else if (slice_is(word, "get")) {
            options->returns_old = true;
        } else if (slice_is(word, "keepttl")) {
            valid = !options->amount;
            options->keeps_deadline = true;
        } else {
            valid = false;
        }
    }
    if (!valid)
        call_syntax_error(call);
    return valid;
}

static bool meets_condition(const struct entry *entry, const struct set_options *options) {
    switch (options->condition) {
    case SET_IF_ABSENT:
        return !entry->object;
    case SET_IF_PRESENT:
        return entry->object;
    case SET_IF_EQUAL:
        return entry->object && slice_equal(string_value(entry->object), options->expected);
    default:
        return true;
    }
}

/* It is none where a rule gives a TTL back, which in a replayed stream the next command may do. */
static void announce_wipe(struct call *call, const struct entry *entry) {
    struct change change = {CHANGE_TTL_WIPED, "set", entry->db, .key = entry->key, .object = entry->object};
    if (!(call->client->flags & CLIENT_REPLAYING) && !rule_gives_ttl(rules_match(call->keyspace, entry->key)))
        feed_publish(call->keyspace, &change);
}

static void store(struct call *call, struct entry *entry, struct slice value, int64_t deadline_ms) {
    if (UNLIKELY(deadline_ms == NO_DEADLINE && entry->object && object_has_deadline(entry->object)))
        announce_wipe(call, entry);
    keyspace_store_string(call->keyspace, entry, value, deadline_ms);
    call_changed(call, CHANGE_STRING, "set", entry->key);
}

/* Followers get the outcome, without conditions and with an absolute deadline. */
static void propagate(struct call *call, const struct entry *entry, struct slice value) {
    if (LIKELY(!call_has_followers(call)))
        return;
    int64_t deadline_ms = object_deadline(entry->object);
    char digits[NUMBER_INTEGER_SIZE];
    struct slice argv[] = {SLICE("SET"), entry->key, value, SLICE("PXAT"), deadline_format(call, deadline_ms, digits)};
    call_propagate(call, argv, deadline_ms == NO_DEADLINE ? 3 : COUNT_OF(argv));
}

static void store_until(struct call *call, struct entry *entry, struct slice value, int64_t deadline_ms) {
    if (UNLIKELY(deadline_has_passed(call, deadline_ms))) {
        if (entry->object)
            keys_expire(call, entry, deadline_ms);
        return;
    }
    store(call, entry, value, deadline_ms);
    feed_announce(call->keyspace, CHANGE_GENERIC, "expire", entry->db, entry->key);
    propagate(call, entry, value);
}

static bool find_for_set(struct call *call, const struct set_options *options, struct entry *entry) {
    if (options->returns_old)
        return call_read(call, call->argv[1], TYPE_STRING, entry);
    if (options->condition == SET_IF_EQUAL)
        return call_write(call, call->argv[1], TYPE_STRING, entry);
    call_find_to_write(call, call->argv[1], entry);
    return true;
}

static void set_with_options(struct call *call, const struct set_options *options) {
    int64_t deadline_ms = NO_DEADLINE;
    struct entry entry;
    if ((options->amount && !deadline_parse(call, *options->amount, options->unit, 1, &deadline_ms)) ||
        !find_for_set(call, options, &entry))
        return;
    bool sets = meets_condition(&entry, options);
    if (options->returns_old)
        strings_reply_value(call, &entry);
    else if (sets)
        reply_ok(call->out);
    else
        reply_null(call->out);
    if (sets && options->amount) {
        store_until(call, &entry, call->argv[2], deadline_jitter(call, &entry, options->unit, deadline_ms));
    } else if (sets) {
        bool keeps = options->keeps_deadline && entry.object;
        store(call, &entry, call->argv[2], keeps ? object_deadline(entry.object) : NO_DEADLINE);
        propagate(call, &entry, call->argv[2]);
    }
}

static void run_set(struct call *call) {
    if (call->argc == 3) {
        struct entry entry;
        call_find_to_write(call, call->argv[1], &entry);
        store(call, &entry, call->argv[2], NO_DEADLINE);
        reply_ok(call->out);
        return;
    }
    struct set_options options = {0};
    if (parse_options(call, &options))
        set_with_options(call, &options);
}

static void run_getset(struct call *call) {
    set_with_options(call, &(struct set_options){.returns_old = true});
}

static void run_setnx(struct call *call) {
    struct entry entry;
    bool sets = !call_find_to_write(call, call->argv[1], &entry);
    if (sets)
        store(call, &entry, call->argv[2], NO_DEADLINE);
    reply_integer(call->out, sets);
}

static void set_for(struct call *call, enum deadline_unit unit) {
    int64_t deadline_ms;
    if (!deadline_parse(call, call->argv[2], unit, 1, &deadline_ms))
        return;
    struct entry entry;
    call_find_to_write(call, call->argv[1], &entry);
    store_until(call, &entry, call->argv[3], deadline_jitter(call, &entry, unit, deadline_ms));
    reply_ok(call->out);
}

static void run_setex(struct call *call) {
    set_for(call, DEADLINE_EX);
}

static void run_psetex(struct call *call) {
    set_for(call, DEADLINE_PX);
}

static bool has_whole_pairs(struct call *call) {
    if (call->argc % 2 == 0)
        call_arity_error(call);
    return call->argc % 2;
}

static void store_pairs(struct call *call) {
    for (size_t i = 1; i < call->argc; i += 2) {
        struct entry entry;
        call_find_to_write(call, call->argv[i], &entry);
        store(call, &entry, call->argv[i + 1], NO_DEADLINE);
    }
}

static void run_mset(struct call *call) {
    if (!has_whole_pairs(call))
        return;
    store_pairs(call);
    reply_ok(call->out);
}

static void run_msetnx(struct call *call) {
    if (!has_whole_pairs(call))
        return;
    bool sets = true;
    for (size_t i = 1; sets && i < call->argc; i += 2) {
        struct entry entry;
        sets = !call_find_to_write(call, call->argv[i], &entry);
    }
    if (sets)
        store_pairs(call);
    reply_integer(call->out, sets);
}

enum {
    STORES = COMMAND_WRITE | COMMAND_GROWS | COMMAND_KEEPS_BLOBS
};

static const struct command_row command_rows[] = {
    {"set",
     run_set,
     -3,
     STORES,
     {1, 1, 1, 0},
     "key value [NX|XX|IFEQ comparison-value] [GET] "
     "[EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]",
     "Stores a string in place of any old value and deadline."},
    {"setex", run_setex, 4, STORES, {1, 1, 1, 0}, "key seconds value", "Stores a string with a TTL in seconds."},
    {"psetex",
     run_psetex,
     4,
     STORES,
     {1, 1, 1, 0},
     "key milliseconds value",
     "Stores a string with a TTL in milliseconds."},
    {"setnx", run_setnx, 3, STORES | COMMAND_FAST, {1, 1, 1, 0}, "key value", "Stores a string if the key is absent."},
    {"getset",
     run_getset,
     3,
     STORES | COMMAND_FAST,
     {1, 1, 1, 0},
     "key value",
     "Stores a string and returns the old one."},
    {"mset", run_mset, -3, STORES, {1, -1, 2, 0}, "key value [key value ...]", "Stores several strings."},
    {"msetnx",
     run_msetnx,
     -3,
     STORES,
     {1, -1, 2, 0},
     "key value [key value ...]",
     "Stores several strings if all their keys are absent."},
};

void strings_install_setters(struct instance *instance) {
    command_table_add(instance->commands, "string", command_rows, COUNT_OF(command_rows), NULL);
}
