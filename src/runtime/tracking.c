#include "runtime/tracking.h"

#include <stdlib.h>

#include "base/metric.h"
#include "base/option.h"
#include "keyspace/room.h"
#include "memory/buffer.h"
#include "runtime/module.h"
#include "runtime/rights.h"
#include "runtime/tracked_keys.h"

enum {
    /* Of maxmemory. Each key that the table displaces causes messages, so its size must not depend on theirs. */
    TABLE_SHARE = 16,
    TABLE_MIN_BYTES = 64 * KIB,
    KEYS_SHED_PER_STEP = 32,
    BATCH_MAX_BYTES = 64 * KIB,
};

/* A change that waits to be broadcast to the clients of one prefix. */
struct pending_change {
    struct slice key; /* `data` is set once the batch is complete */
    size_t key_offset, prefix_length;
    uint64_t author_id; /* or 0 */
    uint32_t db;
};

struct tracking {
    struct module module;
    int64_t max_keys;
    struct chain trackers;
    uint64_t tracker_count, redirect_count;
    struct observer observer;
    struct feed_listener listener;
    struct tracked_keys keys;

    struct client_lists prefixes;
    uint32_t prefixes_of_length[TRACKING_PREFIX_MAX_BYTES + 1];
    struct buffer changes, changed_keys;
    bool has_announced_flush;
    struct task ending; /* of what a command, or a slice of upkeep, has changed */
};

struct client *tracking_find_client(const struct instance *instance, uint64_t id) {
    CHAIN_EACH (link, &instance->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->id == id)
            return client;
    }
    return NULL;
}

static struct client *receiver_of(struct tracker *tracker) {
    struct client *client = tracker->client;
    if (!tracker->redirect_id)
        return client;
    if (!tracker->redirect && !tracker->is_redirect_broken)
        tracker->redirect = tracking_find_client(client->instance, tracker->redirect_id);
    tracker->is_redirect_broken = !tracker->redirect || connection_is_closing(tracker->redirect->connection);
    if (!tracker->is_redirect_broken)
        return tracker->redirect;
    if (client->out->protocol == 3 && !connection_is_closing(client->connection)) {
        struct output *out = call_push_output(client);
        reply_push(out, 2);
        reply_bulk_text(out, "tracking-redir-broken");
        reply_integer(out, (int64_t)tracker->redirect_id);
        connection_push_soon(client->connection);
    }
    return NULL;
}

/* Writes all of a message but its list of keys, and returns where that goes; or NULL if nobody can receive it. */
static struct output *begin_message(struct tracker *tracker) {
    struct client *receiver = receiver_of(tracker);
    if (!receiver || connection_is_closing(receiver->connection) || receiver->flags & CLIENT_REPLICA)
        return NULL;
    bool takes_pushes = receiver->out->protocol == 3;
    if (!takes_pushes && !(tracker->redirect_id && receiver->flags & CLIENT_SUBSCRIBED))
        return NULL;
    struct output *out = call_push_output(receiver);
    output_append(out, takes_pushes ? SLICE(">2\r\n$10\r\ninvalidate\r\n")
                                    : SLICE("*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n"));
    connection_push_soon(receiver->connection);
    return out;
}

static bool ignores(const struct tracker *tracker, uint64_t author_id) {
    return tracker->mode & TRACK_NO_LOOP && tracker->client->id == author_id;
}

static void invalidate(void *author_id, void *owner, struct slice key) {
    struct output *out = ignores(owner, *(const uint64_t *)author_id) ? NULL : begin_message(owner);
    if (out) {
        reply_array(out, 1);
        reply_bulk(out, key);
    }
}

static bool is_overfull(const struct tracking *tracking) {
    const struct keyspace *keyspace = tracking->module.instance->keyspace;
    size_t limit_bytes = room_limit(keyspace), bytes = tracking->keys.bytes;
    if (tracking->max_keys && tracking->keys.key_count > (uint64_t)tracking->max_keys)
        return true;
    return limit_bytes && bytes > TABLE_MIN_BYTES &&
           (bytes > limit_bytes / TABLE_SHARE || !room_could_fit(keyspace, 1));
}

/* Returns whether there is more to shed. */
static bool shed(struct tracking *tracking, size_t most) {
    for (; most > 0; most--) {
        if (!is_overfull(tracking) || !tracked_keys_remove_oldest(&tracking->keys, invalidate, &(uint64_t){0}))
            return false;
    }
    return true;
}

static void remember_keys(struct tracking *tracking, const struct tracker *tracker, const struct call *call) {
    struct key_list list;
    call_find_keys(call, &list);
    for (const struct key_run *run = list.runs; run < list.runs + list.run_count; run++) {
        for (size_t i = 0; i < run->count && !(run->flags & KEY_NOT_KEY); i++) {
            struct slice key = key_run_at(run, call->argv, i);
            tracked_keys_add(&tracking->keys, key, tracker->holder);
            shed(tracking, KEYS_SHED_PER_STEP + key.length / KEYS_SHED_PER_STEP);
        }
    }
}

static void observe(struct observer *observer, const struct call *call) {
    struct tracking *tracking = CONTAINER_OF(observer, struct tracking, observer);
    struct tracker *tracker = call_caller(call)->tracker;
    if (!tracker || tracker->mode & TRACK_BROADCAST || call->module == tracking)
        return;
    /* A script's keys are those that its commands read. */
    bool reads = call->command->categories & CATEGORY_READ;
    if (reads && tracker->has_opted == !!(tracker->mode & TRACK_OPT_IN))
        remember_keys(tracking, tracker, call);
    bool will_read_later = tracker->mode & TRACK_OPT_IN && call->flags & COMMAND_BLOCKING && call->client->suspension;
    if (!call->instance->execution && !(call->client->flags & CLIENT_IN_MULTI) && !will_read_later)
        tracker->has_opted = false;
}

static struct slice prefix_of(const struct pending_change *change) {
    return (struct slice){change->key.data, change->prefix_length};
}

static int compare_changes(const void *left, const void *right) {
    const struct pending_change *a = left, *b = right;
    int order = slice_compare(prefix_of(a), prefix_of(b));
    return order ? order : slice_compare(a->key, b->key);
}

static void send_changes(struct tracker *tracker, const struct pending_change *changes, size_t count) {
    struct output *out = NULL;
    struct output_mark mark = {0};
    size_t sent = 0;
    const struct pending_change *last = NULL;
    bool is_limited = rights_are_limited(tracker->client);
    for (const struct pending_change *change = changes; change < changes + count; change++) {
        if (ignores(tracker, change->author_id) || (last && slice_equal(last->key, change->key)) ||
            (is_limited && !rights_allow_key(tracker->client, change->db, change->key, RIGHT_READ)))
            continue;
        if (!out) {
            if (!(out = begin_message(tracker)))
                return;
            mark = output_leave_mark(out);
        }
        reply_bulk(out, change->key);
        last = change;
        sent++;
    }
    if (out)
        reply_array_at(out, mark, sent);
}

/* One message for each prefix, which names each key once. */
static void broadcast(struct tracking *tracking) {
    struct pending_change *changes = (void *)tracking->changes.data;
    size_t count = tracking->changes.length / sizeof *changes;
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        changes[i].key.data = buffer_slice(&tracking->changed_keys).data + changes[i].key_offset;
    qsort(changes, count, sizeof *changes, compare_changes);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && slice_equal(prefix_of(&changes[first]), prefix_of(&changes[end])))
            end++;
        const struct client_list *list = client_lists_find(&tracking->prefixes, 0, prefix_of(&changes[first]));
        if (!list)
            continue;
        CHAIN_EACH (link, &list->entries) {
            struct client_list_member *member = CONTAINER_OF(link, struct client_list_entry, list_link)->member;
            send_changes(CONTAINER_OF(member, struct tracker, prefixes), changes + first, end - first);
        }
    }
    buffer_free(&tracking->changes);
    buffer_free(&tracking->changed_keys);
}

static void queue_broadcast(struct tracking *tracking, const struct change *change, uint64_t author_id) {
    struct pending_change pending = {
        {NULL, change->key.length}, tracking->changed_keys.length, 0, author_id, change->db};
    size_t queued_before = tracking->changes.length;
    for (; pending.prefix_length <= MIN(change->key.length, TRACKING_PREFIX_MAX_BYTES); pending.prefix_length++) {
        if (tracking->prefixes_of_length[pending.prefix_length] &&
            client_lists_find(&tracking->prefixes, 0, (struct slice){change->key.data, pending.prefix_length}))
            buffer_append(&tracking->changes, &pending, sizeof pending);
    }
    if (tracking->changes.length == queued_before)
        return;
    buffer_append(&tracking->changed_keys, change->key.data, change->key.length);
    if (tracking->changes.length + tracking->changed_keys.length > BATCH_MAX_BYTES)
        broadcast(tracking);
    instance_defer(tracking->module.instance, &tracking->ending);
}

static void invalidate_everything(struct tracking *tracking) {
    tracked_keys_clear(&tracking->keys);
    /* FLUSHALL comes as one change for each database. */
    if (tracking->has_announced_flush)
        return;
    tracking->has_announced_flush = true;
    instance_defer(tracking->module.instance, &tracking->ending);
    CHAIN_EACH (link, &tracking->trackers) {
        struct output *out = begin_message(CONTAINER_OF(link, struct tracker, link));
        if (out)
            reply_null(out);
    }
}

static void end_changes(struct task *task) {
    struct tracking *tracking = CONTAINER_OF(task, struct tracking, ending);
    tracking->has_announced_flush = false;
    broadcast(tracking);
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct tracking *tracking = CONTAINER_OF(listener, struct tracking, listener);
    if (change->class & (CHANGE_FLUSHING | CHANGE_SWAPPING | CHANGE_DROPPING)) {
        invalidate_everything(tracking);
        return;
    }
    /* What expires, a field or a member too, is news also to the client whose command came upon it. */
    const struct execution *execution = tracking->module.instance->execution;
    bool is_authored = execution && change->class != CHANGE_EVICTED && !strstr(change->event, "expired");
    uint64_t author_id = is_authored ? execution->caller->id : 0;
    tracked_keys_remove(&tracking->keys, change->key, invalidate, &author_id);
    /* As in Redis, NOLOOP does not hold back the broadcast of a script's changes. */
    if (tracking->prefixes.list_count)
        queue_broadcast(tracking, change, is_authored && execution->runs_script ? 0 : author_id);
}

static void set_redirect(struct tracking *tracking, struct tracker *tracker, uint64_t id) {
    tracking->redirect_count += (id != 0) - (tracker->redirect_id != 0);
    tracker->redirect_id = id;
    tracker->redirect = NULL;
    tracker->is_redirect_broken = false;
}

void tracking_start(struct tracking *tracking, struct client *client, unsigned mode, uint64_t redirect_id) {
    struct instance *instance = client->instance;
    struct tracker *tracker = client->tracker;
    if (!tracker) {
        tracker = client->tracker = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *tracker);
        *tracker = (struct tracker){.client = client, .holder = tracked_keys_add_holder(&tracking->keys, tracker)};
        client_list_member_init(&tracker->prefixes);
        chain_append(&tracking->trackers, &tracker->link);
        if (tracking->tracker_count++ == 0) {
            chain_append(&instance->observers, &tracking->observer.link);
            feed_listen(instance->keyspace, &tracking->listener,
                        CHANGE_ANY_WRITE | CHANGE_FLUSHING | CHANGE_SWAPPING | CHANGE_DROPPING);
        }
    }
    tracker->mode = mode;
    tracker->has_opted = false;
    set_redirect(tracking, tracker, redirect_id);
}

void tracking_add_prefix(struct tracking *tracking, struct tracker *tracker, struct slice prefix) {
    CHECK(prefix.length <= TRACKING_PREFIX_MAX_BYTES);
    if (client_lists_join(&tracking->prefixes, &tracker->prefixes, 0, prefix))
        tracking->prefixes_of_length[prefix.length]++;
}

void tracking_stop(struct tracking *tracking, struct client *client) {
    struct tracker *tracker = client->tracker;
    if (!tracker)
        return;
    CHAIN_EACH (link, &tracker->prefixes.entries) {
        const struct client_list *list = CONTAINER_OF(link, struct client_list_entry, member_link)->list;
        tracking->prefixes_of_length[client_list_name(list).length]--;
    }
    client_lists_leave_all(&tracking->prefixes, &tracker->prefixes);
    set_redirect(tracking, tracker, 0);
    tracked_keys_drop_holder(&tracking->keys, tracker->holder);
    chain_remove(&tracker->link);
    memory_free(client->instance->memory, tracker);
    client->tracker = NULL;
    if (--tracking->tracker_count == 0) {
        chain_remove(&tracking->observer.link);
        feed_listen(client->instance->keyspace, &tracking->listener, 0);
        tracked_keys_clear(&tracking->keys);
    }
}

static void forget_client(struct service *service, struct client *client) {
    struct tracking *tracking = module_of(service);
    tracking_stop(tracking, client);
    if (!tracking->redirect_count)
        return;
    CHAIN_EACH (link, &tracking->trackers) {
        struct tracker *tracker = CONTAINER_OF(link, struct tracker, link);
        if (tracker->redirect == client)
            tracker->redirect = NULL;
    }
}

static bool step(struct service *service) {
    struct tracking *tracking = module_of(service);
    return tracking->keys.bytes && (tracked_keys_sweep(&tracking->keys) || shed(tracking, KEYS_SHED_PER_STEP));
}

static void destroy(struct service *service) {
    struct tracking *tracking = module_of(service);
    while (tracked_keys_sweep(&tracking->keys))
        continue;
    chain_remove(&tracking->ending.link);
    buffer_free(&tracking->changes);
    buffer_free(&tracking->changed_keys);
    client_lists_destroy(&tracking->prefixes);
    module_free(service);
}

static const struct option_row option_rows[] = {
    {.name = "tracking-table-max-keys",
     .type = OPTION_INTEGER,
     .offset = offsetof(struct tracking, max_keys),
     .initial = "1000000",
     .help = "The most keys that are remembered for client-side caches; 0 for no limit but a sixteenth of maxmemory."},
};

static const struct metric_row metric_rows[] = {
    {"clients", "tracking_clients", METRIC_GAUGE, offsetof(struct tracking, tracker_count),
     .help = "Clients with tracking on."},
    {"memory", "mem_tracking_table", METRIC_GAUGE, offsetof(struct tracking, keys.bytes),
     .help = "Bytes that remember which clients have cached which keys."},
    {"stats", "tracking_total_keys", METRIC_GAUGE, offsetof(struct tracking, keys.key_count),
     .help = "Keys that a client may have cached."},
    {"stats", "tracking_total_items", METRIC_GAUGE, offsetof(struct tracking, keys.item_count),
     .help = "The same, counted once for each client."},
    {"stats", "tracking_total_prefixes", METRIC_GAUGE, offsetof(struct tracking, prefixes.list_count),
     .help = "Prefixes whose changes are broadcast."},
};

struct tracking *tracking_create(struct instance *instance) {
    struct service hooks = {
        .step = step, .work = "the tracking table", .forget_client = forget_client, .destroy = destroy};
    struct tracking *tracking = module_create(instance, sizeof *tracking, hooks);
    chain_init(&tracking->trackers);
    tracking->observer.ran = observe;
    tracking->listener.notify = notify;
    tracking->ending.run = end_changes;
    tracking->changes = tracking->changed_keys = (struct buffer){.memory = instance->memory, .kind = MEMORY_BUFFER};
    tracked_keys_init(&tracking->keys, instance->memory);
    client_lists_init(&tracking->prefixes, instance->memory, random_seed());
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), tracking);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), tracking);
    return tracking;
}
