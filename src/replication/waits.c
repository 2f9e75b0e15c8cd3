#include "replication/waits.h"

#include <poll.h>

#include "base/log.h"
#include "persistence/disk.h"
#include "replication/history.h"
#include "replication/replicas.h"
#include "runtime/admission.h"
#include "runtime/execution.h"
#include "runtime/main_loop.h"

#define NO_LOG_ERROR "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled."

struct waits {
    struct replication *replication;
    struct chain list;
    bool should_ask; /* the replicas, once for all who begin to wait in a turn */
    struct gate closing;
};

struct wait {
    struct chain link;
    struct suspension suspension;
    struct timer timer;
    struct replication *replication;
    struct client *client;
    int64_t offset, wanted;
    /* For WAITAOF. */
    bool is_for_logs;
    int64_t wanted_here;
    uint64_t position;
};

static int64_t count_reached(const struct wait *wait) {
    const struct replicas *replicas = wait->replication->replicas;
    return wait->is_for_logs ? replicas_count_synced(replicas, wait->offset)
                             : replicas_count_reached(replicas, wait->offset);
}

static bool is_synced_here(const struct wait *wait) {
    return persistence_has_synced(wait->replication->persistence, wait->position);
}

static bool is_fulfilled(const struct wait *wait) {
    return count_reached(wait) >= wait->wanted && (!wait->wanted_here || is_synced_here(wait));
}

static void reply_counts(struct output *out, const struct wait *wait) {
    if (wait->is_for_logs) {
        reply_array(out, 2);
        reply_integer(out, is_synced_here(wait));
    }
    reply_integer(out, count_reached(wait));
}

/* With an error, or else with the counts. */
static void finish(struct wait *wait, const char *error) {
    struct client *client = wait->client;
    if (error && !(client->flags & CLIENT_REPLY_OFF))
        reply_error(client_reply_output(client), slice_of(error));
    else if (!(client->flags & CLIENT_REPLY_OFF))
        reply_counts(client_reply_output(client), wait);
    loop_stop_timer(client->instance->loop, &wait->timer);
    chain_remove(&wait->link);
    memory_free(client->instance->memory, wait);
    client_resume(client);
}

static void interrupt(struct suspension *suspension, enum wake_reason reason) {
    finish(CONTAINER_OF(suspension, struct wait, suspension),
           reason == WAKE_ERROR ? "UNBLOCKED client unblocked via CLIENT UNBLOCK" : NULL);
}

static void time_out(struct timer *timer) {
    finish(CONTAINER_OF(timer, struct wait, timer), NULL);
}

void waits_review(struct waits *waits) {
    CHAIN_EACH (link, &waits->list) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        if (wait->wanted_here && !persistence_is_logging(waits->replication->persistence))
            finish(wait, NO_LOG_ERROR);
        else if (is_fulfilled(wait))
            finish(wait, NULL);
    }
}

void waits_fail_all(struct waits *waits) {
    CHAIN_EACH (link, &waits->list) {
        struct wait *wait = CONTAINER_OF(link, struct wait, link);
        struct connection *connection = wait->client->connection;
        finish(wait, "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)");
        connection_close_after_replies(connection);
    }
}

void waits_before_replies(struct waits *waits) {
    struct replication *replication = waits->replication;
    if (LIKELY(chain_is_empty(&waits->list)) || replication->instance->execution)
        return;
    if (persistence_is_logging(replication->persistence))
        waits_review(waits);
    if (!waits->should_ask)
        return;
    waits->should_ask = false;
    if (history_is_open(replication) && !replication->instance->is_replica)
        history_signal(replication, (struct slice[]){SLICE("REPLCONF"), SLICE("GETACK"), SLICE("*")}, 3);
}

static bool is_any_behind(const struct replication *replication) {
    CHAIN_EACH (link, &replication->replicas->list) {
        const struct replica *replica = replica_at(link);
        if (replica->stage == REPLICA_ONLINE && !replica->is_old &&
            replica->confirmed_offset < replication_offset(replication))
            return true;
    }
    return false;
}

static enum verdict hold_clients(struct gate *gate, struct call *call) {
    (void)gate;
    return call->client->flags & CLIENT_REPLICA ? VERDICT_PASS : VERDICT_POSTPONE;
}

/* Nothing is added to the stream, not even a GETACK, as the snapshot that has just been saved names its end. */
void waits_before_shutdown(struct waits *waits) {
    struct replication *replication = waits->replication;
    struct instance *instance = replication->instance;
    bool interrupts_script = instance->execution && instance->execution->runs_script;
    if (interrupts_script || chain_is_linked(&waits->closing.link) || !is_any_behind(replication))
        return;
    int64_t end_us = instance->monotonic_us + instance->shutdown_timeout_s * SECOND_US;
    waits->should_ask = false;
    admission_add_gate(instance, &waits->closing);
    while (is_any_behind(replication) && instance->monotonic_us < end_us && !instance->stopping) {
        poll(NULL, 0, 1);
        disk_finish_all(replication->replicas->disk);
        instance_serve_while_busy(instance);
    }
    admission_remove_gate(&waits->closing);
    if (is_any_behind(replication))
        log_write(instance->log, LOG_LEVEL_WARNING, "Stopping although a replica has not confirmed all writes");
}

static bool parse_timeout(struct call *call, struct slice text, int64_t *timeout_ms) {
    if (!call_integer(call, text, timeout_ms, "ERR timeout is not an integer or out of range"))
        return false;
    if (*timeout_ms < 0 || *timeout_ms > INT64_MAX - call->instance->wall_us / 1000)
        call_error(call, "ERR timeout is %s", *timeout_ms < 0 ? "negative" : "out of range");
    return !call->failed;
}

static void start(struct call *call, struct wait wait) {
    struct waits *waits = call->module;
    struct client *client = call->client;
    int64_t timeout_ms;
    if (!parse_timeout(call, call->argv[call->argc - 1], &timeout_ms))
        return;
    wait.replication = waits->replication;
    wait.client = client;
    wait.offset = MIN(client->last_offset, replication_offset(waits->replication));
    wait.position = client->last_effect;
    if (is_fulfilled(&wait) || call->nested || !client->connection || client->flags & CLIENT_REPLICA) {
        reply_counts(call->out, &wait);
        return;
    }
    struct wait *kept = memory_allocate(call->memory, MEMORY_FIXED, sizeof *kept);
    *kept = wait;
    kept->suspension.interrupt = interrupt;
    kept->timer.fire = time_out;
    chain_append(&waits->list, &kept->link);
    if (timeout_ms)
        loop_start_timer(call->instance->loop, &kept->timer, timeout_ms);
    client_suspend(client, &kept->suspension);
    waits->should_ask = true;
}

static bool is_on_primary(struct call *call, const char *name) {
    if (call->instance->is_replica)
        call_error(call,
                   "ERR %s cannot be used with replica instances. Please also note that writes to replicas are "
                   "just local and are not propagated.",
                   name);
    return !call->failed;
}

static void run_wait(struct call *call) {
    struct wait wait = {0};
    if (is_on_primary(call, "WAIT") && call_integer(call, call->argv[1], &wait.wanted, NULL))
        start(call, wait);
}

static void run_waitaof(struct call *call) {
    const struct waits *waits = call->module;
    struct wait wait = {.is_for_logs = true};
    if (!call_integer_between(call, call->argv[1], 0, 1, &wait.wanted_here, NULL) ||
        !call_integer_between(call, call->argv[2], 0, INT64_MAX, &wait.wanted,
                              "ERR value is out of range, must be positive") ||
        !is_on_primary(call, "WAITAOF"))
        return;
    if (wait.wanted_here && !persistence_is_logging(waits->replication->persistence))
        call_error(call, NO_LOG_ERROR);
    else
        start(call, wait);
}

static const struct command_row command_rows[] = {
    {"wait", run_wait, 3, COMMAND_BLOCKING | ALSO_IN(CATEGORY_CONNECTION), .syntax = "numreplicas timeout",
     .summary = "Waits until that many replicas have the connection's writes, or for that many milliseconds."},
    {"waitaof", run_waitaof, 4, COMMAND_BLOCKING | ALSO_IN(CATEGORY_CONNECTION),
     .syntax = "numlocal numreplicas timeout",
     .summary = "The same, until they are synced to the log here and on that many replicas."},
};

struct waits *waits_create(struct replication *replication) {
    struct waits *waits = memory_allocate(replication->instance->memory, MEMORY_FIXED, sizeof *waits);
    *waits = (struct waits){.replication = replication, .closing = {.place = GATE_SHUTDOWN, .check = hold_clients}};
    chain_init(&waits->list);
    command_table_add(replication->instance->commands, "generic", command_rows, COUNT_OF(command_rows), waits);
    return waits;
}

void waits_destroy(struct waits *waits) {
    memory_free(waits->replication->instance->memory, waits);
}
