/* An entry is marked when its key was there, and not due, at WATCH. */
#include "runtime/watches.h"

#include "base/metric.h"
#include "keyspace/feed.h"
#include "runtime/client_lists.h"

struct watchers {
    struct instance *instance;
    struct feed_listener listener;
    struct client_lists keys;
    uint64_t client_count;
};

struct watches {
    struct client_list_member member;
    struct client *client;
};

static bool key_exists(struct keyspace *keyspace, uint32_t db, struct slice key) {
    struct entry entry;
    return keyspace_find(keyspace, db, key, FIND_AS_STORED, &entry);
}

/* A removal is no news to those who found the key absent: it was due already, or its coming has failed them. */
static void fail_watchers(const struct client_list *list, bool is_removal) {
    CHAIN_EACH (link, &list->entries) {
        const struct client_list_entry *entry = CONTAINER_OF(link, struct client_list_entry, list_link);
        if (entry->marked || !is_removal)
            CONTAINER_OF(entry->member, struct watches, member)->client->flags |= CLIENT_WATCH_FAILED;
    }
}

static void notify_of_database(struct watchers *watchers, const struct change *change) {
    bool swapping = change->class == CHANGE_SWAPPING;
    CHAIN_EACH (link, &watchers->keys.lists) {
        const struct client_list *list = CONTAINER_OF(link, struct client_list, link);
        if (list->db != change->db && !(swapping && list->db == change->other_db))
            continue;
        uint32_t other_db = list->db == change->db ? change->other_db : change->db;
        bool arrives = swapping && key_exists(watchers->instance->keyspace, other_db, client_list_name(list));
        fail_watchers(list, !arrives);
    }
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct watchers *watchers = CONTAINER_OF(listener, struct watchers, listener);
    if (change->class & (CHANGE_FLUSHING | CHANGE_SWAPPING)) {
        notify_of_database(watchers, change);
        return;
    }
    const struct client_list *list = client_lists_find(&watchers->keys, change->db, change->key);
    if (list)
        fail_watchers(list, change->class & (CHANGE_EXPIRED | CHANGE_EVICTED) || strcmp(change->event, "del") == 0 ||
                                strcmp(change->event, "hexpired") == 0);
}

void watches_add(struct watchers *watchers, struct client *client, struct slice key) {
    struct instance *instance = watchers->instance;
    if (!client->watches) {
        client->watches = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *client->watches);
        client->watches->client = client;
        client_list_member_init(&client->watches->member);
        if (watchers->client_count++ == 0)
            feed_listen(instance->keyspace, &watchers->listener, CHANGE_ANY_WRITE | CHANGE_FLUSHING | CHANGE_SWAPPING);
    }
    bool exists = key_exists(instance->keyspace, client->db, key);
    struct client_list_entry *entry = client_lists_join(&watchers->keys, &client->watches->member, client->db, key);
    if (entry)
        entry->marked = exists;
}

bool watches_hold(struct client *client) {
    if (!client->watches)
        return true;
    CHAIN_EACH (link, &client->watches->member.entries) {
        const struct client_list_entry *entry = CONTAINER_OF(link, struct client_list_entry, member_link);
        if (entry->marked && !key_exists(client->instance->keyspace, entry->list->db, client_list_name(entry->list)))
            return false;
    }
    return !(client->flags & CLIENT_WATCH_FAILED);
}

void watches_clear(struct watchers *watchers, struct client *client) {
    if (!client->watches)
        return;
    client_lists_leave_all(&watchers->keys, &client->watches->member);
    memory_free(watchers->instance->memory, client->watches);
    client->watches = NULL;
    client->flags &= ~(uint32_t)CLIENT_WATCH_FAILED;
    if (--watchers->client_count == 0)
        feed_listen(watchers->instance->keyspace, &watchers->listener, 0);
}

size_t watches_count(const struct client *client) {
    return client->watches ? client->watches->member.entry_count : 0;
}

size_t watches_bytes(const struct client *client) {
    return client->watches ? client->watches->member.bytes : 0;
}

static double read_keys(void *owner) {
    return (double)((const struct watchers *)owner)->keys.list_count;
}

static const struct metric_row metric_rows[] = {
    {"clients", "watching_clients", METRIC_GAUGE, offsetof(struct watchers, client_count),
     .help = "Clients that watch a key."},
    {"clients", "total_watched_keys", METRIC_GAUGE, .read = read_keys, .help = "Keys that a client watches."},
};

struct watchers *watchers_create(struct instance *instance) {
    struct watchers *watchers = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *watchers);
    *watchers = (struct watchers){.instance = instance, .listener.notify = notify};
    client_lists_init(&watchers->keys, instance->memory, random_seed());
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), watchers);
    return watchers;
}

void watchers_destroy(struct watchers *watchers) {
    client_lists_destroy(&watchers->keys);
    memory_free(watchers->instance->memory, watchers);
}
