#include "replication/own_keys.h"

#include "keyspace/expiry/timeline.h"
#include "memory/heap.h"
#include "runtime/client_lists.h"
#include "runtime/module.h"
#include "types/value.h"

enum {
    CHECKS_PER_STEP = 64
};

struct own_keys {
    struct module module;
    struct feed_listener listener;
    struct client_lists names;
    struct heap due; /* by deadline; a key that has just been written comes first, to have its deadline read */
};

struct own_key {
    struct client_list_member member;
    struct client_list *list;
    uint32_t heap_place;
};

static void forget(struct own_keys *keys, struct own_key *key) {
    heap_remove(&keys->due, &key->heap_place);
    client_lists_leave_all(&keys->names, &key->member);
    memory_free(keys->module.instance->memory, key);
}

static struct own_key *find(const struct own_keys *keys, const struct change *change) {
    const struct client_list *list = client_lists_find(&keys->names, change->db, change->key);
    if (!list)
        return NULL;
    return CONTAINER_OF(CONTAINER_OF(list->entries.next, struct client_list_entry, list_link)->member, struct own_key,
                        member);
}

static void note_write(struct feed_listener *listener, const struct change *change) {
    struct own_keys *keys = CONTAINER_OF(listener, struct own_keys, listener);
    const struct instance *instance = keys->module.instance;
    if (!instance->execution)
        return;
    struct own_key *key = keys->due.count ? find(keys, change) : NULL;
    if (instance->execution->caller->flags & CLIENT_REPLAYING) {
        /* It is the primary's now. */
        if (key)
            forget(keys, key);
        return;
    }
    if (!key) {
        key = memory_allocate_zeroed(instance->memory, sizeof *key);
        client_list_member_init(&key->member);
        key->list = client_lists_join(&keys->names, &key->member, change->db, change->key)->list;
    }
    heap_set(&keys->due, &key->heap_place, INT64_MIN);
}

static struct own_key *first(const struct own_keys *keys) {
    return CONTAINER_OF(keys->due.items[1].member, struct own_key, heap_place);
}

static void check(struct own_keys *keys, struct own_key *key) {
    struct keyspace *keyspace = keys->module.instance->keyspace;
    struct entry entry;
    timeline_override_hold(keyspace, true);
    bool exists = keyspace_find(keyspace, key->list->db, client_list_name(key->list), FIND_QUIETLY, &entry);
    timeline_override_hold(keyspace, false);
    int64_t deadline_ms = exists ? value_next_deadline(entry.object) : NO_DEADLINE;
    if (deadline_ms == NO_DEADLINE)
        forget(keys, key);
    else
        heap_set(&keys->due, &key->heap_place, deadline_ms);
}

static bool step(struct service *service) {
    struct own_keys *keys = module_of(service);
    const struct instance *instance = keys->module.instance;
    if (LIKELY(!instance->is_replica && !keys->due.count && !keys->listener.classes))
        return false;
    if (instance->is_replica != !!keys->listener.classes)
        feed_listen(instance->keyspace, &keys->listener, instance->is_replica ? CHANGE_ANY_WRITE : 0);
    for (int i = 0; i < CHECKS_PER_STEP; i++) {
        if (keys->due.count && !instance->is_replica)
            forget(keys, first(keys));
        else if (heap_least_time(&keys->due) < timeline_now(instance->keyspace))
            check(keys, first(keys));
        else
            return false;
    }
    return true;
}

static void destroy(struct service *service) {
    struct own_keys *keys = module_of(service);
    feed_listen(keys->module.instance->keyspace, &keys->listener, 0);
    while (keys->due.count)
        forget(keys, first(keys));
    client_lists_destroy(&keys->names);
    module_free(service);
}

void own_keys_install(struct replication *replication) {
    struct instance *instance = replication->instance;
    struct own_keys *keys = module_create(instance, sizeof *keys, (struct service){.step = step, .destroy = destroy});
    keys->listener.notify = note_write;
    keys->due.memory = instance->memory;
    client_lists_init(&keys->names, instance->memory, random_seed());
}
