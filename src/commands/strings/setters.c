/* The commands that replace whole strings: SET and its relatives. */
#include <inttypes.h>
#include <stdio.h>

#include "base/hashing.h"
#include "base/number.h"
#include "commands/common/deadline.h"
#include "commands/installers.h"
#include "commands/keys/keys.h"
#include "commands/strings/strings.h"
#include "keyspace/rules/rules.h"
#include "runtime/flights.h"

enum set_condition {
    SET_ALWAYS,
    SET_IF_ABSENT,
    SET_IF_PRESENT,
    /* These compare the old value with an argument. */
    SET_IF_EQUAL,
    SET_IF_UNEQUAL,
    SET_IF_DIGEST_EQUAL,
    SET_IF_DIGEST_UNEQUAL,
};

enum {
    DIGEST_LENGTH = 16
};

struct set_options {
    enum set_condition condition;
    struct slice expected; /* for a comparison */
    bool returns_old, keeps_deadline;
    const struct slice *amount; /* of `unit`, or NULL */
    enum deadline_unit unit;
};

static bool compares(enum set_condition condition) {
    return condition >= SET_IF_EQUAL;
}

/* SET_ALWAYS for a word that names none. */
static enum set_condition comparison_named(struct slice word) {
    static const char *const names[] = {"ifeq", "ifne", "ifdeq", "ifdne"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_is(word, names[i]))
            return (enum set_condition)(SET_IF_EQUAL + i);
    }
    return SET_ALWAYS;
}

static bool choose_condition(struct set_options *options, enum set_condition condition) {
    bool agrees = options->condition == SET_ALWAYS || (options->condition == condition && !compares(condition));
    options->condition = condition;
    return agrees;
}

static bool parse_options(struct call *call, size_t first, struct set_options *options) {
    bool valid = true;
    for (size_t i = first; valid && i < call->argc; i++) {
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
        } else if (has_value && comparison_named(word)) {
            valid = choose_condition(options, comparison_named(word));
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

static void format_digest(char to[DIGEST_LENGTH + 1], const struct object *string) {
    snprintf(to, DIGEST_LENGTH + 1, "%016" PRIx64, hashing_of(string_value(string), 0));
}

static bool has_digest(const struct object *string, struct slice digest) {
    char own[DIGEST_LENGTH + 1];
    format_digest(own, string);
    return slice_is(digest, own);
}

static bool check_digest(struct call *call, const struct entry *entry, const struct set_options *options) {
    if (entry->object && options->condition >= SET_IF_DIGEST_EQUAL && options->expected.length != DIGEST_LENGTH)
        call_error(call, "ERR must be exactly %d hexadecimal characters", DIGEST_LENGTH);
    return !call->failed;
}

static bool meets_condition(const struct entry *entry, const struct set_options *options) {
    switch (options->condition) {
    case SET_IF_ABSENT:
        return !entry->object;
    case SET_IF_PRESENT:
        return entry->object;
    case SET_IF_EQUAL:
        return entry->object && slice_equal(string_value(entry->object), options->expected);
    case SET_IF_UNEQUAL:
        return !entry->object || !slice_equal(string_value(entry->object), options->expected);
    case SET_IF_DIGEST_EQUAL:
        return entry->object && has_digest(entry->object, options->expected);
    case SET_IF_DIGEST_UNEQUAL:
        return !entry->object || !has_digest(entry->object, options->expected);
    default:
        return true;
    }
}

/* It is none where a rule gives a TTL back, which in a replayed stream the next command may do. */
static NEVER_INLINE void announce_wipe(struct call *call, const struct entry *entry) {
    struct change change = {CHANGE_TTL_WIPED, "set", entry->db, .key = entry->key, .object = entry->object};
    if (!call_is_replayed(call) && !rule_gives_ttl(rules_match(call->keyspace, entry->key)))
        feed_publish(call->keyspace, &change);
}

static ALWAYS_INLINE void store(struct call *call, struct entry *entry, struct slice value, int64_t deadline_ms) {
    if (UNLIKELY(deadline_ms == NO_DEADLINE && entry->object && object_has_deadline(entry->object)))
        announce_wipe(call, entry);
    keyspace_store_string(call->keyspace, entry, value, deadline_ms);
    call_changed(call, CHANGE_STRING, "set", entry->key);
}

/* Followers get the outcome, without conditions and with an absolute deadline. */
static NEVER_INLINE void propagate_outcome(struct call *call, const struct entry *entry, struct slice value) {
    int64_t deadline_ms = object_deadline(entry->object);
    char digits[NUMBER_INTEGER_SIZE];
    struct slice argv[] = {SLICE("SET"), entry->key, value, SLICE("PXAT"), deadline_format(call, deadline_ms, digits)};
    call_propagate(call, argv, deadline_ms == NO_DEADLINE ? 3 : COUNT_OF(argv));
}

static ALWAYS_INLINE void propagate(struct call *call, const struct entry *entry, struct slice value) {
    if (call_has_followers(call))
        propagate_outcome(call, entry, value);
}

static ALWAYS_INLINE void store_until(struct call *call, struct entry *entry, struct slice value, int64_t deadline_ms) {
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
    if (compares(options->condition))
        return call_write(call, call->argv[1], TYPE_STRING, entry);
    call_find_key(call, call->argv[1], entry);
    return true;
}

static inline void store_as_told(struct call *call, struct entry *entry, struct slice value,
                                 const struct set_options *options, int64_t deadline_ms) {
    if (options->amount) {
        store_until(call, entry, value, deadline_jitter(call, entry, options->unit, deadline_ms));
        return;
    }
    store(call, entry, value, options->keeps_deadline && entry->object ? object_deadline(entry->object) : NO_DEADLINE);
    propagate(call, entry, value);
}

static void set_with_options(struct call *call, const struct set_options *options) {
    int64_t deadline_ms = NO_DEADLINE;
    struct entry entry;
    if ((options->amount && !deadline_parse(call, *options->amount, options->unit, 1, &deadline_ms)) ||
        !find_for_set(call, options, &entry) || !check_digest(call, &entry, options))
        return;
    bool sets = meets_condition(&entry, options) || (options->condition == SET_IF_ABSENT && !options->returns_old &&
                                                     flights_is_refreshing(call, entry.key));
    if (options->returns_old)
        strings_reply_value(call, &entry);
    else if (sets)
        reply_ok(call->out);
    else
        reply_null(call->out);
    if (sets)
        store_as_told(call, &entry, call->argv[2], options, deadline_ms);
}

static ALWAYS_INLINE void set_for(struct call *call, struct slice value, struct slice amount, enum deadline_unit unit) {
    int64_t deadline_ms;
    if (!deadline_parse(call, amount, unit, 1, &deadline_ms))
        return;
    struct entry entry;
    call_find_key(call, call->argv[1], &entry);
    store_until(call, &entry, value, deadline_jitter(call, &entry, unit, deadline_ms));
    reply_ok(call->out);
}

static void run_set(struct call *call) {
    enum deadline_unit unit;
    if (call->argc == 5 && deadline_parse_unit(call->argv[3], &unit)) {
        set_for(call, call->argv[2], call->argv[4], unit);
        return;
    }
    if (call->argc == 3) {
        struct entry entry;
        call_find_key(call, call->argv[1], &entry);
        store(call, &entry, call->argv[2], NO_DEADLINE);
        reply_ok(call->out);
        return;
    }
    struct set_options options = {0};
    if (parse_options(call, 3, &options))
        set_with_options(call, &options);
}

static void run_getset(struct call *call) {
    set_with_options(call, &(struct set_options){.returns_old = true});
}

static void run_setnx(struct call *call) {
    struct entry entry;
    bool sets = !call_find_key(call, call->argv[1], &entry);
    if (sets) {
        store(call, &entry, call->argv[2], NO_DEADLINE);
    } else if (flights_is_refreshing(call, entry.key)) {
        store_as_told(call, &entry, call->argv[2], &(struct set_options){0}, NO_DEADLINE);
        sets = true;
    }
    reply_integer(call->out, sets);
}

static void run_setex(struct call *call) {
    set_for(call, call->argv[3], call->argv[2], DEADLINE_EX);
}

static void run_psetex(struct call *call) {
    set_for(call, call->argv[3], call->argv[2], DEADLINE_PX);
}

static bool has_whole_pairs(struct call *call) {
    if (call->argc % 2 == 0)
        call_arity_error(call);
    return call->argc % 2;
}

static void store_pairs(struct call *call) {
    for (size_t i = 1; i < call->argc; i += 2) {
        struct entry entry;
        call_find_key(call, call->argv[i], &entry);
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
        sets = !call_find_key(call, call->argv[i], &entry);
    }
    if (sets)
        store_pairs(call);
    reply_integer(call->out, sets);
}

/* Returns where the pairs end, or 0. */
static size_t parse_msetex(struct call *call, struct set_options *options, int64_t *deadline_ms) {
    int64_t count;
    if (!call_integer_between(call, call->argv[1], 1, INT32_MAX, &count, "ERR invalid numkeys value or out of range"))
        return 0;
    size_t end = 2 + 2 * (size_t)count;
    if (!parse_options(call, end, options))
        return 0;
    if (end > call->argc || options->returns_old || compares(options->condition))
        call_syntax_error(call);
    else if (options->amount)
        deadline_parse(call, *options->amount, options->unit, 1, deadline_ms);
    return call->failed ? 0 : end;
}

static void run_msetex(struct call *call) {
    struct set_options options = {0};
    struct entry entry;
    int64_t deadline_ms = NO_DEADLINE;
    size_t end = parse_msetex(call, &options, &deadline_ms);
    if (!end)
        return;
    bool sets = true;
    for (size_t i = 2; sets && options.condition && i < end; i += 2) {
        call_find_key(call, call->argv[i], &entry);
        sets = meets_condition(&entry, &options);
    }
    for (size_t i = 2; sets && i < end; i += 2) {
        call_find_key(call, call->argv[i], &entry);
        store_as_told(call, &entry, call->argv[i + 1], &options, deadline_ms);
    }
    reply_integer(call->out, sets);
}

static bool parse_delex(struct call *call, const struct entry *entry, struct set_options *options) {
    *options = (struct set_options){.condition = comparison_named(call->argv[2]), .expected = call->argv[3]};
    if (object_type(entry->object) != TYPE_STRING)
        call_error(call, "ERR Key should be of string type if conditions are specified");
    else if (!options->condition)
        call_error(call, "ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    return !call->failed && check_digest(call, entry, options);
}

static void run_delex(struct call *call) {
    struct set_options options = {0};
    struct entry entry;
    if (call->argc != 2 && call->argc != 4) {
        call_arity_error(call);
        return;
    }
    bool exists = call_find_to_write(call, call->argv[1], &entry);
    if (exists && call->argc == 4 && !parse_delex(call, &entry, &options))
        return;
    bool deletes = exists && meets_condition(&entry, &options);
    if (deletes)
        keys_delete(call, &entry);
    reply_integer(call->out, deletes);
}

static void run_digest(struct call *call) {
    char digest[DIGEST_LENGTH + 1];
    struct entry entry;
    if (!call_read(call, call->argv[1], TYPE_STRING, &entry))
        return;
    if (!entry.object) {
        reply_null(call->out);
        return;
    }
    format_digest(digest, entry.object);
    reply_bulk_text(call->out, digest);
}

#define COMPARISONS "IFEQ value|IFNE value|IFDEQ digest|IFDNE digest"
#define TIMES "[EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL]"

enum {
    STORES = COMMAND_WRITE | COMMAND_GROWS | COMMAND_KEEPS_BLOBS
};

/* Only with GET does it show the old value. */
static void adjust_set_key(struct key_run *run, const struct slice *argv, size_t argc) {
    for (size_t i = 3; i < argc; i++) {
        if (slice_is(argv[i], "get"))
            return;
    }
    run->flags = KEY_REPLACED;
}

static void adjust_delex_key(struct key_run *run, const struct slice *argv, size_t argc) {
    (void)argv;
    if (argc == 2)
        run->flags = KEY_REMOVED;
}

static const struct command_row command_rows[] = {
    {"set",
     run_set,
     -3,
     STORES,
     {{.flags = KEY_READ_UPDATED | KEY_VARIABLE, .first = 1, .step = 1, .adjust = adjust_set_key}},
     "key value [NX|XX|" COMPARISONS "] [GET] " TIMES,
     "Stores a string in place of any old value and deadline."},
    {"setex",
     run_setex,
     4,
     STORES,
     {KEY(1, KEY_REPLACED)},
     "key seconds value",
     "Stores a string with a TTL in seconds."},
    {"psetex",
     run_psetex,
     4,
     STORES,
     {KEY(1, KEY_REPLACED)},
     "key milliseconds value",
     "Stores a string with a TTL in milliseconds."},
    {"setnx",
     run_setnx,
     3,
     STORES | COMMAND_FAST,
     {KEY(1, KEY_CREATED)},
     "key value",
     "Stores a string if the key is absent."},
    {"getset",
     run_getset,
     3,
     STORES | COMMAND_FAST,
     {KEY(1, KEY_READ_UPDATED)},
     "key value",
     "Stores a string and returns the old one."},
    {"mset",
     run_mset,
     -3,
     STORES,
     {KEY_RANGE(1, -1, 2, KEY_REPLACED)},
     "key value [key value ...]",
     "Stores several strings."},
    {"msetnx",
     run_msetnx,
     -3,
     STORES,
     {KEY_RANGE(1, -1, 2, KEY_CREATED)},
     "key value [key value ...]",
     "Stores several strings if all their keys are absent."},
    {"msetex",
     run_msetex,
     -4,
     STORES,
     {{.flags = KEY_REPLACED, .first = 1, .step = 2, .is_counted = true}},
     "numkeys key value [key value ...] [NX|XX] " TIMES,
     "Stores several strings with one TTL."},
    {"delex",
     run_delex,
     -2,
     COMMAND_WRITE | COMMAND_FAST,
     {{.flags = KEY_TRIMMED | KEY_VARIABLE, .first = 1, .step = 1, .adjust = adjust_delex_key}},
     "key [" COMPARISONS "]",
     "Removes a key if its value passes the comparison."},
    {"digest",
     run_digest,
     2,
     COMMAND_READONLY | COMMAND_FAST,
     {KEY(1, KEY_READ)},
     "key",
     "Returns the XXH3 hash of a string, for IFDEQ and IFDNE."},
};

void strings_install_setters(struct instance *instance) {
    command_table_add(instance->commands, "string", command_rows, COUNT_OF(command_rows), NULL);
}
