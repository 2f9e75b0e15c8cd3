/* A seat is marked when its key was there, and not due, at WATCH. */
#include "commands/watches.h"

#include "base/metric.h"
#include "commands/roster.h"
#include "keyspace/feed.h"

struct watchers {
    struct instance *instance;
    struct feed_listener listener;
    struct roster keys;
    uint64_t client_count;
};

struct watches {
    struct roster_member member;
    struct client *client;
};

static bool key_exists(struct keyspace *keyspace, uint32_t db, struct slice key) {
    struct entry entry;
    return keyspace_find(keyspace, db, key, FIND_QUIETLY, &entry);
}

/* A removal is no news to those who found the key absent: it was due already, or its coming has failed them. */
static void fail_watchers(const struct roster_topic *topic, bool is_removal) {
    CHAIN_EACH (link, &topic->seats) {
        const struct roster_seat *seat = CONTAINER_OF(link, struct roster_seat, topic_link);
        if (seat->marked || !is_removal)
            CONTAINER_OF(seat->member, struct watches, member)->client->flags |= CLIENT_WATCH_FAILED;
    }
}

static void notify_of_database(struct watchers *watchers, const struct change *change) {
    bool swapping = change->class == CHANGE_SWAPPING;
    CHAIN_EACH (link, &watchers->keys.topics) {
        const struct roster_topic *topic = CONTAINER_OF(link, struct roster_topic, link);
        if (topic->db != change->db && !(swapping && topic->db == change->other_db))
            continue;
        uint32_t other_db = topic->db == change->db ? change->other_db : change->db;
        bool arrives = swapping && key_exists(watchers->instance->keyspace, other_db, roster_name(topic));
        fail_watchers(topic, !arrives);
    }
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct watchers *watchers = CONTAINER_OF(listener, struct watchers, listener);
    if (change->class & (CHANGE_FLUSHING | CHANGE_SWAPPING)) {
        notify_of_database(watchers, change);
        return;
    }
    const struct roster_topic *topic = roster_find(&watchers->keys, change->db, change->key);
    if (topic)
        fail_watchers(topic, change->class & (CHANGE_EXPIRED | CHANGE_EVICTED) || strcmp(change->event, "del") == 0 ||
                                 strcmp(change->event, "hexpired") == 0);
}

void watches_add(struct watchers *watchers, struct client *client, struct slice key) {
    struct instance *instance = watchers->instance;
    if (!client->watches) {
        client->watches = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *client->watches);
        client->watches->client = client;
        roster_member_init(&client->watches->member);
        if (watchers->client_count++ == 0)
            feed_listen(instance->keyspace, &watchers->listener, CHANGE_ANY_WRITE | CHANGE_FLUSHING | CHANGE_SWAPPING);
    }
    bool exists = key_exists(instance->keyspace, client->db, key);
    struct roster_seat *seat = roster_join(&watchers->keys, &client->watches->member, client->db, key);
    if (seat)
        seat->marked = exists;
}

bool watches_hold(struct client *client) {
    if (!client->watches)
        return true;
    CHAIN_EACH (link, &client->watches->member.seats) {
        const struct roster_seat *seat = CONTAINER_OF(link, struct roster_seat, member_link);
        if (seat->marked && !key_exists(client->instance->keyspace, seat->topic->db, roster_name(seat->topic)))
            return false;
    }
    return !(client->flags & CLIENT_WATCH_FAILED);
}

void watches_clear(struct watchers *watchers, struct client *client) {
    if (!client->watches)
        return;
    roster_leave_all(&watchers->keys, &client->watches->member);
    memory_free(watchers->instance->memory, client->watches);
    client->watches = NULL;
    client->flags &= ~(uint32_t)CLIENT_WATCH_FAILED;
    if (--watchers->client_count == 0)
        feed_listen(watchers->instance->keyspace, &watchers->listener, 0);
}

size_t watches_count(const struct client *client) {
    return client->watches ? client->watches->member.seat_count : 0;
}

size_t watches_bytes(const struct client *client) {
    return client->watches ? client->watches->member.bytes : 0;
}

static double read_keys(void *owner) {
    return (double)((const struct watchers *)owner)->keys.topic_count;
}

static const struct metric_row metric_rows[] = {
    {"clients", "watching_clients", METRIC_GAUGE, offsetof(struct watchers, client_count),
     .help = "Clients that watch a key."},
    {"clients", "total_watched_keys", METRIC_GAUGE, .read = read_keys, .help = "Keys that a client watches."},
};

struct watchers *watchers_create(struct instance *instance) {
    struct watchers *watchers = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *watchers);
    *watchers = (struct watchers){.instance = instance, .listener.notify = notify};
    roster_init(&watchers->keys, instance->memory, random_seed());
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), watchers);
    return watchers;
}

void watchers_destroy(struct watchers *watchers) {
    roster_destroy(&watchers->keys);
    memory_free(watchers->instance->memory, watchers);
}
