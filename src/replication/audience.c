#include "replication/audience.h"

#include "base/log.h"
#include "base/number.h"
#include "persistence/effect_stream.h"
#include "replication/replica.h"

enum {
    /* Lua's `unpack` takes about 8,000 values. */
    GUARDED_NAMES_MAX = 4096,
    GUARDED_HEAD_MAX = 8,
    GUARD_WORDS = 4,
};

void audience_add(struct replication *replication, const struct replica *replica) {
    struct effects *effects = replication->instance->effects;
    effects_set_audience(effects, effects_audience(effects) | replica->kind);
}

void audience_reset(struct replication *replication) {
    effects_set_audience(replication->instance->effects, 0);
    memset(replication->history.understood_from, 0, sizeof replication->history.understood_from);
}

bool audience_may_continue(const struct replication *replication, const struct replica *replica, int64_t offset) {
    return offset >= replication->history.understood_from[__builtin_ctz(replica->kind)];
}

static bool lacks(const struct replica *replica, unsigned kinds, const struct command *command) {
    bool sets_field_ttls = command->row.flags & COMMAND_SETS_ELEMENT_TTLS && kinds == PEER_REDIS_7;
    return replica->kind & kinds && !(sets_field_ttls && replica->got_field_ttls);
}

static void shut_out(struct replication *replication, unsigned kinds, const struct command *command,
                     size_t held_bytes) {
    for (unsigned rest = kinds; rest; rest &= rest - 1)
        replication->history.understood_from[__builtin_ctz(rest)] =
            replication_offset(replication) + (int64_t)held_bytes;
    CHAIN_EACH (link, &replication->replicas->list) {
        struct replica *replica = replica_at(link);
        if (lacks(replica, kinds, command) && replica->stage != REPLICA_AWAITS_CUT && !replica->lacked_command)
            replica->lacked_command = command->row.name;
    }
}

static void warn_of_missing_ttls(struct replication *replication, const struct command *command) {
    CHAIN_EACH (link, &replication->replicas->list) {
        struct replica *replica = replica_at(link);
        if (!lacks(replica, command->unknown_to, command) || replica->is_warned)
            continue;
        replica->is_warned = true;
        log_write(replication->instance->log, LOG_LEVEL_WARNING,
                  "Replica %s:%lld may not know '%s'. If so, it gets the removals but not the TTLs, and would keep "
                  "those fields or members for good if it became the primary",
                  replica->address.host, (long long)replica->address.port, command->row.name);
    }
}

static void write_plain(struct history *history, const struct effect *effect) {
    effect_stream_write(&history->backlog.fresh, &history->db, effect);
}

/* Such an effect reads COMMAND key [deadline] FIELDS|MEMBERS count name..., so it can be cut into parts. */
static void write_guarded(struct replication *replication, const struct effect *effect) {
    size_t head = slice_is(effect->argv[2], "fields") || slice_is(effect->argv[2], "members") ? 3 : 4;
    struct slice *argv = memory_allocate(replication->instance->memory, MEMORY_BUFFER,
                                         (GUARDED_HEAD_MAX + 1 + MIN(effect->argc, GUARDED_NAMES_MAX)) * sizeof *argv);
    const struct slice guard[GUARD_WORDS] = {SLICE("EVAL"), SLICE("redis.pcall(ARGV[1],KEYS[1],unpack(ARGV,2))"),
                                             SLICE("1"), effect->argv[1]};
    struct slice *at = mempcpy(argv, guard, sizeof guard);
    *at++ = effect->argv[0];
    at = mempcpy(at, effect->argv + 2, (head - 2) * sizeof *argv);
    for (size_t next = head + 1, count; next < effect->argc; next += count) {
        char digits[NUMBER_INTEGER_SIZE];
        count = MIN(effect->argc - next, GUARDED_NAMES_MAX);
        *at = number_format_integer(digits, (int64_t)count);
        memcpy(at + 1, effect->argv + next, count * sizeof *argv);
        write_plain(&replication->history,
                    &(struct effect){.db = effect->db, .argv = argv, .argc = (size_t)(at - argv) + 1 + count});
    }
    memory_free(replication->instance->memory, argv);
}

void audience_write(struct replication *replication, const struct effect *effect) {
    const struct instance *instance = replication->instance;
    const struct command *command = command_table_resolve_real(instance->commands, effect->argv, effect->argc);
    unsigned unknown_to = effect->unknown_to | (command ? command->unknown_to : 0);
    if (LIKELY(!unknown_to) || !command) {
        write_plain(&replication->history, effect);
    } else if (command->row.flags & COMMAND_SETS_ELEMENT_TTLS && unknown_to & effects_audience(instance->effects)) {
        write_guarded(replication, effect);
        warn_of_missing_ttls(replication, command);
    } else {
        write_plain(&replication->history, effect);
        shut_out(replication, unknown_to, command, 0);
    }
}

void audience_note_relayed(struct replication *replication, const struct command *command, size_t held_bytes) {
    if (UNLIKELY(command && command->unknown_to))
        shut_out(replication, command->unknown_to, command, held_bytes);
    unsigned unknown_to = effects_take_relayed(replication->instance->effects, &command);
    if (UNLIKELY(unknown_to))
        shut_out(replication, unknown_to, command, held_bytes);
}
