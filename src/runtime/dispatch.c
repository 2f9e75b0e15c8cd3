#include "runtime/dispatch.h"

#include "base/clock.h"
#include "keyspace/compression/compression.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/prefetch.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/tenants/quotas.h"
#include "runtime/due_members.h"
#include "runtime/effects.h"
#include "runtime/latencies.h"
#include "runtime/quota_check.h"

enum {
    /* One client's replies may take as much as maxmemory, within these bounds. */
    REPLY_LIMIT_MIN_BYTES = 64 * MIB,
    PIPELINE_SLICE_US = 1000,
};

#define REPLY_LIMIT_MAX_BYTES (4 * GIB)

enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_POSTPONED
};

/* One clearing of the whole struct would be a loop. */
ALWAYS_INLINE void dispatch_prepare(struct call *call, struct client *client, struct command *command,
                                    const struct slice *argv, size_t argc) {
    struct instance *instance = client->instance;
    call->instance = instance;
    call->keyspace = instance->keyspace;
    call->memory = instance->memory;
    call->client = client;
    call->out = client_reply_output(client);
    call->command = command;
    call->module = command ? command->module : NULL;
    call->argv = argv;
    call->argc = argc;
    memset(&call->flags, 0, sizeof *call - offsetof(struct call, flags));
    call->flags = command ? (unsigned)command->row.flags : 0;
}

static inline bool has_rules_to_settle(const struct call *call) {
    return UNLIKELY(rules_await_enforcement(call->keyspace) || quotas_await_settling(call->keyspace));
}

static void send_effects(struct call *call, const struct execution *ended) {
    struct effects *effects = call->instance->effects;
    struct effect own = {.db = call->client->db, .argv = call->argv, .argc = call->argc};
    bool has_own = call->changed && !call->propagated;
    if (has_rules_to_settle(call)) {
        if (has_own)
            effects_emit(effects, &own);
        has_own = false;
        call->instance->stats.changes += rules_enforce(call->keyspace);
        quotas_settle(call->keyspace);
    }
    if (ended && UNLIKELY(ended->is_aborted))
        effects_abort(effects);
    else if (ended)
        effects_commit(effects, has_own ? &own : NULL);
    else if (has_own)
        effects_emit(effects, &own);
}

/* The log and replicas apply a write to whatever they hold, due or not. So a write of this server's own removes the due
   keys that it meets, and tells them, even while expiry is held. */
static ALWAYS_INLINE void run_handler(struct call *call) {
    bool overrides = UNLIKELY(timeline_is_held(call->keyspace)) && call->command->row.flags & COMMAND_WRITE;
    if (overrides)
        timeline_override_hold(call->keyspace, true);
    if (due_members_matter_to(call))
        due_members_run(call);
    else
        call->command->row.run(call);
    if (overrides)
        timeline_override_hold(call->keyspace, false);
}

static ALWAYS_INLINE void run_outermost(struct call *call) {
    struct instance *instance = call->instance;
    struct execution execution = {.call = call, .caller = call->client};
    uint64_t first_effect = effects_position(instance->effects);
    instance->execution = &execution;
    run_handler(call);
    if (UNLIKELY(!effects_are_idle(instance->effects)) || has_rules_to_settle(call))
        send_effects(call, &execution);
    instance->execution = NULL;
    if (effects_position(instance->effects) != first_effect)
        call->client->last_effect = effects_position(instance->effects);
}

/* Also for the few commands that other clients may run while a script or a load is busy. */
static NEVER_INLINE void run_nested(struct call *call) {
    if (UNLIKELY(quotas_are_in_force(call->keyspace)) && call->command->row.flags & COMMAND_GROWS &&
        !call_is_replayed(call) && quota_admit(call, false) == QUOTA_REFUSED)
        return;
    call->instance->execution->has_written |= call->command->row.flags & COMMAND_WRITE;
    if (UNLIKELY(call_is_replayed(call)))
        room_recover(call->keyspace, admission_room_needed(call));
    run_handler(call);
    send_effects(call, NULL);
}

static ALWAYS_INLINE void tell_observers(struct call *call) {
    struct instance *instance = call->instance;
    if (UNLIKELY(call->duration_us >= instance->slow_us) && instance->slow_us >= 0 && instance->slow_observer)
        instance->slow_observer->ran(instance->slow_observer, call);
    if (UNLIKELY(--instance->commands_until_sample == 0))
        instance->sampler->ran(instance->sampler, call);
    CHAIN_EACH (link, &instance->observers) {
        struct observer *observer = CONTAINER_OF(link, struct observer, link);
        observer->ran(observer, call);
    }
}

static inline void count_latency(struct call *call, uint64_t ticks) {
    struct command *command = call->command;
    if (UNLIKELY(!command->latencies)) {
        if (!command->counts_latencies)
            return;
        command->latencies = memory_allocate_zeroed(call->memory, sizeof *command->latencies);
    }
    command->latencies->counts[latencies_bucket_of(ticks)]++;
}

/* Takes the ticks of the start and returns those of the end: a pipeline then reads the counter once a command. */
static ALWAYS_INLINE uint64_t run(struct call *call, uint64_t start_ticks) {
    struct instance *instance = call->instance;
    struct command *command = call->command;
    if (LIKELY(!instance->execution))
        run_outermost(call);
    else
        run_nested(call);
    compression_release_views(call->keyspace);
    if (UNLIKELY(call->pushes)) {
        output_transfer(call->client->out, call->pushes);
        memory_free(call->memory, call->pushes);
        call->pushes = NULL;
    }
    uint64_t end_ticks = clock_ticks();
    if (UNLIKELY(call->awaits_room))
        return end_ticks;
    int64_t ticks = MAX((int64_t)(end_ticks - start_ticks), 0);
    command->ticks += (uint64_t)ticks;
    step_meter_note_command(&instance->steps, command, (uint64_t)ticks);
    count_latency(call, (uint64_t)ticks);
    command->calls++;
    command->failed_calls += call->failed;
    instance->stats.commands++;
    call->client->commands++;
    call->duration_us = (int64_t)((double)ticks * instance->us_per_tick);
    tell_observers(call);
    return end_ticks;
}

void dispatch_run(struct call *call) {
    run(call, clock_ticks());
}

void dispatch_run_admitted(struct call *call) {
    if (admission_recheck(call))
        dispatch_run(call);
    else
        call->command->rejected_calls++;
}

static NEVER_INLINE void reject(struct call *call) {
    if (!admission_is_unknown(call))
        call->command->rejected_calls++;
    if (call->aborts_queue)
        call->instance->abandon_queue(call);
    else if (call->client->flags & CLIENT_IN_MULTI)
        call->client->flags |= CLIENT_MULTI_FAILED;
}

static ALWAYS_INLINE enum outcome check_and_run(struct call *call, bool was_refused, uint64_t *ticks) {
    struct client *client = call->client;
    if (UNLIKELY(call->flags & COMMAND_RUNS_QUEUE)) {
        /* Some flags permit, and those must not pass from a queued command to the whole transaction. */
        call->flags |=
            client->queued_flags & (COMMAND_WRITE | COMMAND_READONLY | COMMAND_GROWS | COMMAND_MAY_REPLICATE);
        call->flags &= ~(client->queued_lacks & COMMAND_ANY_TIME);
        call->aborts_queue = true;
    }
    client->last_command = call->command;
    enum verdict verdict = admission_check(call, was_refused);
    if (UNLIKELY(verdict == VERDICT_POSTPONE))
        return OUTCOME_POSTPONED;
    if (UNLIKELY(verdict == VERDICT_REFUSE)) {
        reject(call);
        return OUTCOME_FAILED;
    }
    call->aborts_queue = false;
    call->may_wait = !call->instance->execution;
    if (UNLIKELY(client->flags & CLIENT_IN_MULTI) && !(call->flags & COMMAND_NEVER_QUEUED))
        call->instance->queue(call);
    else
        *ticks = run(call, *ticks);
    return UNLIKELY(call->awaits_room) ? OUTCOME_POSTPONED : call->failed ? OUTCOME_FAILED : OUTCOME_DONE;
}

/* For a client whose replies are off, or for which nothing is due. */
static NEVER_INLINE enum outcome serve_specially(struct call *call, bool was_refused, uint64_t *ticks) {
    struct client *client = call->client;
    uint32_t flags = client->flags;
    struct output muted;
    output_init(&muted, call->memory);
    muted.protocol = client->out->protocol;
    muted.limit_bytes = MIB;
    bool is_muted = flags & (CLIENT_REPLY_OFF | CLIENT_REPLY_SKIP);
    call->out = is_muted ? &muted : client->out;
    client->flags &= ~(uint32_t)(CLIENT_REPLY_SKIP | CLIENT_WAIT_MUTED);
    if (flags & CLIENT_REPLAYING)
        timeline_set_replaying(call->keyspace, true);
    enum outcome outcome = check_and_run(call, was_refused, ticks);
    if (flags & CLIENT_REPLAYING)
        timeline_set_replaying(call->keyspace, false);
    if (is_muted && client->suspension)
        client->flags |= CLIENT_WAIT_MUTED;
    if (outcome == OUTCOME_POSTPONED)
        client->flags |= flags & CLIENT_REPLY_SKIP;
    if (flags & CLIENT_REPLY_OFF && !(client->flags & CLIENT_REPLY_OFF))
        output_transfer(client->out, &muted);
    output_clear(&muted);
    call->out = client->out;
    return outcome;
}

static ALWAYS_INLINE enum outcome serve(struct client *client, struct command *command, const struct request *request,
                                        uint64_t *ticks) {
    struct instance *instance = client->instance;
    struct call call;
    instance_refresh_clock(instance, *ticks);
    dispatch_prepare(&call, client, command, request->argv, request->argc);
    enum outcome outcome =
        UNLIKELY(client->flags & (CLIENT_REPLY_OFF | CLIENT_REPLY_SKIP | CLIENT_REPLAYING | CLIENT_WAIT_MUTED))
            ? serve_specially(&call, request->refused, ticks)
            : check_and_run(&call, request->refused, ticks);
    client->flags &= ~(uint32_t)CLIENT_WAITED_FOR_ROOM;
    if (UNLIKELY(!chain_is_empty(&instance->tasks)))
        instance_run_tasks(instance);
    return outcome;
}

bool dispatch_request(struct client *client, const struct slice *argv, size_t argc) {
    uint64_t ticks = clock_ticks();
    struct command *command = command_table_resolve_real(client->instance->commands, argv, argc);
    return serve(client, command, &(struct request){.argv = argv, .argc = argc}, &ticks) == OUTCOME_DONE;
}

/* Finds each request's command, and starts loading its first key. A pipeline mostly repeats one command. */
static void preview(const struct client *client, const struct request *requests, size_t count,
                    struct command **commands, struct coming_key *keys) {
    struct command *command = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct slice *argv = requests[i].argv;
        if (!command || command->parent || command->subcommands ||
            !slice_equal_inline(argv[0], requests[i - 1].argv[0]))
            command = command_table_resolve(client->instance->commands, argv, requests[i].argc);
        size_t first = command ? command->first_key : 0;
        commands[i] = command;
        if (LIKELY(first && first < requests[i].argc)) {
            keys[i].key = argv[first];
            keys[i].to_write = command->row.flags & COMMAND_WRITE;
        } else {
            keys[i].key = (struct slice){0};
        }
    }
    prefetch_coming(client->instance->keyspace, client->db, keys, count);
}

/* Clients nearly always share a database. One that does not only loses the head start. */
static void foresee(void *const *owners, const struct request *requests, size_t count) {
    struct command *commands[CONNECTION_BATCH_MAX];
    struct coming_key keys[CONNECTION_BATCH_MAX];
    CHECK(count > 0 && count <= CONNECTION_BATCH_MAX);
    preview(owners[0], requests, count, commands, keys);
}

/* One read can hold thousands of requests. If they are slow ones, other clients get their turn in between. */
static void limit_pipeline(struct client *client, uint64_t start_ticks, uint64_t end_ticks) {
    struct instance *instance = client->instance;
    if (instance->pipeline.client != client || instance->pipeline.turn != instance->turns) {
        instance->pipeline.client = client;
        instance->pipeline.turn = instance->turns;
        instance->pipeline.start_ticks = start_ticks;
    }
    if ((double)(int64_t)(end_ticks - instance->pipeline.start_ticks) * instance->us_per_tick > PIPELINE_SLICE_US)
        connection_give_way(client->connection);
}

static size_t run_batch(void *owner, const struct request *requests, size_t count) {
    struct client *client = owner;
    struct instance *instance = client->instance;
    struct command *commands[CONNECTION_BATCH_MAX];
    struct coming_key keys[CONNECTION_BATCH_MAX];
    CHECK(count > 0 && count <= CONNECTION_BATCH_MAX);
    /* A lone request has no misses to overlap with. */
    if (count > 1)
        preview(client, requests, count, commands, keys);
    else
        commands[0] = command_table_resolve(instance->commands, requests->argv, requests->argc);
    size_t limit_bytes = room_limit(instance->keyspace), taken = 0;
    if (!(client->flags & CLIENT_REPLICA))
        client->out->limit_bytes = limit_bytes ? MAX(limit_bytes, REPLY_LIMIT_MIN_BYTES) : REPLY_LIMIT_MAX_BYTES;
    uint64_t start_ticks = clock_ticks(), ticks = start_ticks;
    for (; taken < count && connection_is_ready(client->connection); taken++) {
        prefetch_offer_hash(instance->keyspace, count > 1 && keys[taken].key.data ? &keys[taken] : NULL);
        if (UNLIKELY(instance->stopping) ||
            serve(client, commands[taken], &requests[taken], &ticks) == OUTCOME_POSTPONED) {
            client_postpone(client);
            break;
        }
    }
    prefetch_offer_hash(instance->keyspace, NULL);
    if (count > 1)
        limit_pipeline(client, start_ticks, ticks);
    client->active_us = instance->monotonic_us;
    return taken;
}

static size_t spare_bytes(void *owner) {
    const struct client *client = owner;
    return instance_spare_buffer_bytes(client->instance);
}

static void closed(void *owner) {
    client_destroy(owner);
}

const struct connection_handlers dispatch_handlers = {run_batch, admission_allow_growth, spare_bytes, closed, foresee};
