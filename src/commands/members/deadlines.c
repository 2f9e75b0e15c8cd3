/* The commands that set and read the TTLs of a set's or a sorted set's members. They mirror those of a hash's fields.
 */
#include "commands/hashes/deadlines.h"
#include "commands/installers.h"
#include "types/dictionary/set.h"
#include "types/members/members.h"

/* Dragonfly's. */
static void run_saddex(struct call *call) {
    bool keeps = call->argc > 4 && slice_is(call->argv[2], "keepttl");
    size_t first = keeps ? 4 : 3;
    struct entry entry;
    int64_t deadline_ms, seconds, added = 0;
    if (!call_integer_between(call, call->argv[first - 1], 1, INT64_MAX, &seconds,
                              "ERR invalid expire time in 'saddex' command") ||
        !hash_options_parse_deadline(call, call->argv[first - 1], DEADLINE_EX, &deadline_ms) ||
        !call_write(call, call->argv[1], TYPE_SET, &entry))
        return;
    keyspace_edit(call->keyspace, &entry, TYPE_SET);
    for (size_t i = first; i < call->argc; i++) {
        bool is_new = set_add(call->memory, &entry.object, call->argv[i]);
        added += is_new;
        if (is_new || !keeps)
            members_set_deadline(call->memory, &entry.object, call->argv[i], deadline_ms);
    }
    call_commit(call, &entry, CHANGE_SET, added ? "sadd" : NULL);
    if (added || !keeps) {
        call_changed(call, CHANGE_SET, timed_sets.expire_event, entry.key);
        timed_propagate_put(call, &timed_sets, entry.object,
                            (struct field_list){call->argv + first, call->argc - first, 1});
    }
    reply_integer(call->out, added);
}

/* KeyDB's, which takes a hash too. */
static void run_expiremember(struct call *call) {
    bool is_ms = call->argc == 5 && slice_is(call->argv[4], "ms");
    struct hash_options options = {.fields = {call->argv + 2, 1, 1}};
    struct entry entry;
    if (call->argc > 5 || (call->argc == 5 && !is_ms && !slice_is(call->argv[4], "s"))) {
        call_syntax_error(call);
    } else if (!hash_options_parse_deadline(call, call->argv[3], is_ms ? DEADLINE_PX : DEADLINE_EX,
                                            &options.deadline_ms)) {
        return;
    } else if (!call_find_to_write(call, call->argv[1], &entry)) {
        reply_integer(call->out, 0);
    } else {
        timed_expire_one(call, timed_family_of(object_type(entry.object)), &options);
    }
}

#define MEMBERS "MEMBERS nummembers member [member ...]"
#define CONDITION "[NX|XX|GT|LT] "
#define EDITS (COMMAND_WRITE | COMMAND_FAST | UNKNOWN_TO(PEERS_FOREIGN))
#define TIMES_MEMBERS (EDITS | COMMAND_SETS_ELEMENT_TTLS)
#define PEEKS (COMMAND_READONLY | COMMAND_FAST)

/* clang-format off */
#define FAMILY_ROWS(letter) \
    {letter "expire", timed_run_expire, -6, EDITS, {KEY(1, KEY_UPDATED)}, "key seconds " CONDITION MEMBERS, \
     "Sets the TTL of members in seconds."}, \
    {letter "pexpire", timed_run_pexpire, -6, EDITS, {KEY(1, KEY_UPDATED)}, "key milliseconds " CONDITION MEMBERS, \
     "Sets the TTL of members in milliseconds."}, \
    {letter "expireat", timed_run_expireat, -6, EDITS, {KEY(1, KEY_UPDATED)}, \
     "key unix-time-seconds " CONDITION MEMBERS, "Sets the deadline of members in Unix seconds."}, \
    {letter "pexpireat", timed_run_pexpireat, -6, TIMES_MEMBERS, {KEY(1, KEY_UPDATED)}, \
     "key unix-time-milliseconds " CONDITION MEMBERS, "Sets the deadline of members in Unix milliseconds."}, \
    {letter "persist", timed_run_persist, -5, TIMES_MEMBERS, {KEY(1, KEY_UPDATED)}, "key " MEMBERS, \
     "Drops the TTL of members."}, \
    {letter "ttl", timed_run_ttl, -5, PEEKS, {KEY(1, KEY_READ)}, "key " MEMBERS, \
     "Returns the TTL of members in seconds."}, \
    {letter "pttl", timed_run_pttl, -5, PEEKS, {KEY(1, KEY_READ)}, "key " MEMBERS, \
     "Returns the TTL of members in milliseconds."}, \
    {letter "expiretime", timed_run_expiretime, -5, PEEKS, {KEY(1, KEY_READ)}, "key " MEMBERS, \
     "Returns the deadlines of members in Unix seconds."}, \
    {letter "pexpiretime", timed_run_pexpiretime, -5, PEEKS, {KEY(1, KEY_READ)}, "key " MEMBERS, \
     "Returns the deadlines of members in Unix milliseconds."}

static const struct command_row set_rows[] = {
    FAMILY_ROWS("s"),
    {"saddex", run_saddex, -4, EDITS | COMMAND_GROWS, {KEY(1, KEY_UPDATED)}, "key [KEEPTTL] seconds member [member ...]",
     "Adds members with a TTL."},
    {"expiremember", run_expiremember, -4, EDITS | ALSO_IN(CATEGORY_SORTEDSET | CATEGORY_HASH), {KEY(1, KEY_UPDATED)},
     "key member delay [S|MS]", "Sets the TTL of one member of a set or a sorted set, or of one field of a hash."},
};

static const struct command_row zset_rows[] = {FAMILY_ROWS("z")};
/* clang-format on */

void members_install_deadlines(struct instance *instance) {
    command_table_add(instance->commands, "set", set_rows, COUNT_OF(set_rows), (void *)&timed_sets);
    command_table_add(instance->commands, "sorted-set", zset_rows, COUNT_OF(zset_rows), (void *)&timed_zsets);
}
