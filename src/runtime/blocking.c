/*
 * A change to a key that has waiters only queues the key. Once the command, transaction or script has ended, queued
 * keys are served in the order of their first change, and each key's waiters in the order of their arrival.
 */
#include "runtime/blocking.h"

#include <math.h>

#include "base/clock.h"
#include "base/metric.h"
#include "base/number.h"
#include "keyspace/expiry/timeline.h"
#include "runtime/client_lists.h"
#include "runtime/dispatch.h"

enum {
    PAUSED_RETRY_MS = 10
};

struct blocking {
    struct service service;
    struct instance *instance;
    struct feed_listener listener;
    struct task task;
    struct client_lists keys[TYPE_COUNT]; /* by the type that is waited for */
    struct chain ready;                   /* lists of any of them */
    struct chain waiters;
    uint64_t timed_count, conditional_count, reconsidering_count;
};

struct waiter {
    struct suspension suspension;
    struct client_list_member member;
    struct timer timer;
    struct chain link;
    struct client *client;
    struct command *command;
    struct request *request;
    enum object_type type;
    bool timed, reconsiders, needs_keys;
    /* With a condition. */
    int64_t (*delay_ms)(const struct awakening *awakening);
    struct timer retry;
    int64_t retry_at_ms; /* monotonic; INT64_MAX while that timer is off */
    max_align_t state[];
};

bool blocking_parse_timeout(struct call *call, struct slice text, int64_t *timeout_ms) {
    long double seconds;
    if (!number_parse_long_double(text, &seconds)) {
        call_error(call, "ERR timeout is not a float or out of range");
        return false;
    }
    long double ms = ceill(seconds * 1000);
    if (ms < 0) {
        call_error(call, "ERR timeout is negative");
        return false;
    }
    int64_t longest_ms = INT64_MAX - call->instance->wall_us / 1000;
    if (ms > (long double)longest_ms) {
        call_error(call, "ERR timeout is out of range");
        return false;
    }
    *timeout_ms = (int64_t)ms;
    return true;
}

static void update_listener(struct blocking *blocking) {
    unsigned classes = CHANGE_GENERIC | CHANGE_LIST | CHANGE_ZSET | CHANGE_SWAPPING;
    if (blocking->conditional_count)
        classes |= CHANGE_ANY_WRITE | CHANGE_FLUSHING | CHANGE_DROPPING;
    feed_listen(blocking->instance->keyspace, &blocking->listener, chain_is_empty(&blocking->waiters) ? 0 : classes);
}

static void mark_ready(struct blocking *blocking, struct client_list *list) {
    if (!list || chain_is_linked(&list->queue_link))
        return;
    chain_append(&blocking->ready, &list->queue_link);
    instance_defer(blocking->instance, &blocking->task);
}

/* Ends the wait, and hands over the request. */
static struct request *dismiss(struct waiter *waiter) {
    struct instance *instance = waiter->client->instance;
    struct blocking *blocking = instance->blocking;
    struct request *request = waiter->request;
    client_lists_leave_all(&blocking->keys[waiter->type], &waiter->member);
    loop_stop_timer(instance->loop, &waiter->timer);
    blocking->timed_count -= waiter->timed;
    chain_remove(&waiter->link);
    loop_stop_timer(instance->loop, &waiter->retry);
    blocking->conditional_count -= waiter->delay_ms != NULL;
    blocking->reconsidering_count -= waiter->reconsiders;
    update_listener(blocking);
    client_resume(waiter->client);
    memory_free(instance->memory, waiter);
    return request;
}

static void prepare_call(struct call *call, const struct waiter *waiter) {
    dispatch_prepare(call, waiter->client, waiter->command, waiter->request->argv, waiter->request->argc);
}

static void fail(struct waiter *waiter, const char *reason) {
    struct call call;
    prepare_call(&call, waiter);
    call_error(&call, "UNBLOCKED %s", reason);
    waiter->command->failed_calls++;
    request_free(call.memory, dismiss(waiter));
}

static void interrupt(struct suspension *suspension, enum wake_reason reason) {
    struct waiter *waiter = CONTAINER_OF(suspension, struct waiter, suspension);
    waiter->client->commands++;
    if (reason == WAKE_ERROR) {
        fail(waiter, "client unblocked via CLIENT UNBLOCK");
        return;
    }
    struct call call;
    prepare_call(&call, waiter);
    if (reason == WAKE_TIMEOUT)
        reply_null_array(call.out);
    request_free(call.memory, dismiss(waiter));
}

static void time_out(struct timer *timer) {
    interrupt(&CONTAINER_OF(timer, struct waiter, timer)->suspension, WAKE_TIMEOUT);
}

static void retry(struct timer *timer) {
    struct waiter *waiter = CONTAINER_OF(timer, struct waiter, retry);
    struct instance *instance = waiter->client->instance;
    waiter->retry_at_ms = INT64_MAX;
    CHAIN_EACH (link, &waiter->member.entries)
        mark_ready(instance->blocking, CONTAINER_OF(link, struct client_list_entry, member_link)->list);
    instance_run_tasks(instance);
}

static void retry_within(struct waiter *waiter, int64_t delay_ms) {
    struct instance *instance = waiter->client->instance;
    int64_t at_ms;
    if (__builtin_add_overflow(instance->monotonic_us / 1000, delay_ms, &at_ms) || at_ms >= waiter->retry_at_ms)
        return;
    waiter->retry_at_ms = at_ms;
    loop_start_timer(instance->loop, &waiter->retry, delay_ms);
}

void blocking_wait(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                   int64_t timeout_ms) {
    blocking_wait_until(call, keys, count, type, timeout_ms,
                        &(struct wait_condition){.state = "", .argv = call->argv, .first_delay_ms = INT64_MAX});
}

void blocking_wait_until(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                         int64_t timeout_ms, const struct wait_condition *condition) {
    struct blocking *blocking = call->instance->blocking;
    if (!call->client->connection || call_is_replayed(call)) {
        reply_null_array(call->out);
        return;
    }
    if (!call_may_hold(call, 0, client_lists_bytes_for(keys, count)))
        return;
    struct waiter *waiter = memory_allocate(call->memory, MEMORY_FIXED, sizeof *waiter + condition->state_bytes);
    *waiter = (struct waiter){.suspension.interrupt = interrupt,
                              .timer.fire = time_out,
                              .client = call->client,
                              .command = call->command,
                              .request = request_copy(call->memory, condition->argv, call->argc),
                              .type = type,
                              .timed = timeout_ms > 0,
                              .reconsiders = condition->is_timed,
                              .needs_keys = condition->needs_keys,
                              .delay_ms = condition->delay_ms,
                              .retry.fire = retry,
                              .retry_at_ms = INT64_MAX};
    memcpy(waiter->state, condition->state, condition->state_bytes);
    retry_within(waiter, condition->first_delay_ms);
    client_list_member_init(&waiter->member);
    for (size_t i = 0; i < count; i++)
        client_lists_join(&blocking->keys[type], &waiter->member, call->client->db, keys[i]);
    if (waiter->timed)
        loop_start_timer(call->instance->loop, &waiter->timer, timeout_ms);
    blocking->timed_count += waiter->timed;
    chain_append(&blocking->waiters, &waiter->link);
    blocking->conditional_count += waiter->delay_ms != NULL;
    blocking->reconsidering_count += waiter->reconsiders;
    update_listener(blocking);
    client_suspend(call->client, &waiter->suspension);
    /* Both until it is served. */
    call->flags |= COMMAND_SKIP_SLOWLOG;
    call->client->commands--;
}

void blocking_recheck_all(struct blocking *blocking) {
    CHAIN_EACH (link, &blocking->waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        struct call call;
        prepare_call(&call, waiter);
        if (!admission_recheck(&call))
            request_free(call.memory, dismiss(waiter));
    }
}

void blocking_release_all(struct blocking *blocking) {
    CHAIN_EACH (link, &blocking->waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        struct connection *connection = waiter->client->connection;
        fail(waiter, "force unblock from blocking operation, instance state changed (master -> replica?)");
        connection_close_after_replies(connection);
    }
}

static void serve(struct waiter *waiter) {
    struct call call;
    prepare_call(&call, waiter);
    call.flags |= COMMAND_SKIP_MONITOR; /* it was shown when it came */
    struct request *request = dismiss(waiter);
    /* An element that went to a client that is being closed would be lost. */
    if (!connection_is_closing(call.client->connection)) {
        /* It was counted when it came, unless the counters have been zeroed since. */
        call.command->calls -= call.command->calls > 0;
        dispatch_run_admitted(&call);
    }
    request_free(call.memory, request);
}

static struct waiter *waiter_at(const struct chain *link) {
    return CONTAINER_OF(CONTAINER_OF(link, struct client_list_entry, list_link)->member, struct waiter, member);
}

static void consider(struct waiter *waiter, const struct client_list *list) {
    struct keyspace *keyspace = waiter->client->instance->keyspace;
    struct entry entry;
    keyspace_find(keyspace, list->db, client_list_name(list), FIND_QUIETLY, &entry);
    int64_t delay_ms =
        waiter->delay_ms(&(struct awakening){keyspace, waiter->state, waiter->request->argv, entry.key, entry.object});
    /* Time alone may wake a write while writes are paused. */
    if (!delay_ms && waiter->command->row.flags & COMMAND_WRITE && timeline_is_held(keyspace) &&
        !waiter->client->instance->is_replica)
        delay_ms = PAUSED_RETRY_MS;
    if (delay_ms)
        retry_within(waiter, delay_ms);
    else
        serve(waiter);
}

/* The list goes with its last waiter. */
static void consider_all(struct client_list *list) {
    chain_remove(&list->queue_link);
    struct chain *link = list->entries.next;
    for (size_t left = list->entry_count; left; left--) {
        struct waiter *waiter = waiter_at(link);
        link = link->next;
        consider(waiter, list);
    }
}

static void serve_ready(struct task *task) {
    struct blocking *blocking = CONTAINER_OF(task, struct blocking, task);
    /* A key may have come due during the transaction or script that filled it. */
    instance_refresh_clock(blocking->instance, clock_ticks());
    while (!chain_is_empty(&blocking->ready)) {
        /* The list stays first until its key runs out, or it goes with its last waiter. */
        struct client_list *list = CONTAINER_OF(blocking->ready.next, struct client_list, queue_link);
        struct waiter *waiter = waiter_at(list->entries.next);
        struct entry entry;
        if (waiter->delay_ms)
            consider_all(list);
        else if (keyspace_find(blocking->instance->keyspace, list->db, client_list_name(list), FIND_QUIETLY, &entry) &&
                 object_type(entry.object) == waiter->type)
            serve(waiter);
        else
            chain_remove(&list->queue_link);
    }
}

void blocking_reconsider(struct call *call, struct slice key) {
    struct blocking *blocking = call->instance->blocking;
    if (LIKELY(!blocking->reconsidering_count))
        return;
    for (int type = 0; type < TYPE_COUNT; type++)
        mark_ready(blocking, client_lists_find(&blocking->keys[type], call->client->db, key));
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct blocking *blocking = CONTAINER_OF(listener, struct blocking, listener);
    for (struct client_lists *keys = blocking->keys; keys < blocking->keys + TYPE_COUNT; keys++) {
        if (!keys->list_count)
            continue;
        if (!(change->class & (CHANGE_SWAPPING | CHANGE_FLUSHING | CHANGE_DROPPING))) {
            mark_ready(blocking, client_lists_find(keys, change->db, change->key));
            continue;
        }
        CHAIN_EACH (link, &keys->lists) {
            struct client_list *list = CONTAINER_OF(link, struct client_list, link);
            if (change->class == CHANGE_DROPPING ? slice_starts_with(client_list_name(list), change->key)
                                                 : list->db == change->db || list->db == change->other_db)
                mark_ready(blocking, list);
        }
    }
}

/* Clients that WAIT are blocked too. */
static double read_blocked_clients(void *owner) {
    const struct blocking *blocking = owner;
    size_t count = 0;
    CHAIN_EACH (link, &blocking->instance->clients) {
        const struct client *client = CONTAINER_OF(link, struct client, link);
        count += client->suspension || chain_is_linked(&client->postponed_link);
    }
    return (double)count;
}

/* A key that is waited for as several types counts once. */
static double read_keys(void *owner) {
    const struct blocking *blocking = owner;
    size_t count = 0;
    for (int type = 0; type < TYPE_COUNT; type++) {
        CHAIN_EACH (link, &blocking->keys[type].lists) {
            const struct client_list *list = CONTAINER_OF(link, struct client_list, link);
            int first = 0;
            while (first < type && !client_lists_find(&blocking->keys[first], list->db, client_list_name(list)))
                first++;
            count += first == type;
        }
    }
    return (double)count;
}

static bool is_needed(const struct client_list *list) {
    CHAIN_EACH (link, &list->entries) {
        if (waiter_at(link)->needs_keys)
            return true;
    }
    return false;
}

static double read_needed_keys(void *owner) {
    const struct blocking *blocking = owner;
    size_t count = 0;
    CHAIN_EACH (link, &blocking->keys[TYPE_STREAM].lists)
        count += is_needed(CONTAINER_OF(link, struct client_list, link));
    return (double)count;
}

static const struct metric_row metric_rows[] = {
    {"clients", "blocked_clients", METRIC_GAUGE, .read = read_blocked_clients,
     .help = "Clients that wait for a key, for replicas or for a pause to end."},
    {"clients", "clients_in_timeout_table", METRIC_GAUGE, offsetof(struct blocking, timed_count),
     .help = "Clients that wait for a key with a timeout."},
    {"clients", "total_blocking_keys", METRIC_GAUGE, .read = read_keys, .help = "Keys that a client waits for."},
    {"clients", "total_blocking_keys_on_nokey", METRIC_GAUGE, .read = read_needed_keys,
     .help = "Keys whose deletion would end a client's wait."},
};

static void destroy(struct service *service) {
    struct blocking *blocking = CONTAINER_OF(service, struct blocking, service);
    chain_remove(&blocking->task.link);
    for (int type = 0; type < TYPE_COUNT; type++)
        client_lists_destroy(&blocking->keys[type]);
    memory_free(blocking->instance->memory, blocking);
}

void blocking_install(struct instance *instance) {
    struct blocking *blocking = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *blocking);
    *blocking = (struct blocking){
        .service.destroy = destroy, .instance = instance, .listener.notify = notify, .task.run = serve_ready};
    for (int type = 0; type < TYPE_COUNT; type++)
        client_lists_init(&blocking->keys[type], instance->memory, random_seed());
    chain_init(&blocking->ready);
    chain_init(&blocking->waiters);
    instance->blocking = blocking;
    instance_add_service(instance, &blocking->service);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), blocking);
}
