#include "replication/role.h"

#include <inttypes.h>

#include "base/log.h"
#include "keyspace/expiry/timeline.h"
#include "replication/history.h"
#include "replication/link.h"
#include "replication/replicas.h"
#include "replication/waits.h"
#include "runtime/admission.h"
#include "runtime/blocking.h"

enum handover {
    HANDOVER_NONE,
    HANDOVER_AWAITS_REPLICA,
    HANDOVER_ASKED
};

struct role {
    struct replication *replication;
    struct instance *instance;
    struct gate gate;
    struct task changing; /* to what the settings name */

    enum handover handover;
    struct endpoint heir; /* empty for whichever replica catches up first */
    bool is_forced;
    struct timer deadline;
};

static void check_as_replica(const struct replication *replication, struct call *call) {
    if (call->flags & COMMAND_WRITE && replication->settings.is_read_only)
        call_error(call, "READONLY You can't write against a read only replica.");
    else if (link_stage(replication->link) == LINK_UP || call->flags & COMMAND_WHILE_STALE)
        return;
    else if (!replication->settings.serves_stale)
        call_error(call, "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    else if (link_has_lost_data(replication->link) && call->flags & (COMMAND_WRITE | COMMAND_READONLY))
        call_error(call, "MASTERDOWN Link with MASTER is down and a failed full sync has left no data.");
}

static bool needs_replicas(const struct replication_settings *settings) {
    return settings->min_replicas && settings->max_lag_s;
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    const struct role *role = CONTAINER_OF(gate, struct role, gate);
    const struct replication *replication = role->replication;
    if (UNLIKELY(role->handover) && call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE))
        return VERDICT_POSTPONE;
    if (call->instance->is_replica)
        check_as_replica(replication, call);
    else if (call->flags & COMMAND_WRITE && needs_replicas(&replication->settings) &&
             replicas_count_good(replication->replicas) < replication->settings.min_replicas)
        call_error(call, "NOREPLICAS Not enough good replicas to write.");
    return call->failed ? VERDICT_REFUSE : VERDICT_PASS;
}

void role_update_gate(struct role *role) {
    admission_remove_gate(&role->gate);
    if (role->instance->is_replica || role->handover || needs_replicas(&role->replication->settings))
        admission_add_gate(role->instance, &role->gate);
    timeline_hold(role->instance->keyspace, HOLD_FOR_REPLICA, role->instance->is_replica || role->handover);
}

static void take_role(struct role *role) {
    struct replication *replication = role->replication;
    struct instance *instance = role->instance;
    const struct endpoint *primary = &replication->settings.primary;
    bool was_replica = instance->is_replica;
    chain_remove(&role->changing.link);
    instance->is_replica = primary->host[0];
    link_follow(replication->link, role->handover == HANDOVER_ASKED);
    if (instance->is_replica) {
        log_write(instance->log, LOG_LEVEL_NOTICE, "Now a replica of %s:%" PRId64, primary->host, primary->port);
        waits_fail_all(replication->waits);
        if (!was_replica)
            blocking_release_all(instance->blocking);
    } else if (was_replica) {
        log_write(instance->log, LOG_LEVEL_NOTICE, "Now a primary");
        if (history_is_open(replication))
            history_branch(replication, NULL);
        replicas_drop_all(replication->replicas, "it has to learn the stream's new id");
    }
    history_follow_role(replication);
    role_update_gate(role);
}

static void run_changing(struct task *task) {
    take_role(CONTAINER_OF(task, struct role, changing));
}

void role_change(struct role *role, const struct endpoint *primary) {
    role->replication->settings.primary = *primary;
    take_role(role);
}

void role_start(struct role *role) {
    take_role(role);
}

/* The setting changes at once, for a CONFIG REWRITE in the same transaction, and the role when that has ended. */
static void run_replicaof(struct call *call) {
    struct role *role = call->module;
    struct replication *replication = role->replication;
    struct endpoint primary = {0};
    bool is_no_one = slice_is(call->argv[1], "no") && slice_is(call->argv[2], "one");
    if (call_refuse_in_cluster(call, "REPLICAOF"))
        return;
    if (role->handover) {
        call_error(call, "ERR REPLICAOF not allowed while failing over.");
    } else if (!is_no_one && !endpoint_parse(&primary, call->argv[1], call->argv[2])) {
        call_error(call, "ERR Invalid master %s", host_is_plain(call->argv[1]) ? "port" : "host");
    } else if (!is_no_one && endpoint_equal(&primary, &replication->settings.primary) &&
               link_stage(replication->link) != LINK_STOPPED) {
        reply_status(call->out, SLICE("OK Already connected to specified master"));
    } else {
        replication->settings.primary = primary;
        instance_defer(call->instance, &role->changing);
        reply_ok(call->out);
    }
}

static void set_handover(struct role *role, enum handover handover) {
    role->handover = handover;
    loop_stop_timer(role->instance->loop, &role->deadline);
    role_update_gate(role);
    if (!handover)
        client_retry_postponed(role->instance);
}

void role_end_handover(struct role *role, const char *failure) {
    bool has_stepped_down = role->handover == HANDOVER_ASKED;
    log_write(role->instance->log, failure ? LOG_LEVEL_WARNING : LOG_LEVEL_NOTICE, "FAILOVER %s%s",
              failure ? "is given up: " : "has succeeded", failure ? failure : "");
    set_handover(role, HANDOVER_NONE);
    if (failure && has_stepped_down)
        role_change(role, &(struct endpoint){0});
}

static void step_down(struct role *role, struct endpoint heir) {
    set_handover(role, HANDOVER_ASKED);
    role_change(role, &heir);
}

/* The first online replica that the heir's address allows and that has confirmed `offset`, or NULL. */
static const struct replica *find_heir(const struct role *role, int64_t offset) {
    CHAIN_EACH (link, &role->replication->replicas->list) {
        const struct replica *replica = replica_at(link);
        if (replica->stage == REPLICA_ONLINE && replica->confirmed_offset >= offset &&
            (!role->heir.host[0] || endpoint_equal(&role->heir, &replica->address)))
            return replica;
    }
    return NULL;
}

void role_advance_handover(struct role *role) {
    if (LIKELY(role->handover != HANDOVER_AWAITS_REPLICA) || role->instance->execution)
        return;
    const struct replica *heir = find_heir(role, replication_offset(role->replication));
    if (heir)
        step_down(role, heir->address);
}

static void time_out(struct timer *timer) {
    struct role *role = CONTAINER_OF(timer, struct role, deadline);
    if (role->is_forced)
        step_down(role, role->heir);
    else
        role_end_handover(role, "no replica caught up in time");
}

static bool parse_failover(struct call *call, struct role *role, int64_t *timeout_ms) {
    role->heir = (struct endpoint){0};
    role->is_forced = false;
    for (size_t i = 1; i < call->argc && !call->failed; i++) {
        const struct slice *words = call->argv + i;
        if (slice_is(words[0], "timeout") && i + 1 < call->argc && !*timeout_ms) {
            if (call_integer(call, call->argv[++i], timeout_ms, NULL) && *timeout_ms <= 0)
                call_error(call, "ERR FAILOVER timeout must be greater than 0");
        } else if (slice_is(words[0], "to") && i + 2 < call->argc && !role->heir.host[0]) {
            i += 2;
            if (!endpoint_parse(&role->heir, words[1], words[2]))
                call_error(call, "ERR FAILOVER target HOST and PORT is not a replica.");
        } else if (slice_is(words[0], "force") && !role->is_forced) {
            role->is_forced = true;
        } else {
            call_syntax_error(call);
        }
    }
    return !call->failed;
}

static bool may_fail_over(struct call *call, struct role *role, int64_t *timeout_ms) {
    if (role->handover)
        call_error(call, "ERR FAILOVER already in progress.");
    else if (!parse_failover(call, role, timeout_ms))
        return false;
    else if (call->instance->is_replica || role->replication->settings.primary.host[0])
        call_error(call, "ERR FAILOVER is not valid when server is a replica.");
    else if (!replicas_count(role->replication->replicas))
        call_error(call, "ERR FAILOVER requires connected replicas.");
    else if (role->is_forced && (!*timeout_ms || !role->heir.host[0]))
        call_error(call, "ERR FAILOVER with force option requires both a timeout and target HOST and IP.");
    else if (role->heir.host[0] && !find_heir(role, -1))
        call_error(call, "ERR FAILOVER target HOST and PORT is not a replica.");
    return !call->failed;
}

static void run_failover(struct call *call) {
    struct role *role = call->module;
    int64_t timeout_ms = 0;
    if (call_refuse_in_cluster(call, "FAILOVER"))
        return;
    if (call->argc == 2 && slice_is(call->argv[1], "abort")) {
        if (role->handover)
            role_end_handover(role, "FAILOVER ABORT was given");
        else
            call_error(call, "ERR No failover in progress.");
    } else if (may_fail_over(call, role, &timeout_ms)) {
        set_handover(role, HANDOVER_AWAITS_REPLICA);
        if (timeout_ms)
            loop_start_timer(call->instance->loop, &role->deadline, timeout_ms);
    }
    if (!call->failed)
        reply_ok(call->out);
}

bool role_is_handing_over(const struct role *role) {
    return role->handover;
}

const char *role_handover_name(const struct role *role) {
    static const char *const names[] = {"no-failover", "waiting-for-sync", "failover-in-progress"};
    return names[role->handover];
}

enum {
    CHANGES_ROLE = COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_WHILE_STALE
};

static const struct command_row command_rows[] = {
    {"replicaof", run_replicaof, 3, CHANGES_ROLE, .syntax = "host port|NO ONE",
     .summary = "Makes the server a replica of another, or a primary again."},
    {"slaveof", run_replicaof, 3, CHANGES_ROLE, .syntax = "host port|NO ONE", .summary = "The same as REPLICAOF."},
    {"failover", run_failover, -1, CHANGES_ROLE, .syntax = "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
     .summary = "Holds writes until a replica has them all, and then changes places with it."},
};

struct role *role_create(struct replication *replication) {
    struct instance *instance = replication->instance;
    struct role *role = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *role);
    *role = (struct role){.replication = replication,
                          .instance = instance,
                          .gate = {.place = GATE_ROLE, .check = check_call},
                          .changing.run = run_changing,
                          .deadline.fire = time_out};
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), role);
    return role;
}

void role_destroy(struct role *role) {
    admission_remove_gate(&role->gate);
    chain_remove(&role->changing.link);
    loop_stop_timer(role->instance->loop, &role->deadline);
    memory_free(role->instance->memory, role);
}
