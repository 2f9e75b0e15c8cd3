#include "cluster/bus/claims.h"

#include <inttypes.h>

#include "cluster/bus/nodes.h"
#include "cluster/bus/sending.h"

void claims_follow(struct bus *bus, struct cluster_node *primary) {
    bus_log(bus, LOG_LEVEL_NOTICE, "This node follows %s from now on", primary->id);
    EACH_HASH_SLOT (slot, &bus->moving)
        slot_set_partner(bus, slot, NULL);
    node_drop_slots(bus, bus->myself);
    node_make_replica(bus, bus->myself, primary);
    bus->lost = (struct slot_set){0};
    bus->handover = (struct bus_handover){0};
    bus->election = (struct bus_election){0};
    broadcast_pong(bus, AUDIENCE_ALL);
}

void claims_take_over(struct bus *bus, uint64_t epoch) {
    struct cluster_node *myself = bus->myself, *old = myself->primary;
    node_make_primary(bus, myself);
    myself->config_epoch = epoch;
    EACH_HASH_SLOT (slot, &old->slots) {
        if (!slot_set_has(&bus->unclaimed, slot))
            slot_set_owner(bus, slot, myself);
    }
    bus->handover = (struct bus_handover){0};
    bus->election = (struct bus_election){0};
    bus->serves_from_ms = 0;
    bus_log(bus, LOG_LEVEL_NOTICE, "This node has taken over from %s, in epoch %" PRIu64, old->id, epoch);
    broadcast_pong(bus, AUDIENCE_ALL);
}

static bool is_same_shard(struct cluster_node *first, struct cluster_node *second) {
    return strcmp(node_head(first)->shard_id, node_head(second)->shard_id) == 0;
}

/* A migration goes on with the partner's successor. */
static void pass_on_partnerships(struct bus *bus, struct cluster_node *successor) {
    EACH_HASH_SLOT (slot, &bus->moving) {
        if (!bus->partners[slot]->slot_count && is_same_shard(bus->partners[slot], successor))
            slot_set_partner(bus, slot, successor);
    }
}

void claims_accept(struct bus *bus, struct cluster_node *claimant, uint64_t epoch, const struct slot_set *slots) {
    struct cluster_node *head = node_head(bus->myself);
    unsigned taken_from_head = 0, had = claimant->slot_count;
    EACH_HASH_SLOT (slot, &claimant->slots) {
        if (!slot_set_has(slots, slot))
            slot_set_add(&bus->unclaimed, slot);
    }
    EACH_HASH_SLOT (slot, slots) {
        const struct cluster_node *owner = bus->owners[slot];
        if (owner && owner != claimant && owner->config_epoch >= epoch && !slot_set_has(&bus->unclaimed, slot))
            continue;
        taken_from_head += owner == head && owner != claimant;
        if (owner == bus->myself)
            slot_set_add(&bus->lost, slot);
        bus->has_lost |= owner == bus->myself;
        slot_set_owner(bus, slot, claimant);
    }
    if (!had && claimant->slot_count)
        pass_on_partnerships(bus, claimant);
    bool is_failover = is_same_shard(claimant, head) || (!had && taken_from_head > 1);
    if (taken_from_head && !head->slot_count && (is_failover || bus->settings.allows_migration))
        claims_follow(bus, claimant);
}

const struct cluster_node *claims_find_newer(const struct bus *bus, uint64_t epoch, const struct slot_set *slots,
                                             const struct cluster_node *claimant) {
    EACH_HASH_SLOT (slot, slots) {
        const struct cluster_node *owner = bus->owners[slot];
        if (owner && owner != claimant && owner->config_epoch > epoch && !slot_set_has(&bus->unclaimed, slot))
            return owner;
    }
    return NULL;
}

static void take_new_epoch(struct bus *bus) {
    bus->myself->config_epoch = ++bus->current_epoch;
    bus_note_change(bus, SAVE_FIRST);
}

void claims_settle_tie(struct bus *bus, const struct cluster_node *other) {
    const struct cluster_node *myself = bus->myself;
    if (!node_is_primary(myself) || !node_is_primary(other) || myself->config_epoch != other->config_epoch ||
        strcmp(myself->id, other->id) > 0)
        return;
    take_new_epoch(bus);
    bus_log(bus, LOG_LEVEL_VERBOSE, "Node %s has the same epoch: moving to %" PRIu64, other->id, myself->config_epoch);
    if (myself->slot_count)
        broadcast_pong(bus, AUDIENCE_ALL);
}

bool claims_raise_epoch(struct bus *bus) {
    bool is_highest = bus->myself->config_epoch && bus->myself->config_epoch == bus->current_epoch;
    if (!is_highest)
        take_new_epoch(bus);
    return !is_highest;
}
