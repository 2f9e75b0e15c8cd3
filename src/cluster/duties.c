#include "cluster/duties.h"

#include "keyspace/expiry/timeline.h"
#include "keyspace/slots.h"
#include "persistence/persistence.h"
#include "replication/control.h"
#include "runtime/blocking.h"
#include "runtime/effects.h"
#include "runtime/pubsub.h"

struct endpoint duties_primary(const struct cluster *cluster) {
    const struct cluster_node *primary = cluster->bus->myself->primary;
    struct endpoint endpoint = {0};
    if (primary) {
        bool uses_tls = cluster->instance->tls.for_replication;
        memcpy(endpoint.host, primary->address.ip, NODE_IP_SIZE);
        endpoint.port = uses_tls ? primary->address.tls_port : primary->address.tcp_port;
    }
    return endpoint;
}

struct replication_progress duties_progress(struct cluster *cluster) {
    const struct instance *instance = cluster->instance;
    const struct cluster_node *primary = cluster->bus->myself->primary;
    struct replication_status status = replication_status(cluster->replication);
    bool is_following = primary && strcmp(primary->id, cluster->followed_id) == 0;
    if (is_following && status.is_link_up)
        cluster->in_sync_us = instance->monotonic_us;
    bool has_data = is_following && cluster->in_sync_us && status.has_whole_data;
    return (struct replication_progress){
        .offset = primary && !has_data ? 0 : (uint64_t)status.offset,
        .is_final = cluster->sharding.holds_writes && !instance->execution,
        .is_in_sync = is_following && status.is_link_up,
        .data_age_ms =
            has_data ? (instance->monotonic_us - cluster->in_sync_us) / 1000 - status.ping_period_ms : INT64_MAX};
}

static enum verdict hold_write(struct gate *gate, struct call *call) {
    (void)gate;
    return call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE) ? VERDICT_POSTPONE : VERDICT_PASS;
}

static void hold_writes(struct cluster *cluster, bool holds) {
    if (holds == cluster->sharding.holds_writes)
        return;
    cluster->sharding.holds_writes = holds;
    timeline_hold(cluster->instance->keyspace, HOLD_FOR_FAILOVER, holds);
    if (holds) {
        admission_add_gate(cluster->instance, &cluster->holding_gate);
    } else {
        admission_remove_gate(&cluster->holding_gate);
        client_retry_postponed(cluster->instance);
    }
}

static void take_role(struct cluster *cluster) {
    const struct cluster_node *myself = cluster->bus->myself;
    const char *id = myself->primary ? myself->primary->id : "";
    if (strcmp(id, cluster->followed_id) != 0) {
        memcpy(cluster->followed_id, id, strlen(id) + 1);
        cluster->in_sync_us = 0;
    }
    struct endpoint primary = duties_primary(cluster);
    /* While its primary has no address, a replica stays one, and keeps trying the old. */
    if (primary.host[0] || node_is_primary(myself))
        replication_follow(cluster->replication, &primary);
}

static bool is_served(void *context, struct slice channel) {
    return slot_set_has(context, hash_slot_of(channel));
}

/* Clients that wait for a key or listen to a shard channel have to learn that it has moved. */
static void give_up_slots(struct cluster *cluster) {
    struct bus *bus = cluster->bus;
    const struct slot_set *served = &node_head(bus->myself)->slots;
    uint8_t has_lost = 0;
    for (size_t i = 0; i < sizeof served->bytes; i++)
        has_lost |= cluster->served.bytes[i] & ~served->bytes[i];
    cluster->served = *served;
    if (has_lost)
        pubsub_drop_shard_channels(cluster->instance->pubsub, is_served, &cluster->served);
    if (has_lost || (cluster->was_ok && !bus->is_ok) || node_is_primary(bus->myself) == cluster->instance->is_replica)
        blocking_recheck_all(cluster->instance->blocking);
    cluster->was_ok = bus->is_ok;
}

static void flush(struct cluster *cluster) {
    struct instance *instance = cluster->instance;
    cluster->awaits_flush = false;
    instance->stats.changes += database_size(instance->keyspace, 0).keys;
    database_flush(instance->keyspace, 0);
    effects_emit(instance->effects, &(struct effect){.argv = &SLICE("FLUSHALL"), .argc = 1});
}

static void apply(struct task *task) {
    struct cluster *cluster = CONTAINER_OF(task, struct cluster, applying);
    struct bus *bus = cluster->bus;
    /* A tick comes after the load. */
    if (!cluster->is_running || persistence_is_loading(cluster->persistence))
        return;
    cluster->applied_version = bus->version;
    give_up_slots(cluster);
    take_role(cluster);
    if (cluster->awaits_flush)
        flush(cluster);
    hold_writes(cluster, bus->handover.heir);
}

void duties_apply(struct cluster *cluster) {
    if (cluster->applied_version == cluster->bus->version &&
        cluster->sharding.holds_writes == !!cluster->bus->handover.heir)
        return;
    if (cluster->instance->execution)
        instance_defer(cluster->instance, &cluster->applying);
    else
        apply(&cluster->applying);
}

static void collect(void *context, const struct object *object) {
    struct slice key = object_key(object);
    buffer_append(context, &key.length, sizeof key.length);
    buffer_append(context, key.data, key.length);
}

uint64_t duties_delete_keys(struct cluster *cluster, unsigned slot, uint64_t cursor) {
    struct instance *instance = cluster->instance;
    struct buffer keys = {.memory = instance->memory, .kind = MEMORY_BUFFER};
    cursor = keyspace_slot_scan(instance->keyspace, slot, cursor, collect, &keys);
    for (size_t at = 0; at < keys.length;) {
        struct slice argv[] = {SLICE("DEL"), {keys.data + at + sizeof(size_t), 0}};
        memcpy(&argv[1].length, keys.data + at, sizeof(size_t));
        at += sizeof(size_t) + argv[1].length;
        struct entry entry;
        if (!keyspace_find(instance->keyspace, 0, argv[1], FIND_QUIETLY, &entry))
            continue;
        keyspace_delete(instance->keyspace, &entry);
        instance->stats.changes++;
        feed_announce(instance->keyspace, CHANGE_GENERIC, "del", 0, argv[1]);
        effects_emit(instance->effects, &(struct effect){.argv = argv, .argc = COUNT_OF(argv)});
    }
    buffer_free(&keys);
    return cursor;
}

bool duties_purge_step(struct cluster *cluster) {
    struct bus *bus = cluster->bus;
    const struct keyspace *keyspace = cluster->instance->keyspace;
    if (LIKELY(!bus->has_lost) || timeline_is_held(keyspace) || !node_is_primary(bus->myself))
        return false;
    EACH_HASH_SLOT (slot, &bus->lost) {
        if (bus->owners[slot] != bus->myself && keyspace_slot_size(keyspace, slot)) {
            uint64_t cursor = slot == cluster->purged_slot ? cluster->purge_cursor : 0;
            cluster->purge_cursor = duties_delete_keys(cluster, slot, cursor);
            cluster->purged_slot = slot;
            return true;
        }
        slot_set_remove(&bus->lost, slot);
    }
    return bus->has_lost = false;
}

void duties_finish_purge(struct cluster *cluster, unsigned slot) {
    if (!slot_set_has(&cluster->bus->lost, slot))
        return;
    for (uint64_t cursor = 0; (cursor = duties_delete_keys(cluster, slot, cursor));) {
    }
    slot_set_remove(&cluster->bus->lost, slot);
}

void duties_init(struct cluster *cluster) {
    cluster->holding_gate = (struct gate){.place = GATE_PAUSE, .check = hold_write};
    cluster->applying.run = apply;
}
