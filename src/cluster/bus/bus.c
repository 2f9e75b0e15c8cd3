#include "cluster/bus/bus.h"

#include <stdlib.h>

#include "cluster/bus/claims.h"
#include "cluster/bus/failover.h"
#include "cluster/bus/failures.h"
#include "cluster/bus/heartbeats.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/nodes_file.h"
#include "cluster/bus/sending.h"

enum {
    SECOND_MS = 1000,
    BAN_MS = 60 * SECOND_MS,
    RANDOM_PING_CANDIDATES = 5,
};

struct bus *bus_create(struct memory *memory, struct bus_host *host, uint64_t seed) {
    struct bus *bus = memory_allocate_zeroed(memory, sizeof *bus);
    bus->memory = bus->bans.memory = bus->outgoing.memory = memory;
    bus->outgoing.kind = MEMORY_BUFFER;
    bus->host = host;
    bus->random.state = seed;
    name_map_init(&bus->by_id, memory, random_next(&bus->random));
    return bus;
}

void bus_destroy(struct bus *bus) {
    EACH_NODE (node, bus)
        node_delete(bus, node);
    name_map_clear(&bus->by_id);
    buffer_free(&bus->bans);
    buffer_free(&bus->outgoing);
    memory_free(bus->memory, bus->nodes);
    memory_free(bus->memory, bus);
}

void bus_set_time(struct bus *bus, int64_t now_ms, int64_t unix_ms) {
    bus->now_ms = now_ms;
    /* The two are rounded apart, which must not make the times that are shown flicker. */
    if (llabs(unix_ms - now_ms - bus->unix_offset_ms) > 2)
        bus->unix_offset_ms = unix_ms - now_ms;
}

bool bus_load(struct bus *bus, struct slice contents, struct text *error) {
    if (!nodes_file_parse(bus, contents, error))
        return false;
    if (!bus->myself)
        bus->myself = node_add(bus, NULL, NODE_MYSELF | NODE_PRIMARY);
    if (!bus->myself->primary)
        node_make_primary(bus, bus->myself);
    /* A replica may have taken over while this node was away, even where there is no other voter to say so. */
    if (node_is_voter(bus->myself) && bus->node_count > 1)
        bus->serves_from_ms = bus->now_ms + MIN(bus->settings.node_timeout_ms, 2 * (int64_t)SECOND_MS);
    bus->ticked_ms = bus->now_ms;
    bus_note_change(bus, SAVE_FIRST);
    return true;
}

bool bus_settle(struct bus *bus) {
    bool is_saved = nodes_file_save(bus, SAVE_FIRST);
    if (bus->judged_version != bus->version)
        failures_judge_cluster(bus);
    return is_saved;
}

void bus_advance(struct bus *bus) {
    failover_advance(bus);
    bus_settle(bus);
}

void bus_link_connected(struct bus *bus, struct bus_link *link) {
    link->is_connected = true;
    if (link->is_inbound)
        link->created_ms = bus->now_ms;
    else
        send_ping(bus, link->node);
}

void bus_link_lost(struct bus *bus, struct bus_link *link) {
    (void)bus;
    link_detach(link);
}

static void dial(struct bus *bus, struct cluster_node *node) {
    /* Failing to connect counts as a ping without an answer. */
    if (!node->ping_sent_ms)
        node->ping_sent_ms = bus->now_ms;
    int64_t pause_ms = node_is_failing(node) ? MIN(SECOND_MS, bus->settings.node_timeout_ms / 4) : 0;
    if (node->flags & NODE_NO_ADDRESS || !node->address.ip[0] || bus_since(bus, node->dialed_ms) < pause_ms)
        return;
    node->dialed_ms = bus->now_ms;
    node->outbound = bus->host->open(bus->host, &node->address);
    node->outbound->node = node;
    node->outbound->created_ms = bus->now_ms;
}

static bool needs_ping(const struct bus *bus, const struct cluster_node *node) {
    int64_t period_ms = bus->settings.node_timeout_ms / 2;
    if (node == bus->myself->primary)
        period_ms = MIN(period_ms, SECOND_MS);
    return node == bus->handover.heir || (!node->ping_sent_ms && bus_since(bus, node->pong_received_ms) > period_ms);
}

static void keep_in_touch(struct bus *bus, struct cluster_node *node) {
    int64_t half_ms = bus->settings.node_timeout_ms / 2;
    /* The fault may be this connection's alone, and a new one has time to show that. */
    if (node->outbound && node->ping_sent_ms && bus_since(bus, node->ping_sent_ms) > half_ms &&
        bus_since(bus, node->outbound->created_ms) >
            (node->outbound->is_connected ? half_ms * 2 : MIN(half_ms, 2 * (int64_t)SECOND_MS)) &&
        (bus_since(bus, node->heard_ms) > half_ms || bus_since(bus, node->ping_sent_ms) > half_ms * 4))
        link_close(bus, node->outbound);
    if (!node->outbound)
        dial(bus, node);
    else if (node->outbound->is_connected && needs_ping(bus, node))
        send_ping(bus, node);
}

/* Keeps gossip moving in a cluster whose node timeout is long. */
static void ping_at_random(struct bus *bus) {
    struct cluster_node *chosen = NULL;
    for (size_t i = 0; i < RANDOM_PING_CANDIDATES; i++) {
        struct cluster_node *node = bus->nodes[random_below(&bus->random, bus->node_count)];
        if (node->outbound && node->outbound->is_connected && !node->ping_sent_ms && node != bus->myself->primary &&
            (!chosen || node->pong_received_ms < chosen->pong_received_ms))
            chosen = node;
    }
    if (chosen)
        send_ping(bus, chosen);
    bus->random_ping_ms = bus->now_ms;
}

static void tend(struct bus *bus, struct cluster_node *node) {
    int64_t patience_ms = MAX(bus->settings.node_timeout_ms, SECOND_MS);
    if (node->flags & NODE_HANDSHAKE && bus_since(bus, node->created_ms) > patience_ms) {
        node_delete(bus, node);
        return;
    }
    keep_in_touch(bus, node);
    if (!(node->flags & NODE_HANDSHAKE))
        failures_judge(bus, node);
    if (node->slot_count && !node_is_primary(node) && bus_since(bus, node->demoted_ms) > patience_ms)
        node_drop_slots(bus, node);
}

/* Replicas of replicas serve no purpose here. */
static void skip_to_top_primary(struct bus *bus) {
    const struct cluster_node *primary = bus->myself->primary;
    if (primary && primary->primary && primary->primary != bus->myself && node_is_primary(primary->primary))
        claims_follow(bus, primary->primary);
}

/* Pings that were out while this node stood still may have their answers waiting unread. */
static void excuse_own_stall(struct bus *bus) {
    int64_t stall_ms = bus_since(bus, bus->ticked_ms) - 2 * (int64_t)BUS_TICK_MS;
    bus->ticked_ms = bus->now_ms;
    for (size_t i = 0; stall_ms > 0 && i < bus->node_count; i++) {
        if (bus->nodes[i]->ping_sent_ms)
            bus->nodes[i]->ping_sent_ms = MIN(bus->nodes[i]->ping_sent_ms + stall_ms, bus->now_ms);
    }
}

void bus_tick(struct bus *bus) {
    excuse_own_stall(bus);
    node_set_flags(bus, bus->myself, NODE_NO_FAILOVER, bus->settings.never_fails_over ? NODE_NO_FAILOVER : 0);
    nodes_lift_old_bans(bus);
    EACH_NODE (node, bus) {
        if (node != bus->myself)
            tend(bus, node);
    }
    if (bus_since(bus, bus->random_ping_ms) >= SECOND_MS)
        ping_at_random(bus);
    skip_to_top_primary(bus);
    failover_advance(bus);
    failover_consider_moving(bus);
    nodes_file_save(bus, bus_since(bus, bus->saved_ms) >= SECOND_MS ? SAVE_SOON : SAVE_FIRST);
    failures_judge_cluster(bus);
}

static void note_sender(struct bus *bus, struct bus_link *link, struct cluster_node *sender,
                        const struct bus_message *message) {
    if (link->is_inbound && !link->node) {
        link_close(bus, sender->inbound);
        sender->inbound = link;
        link->node = sender;
        sender->awaits_meet = false;
    }
    /* Who was silent counts as reached again, which may change the cluster's state. */
    bus->version += !bus->is_ok;
    sender->heard_ms = bus->now_ms;
    sender->offset = message->offset;
    sender->knows_extensions |= link->knows_extensions;
    if (message->current_epoch > bus->current_epoch) {
        bus->current_epoch = message->current_epoch;
        bus_note_change(bus, SAVE_FIRST);
    }
    failover_hear_offset(bus, sender, message);
}

static void hear_update(struct bus *bus, const struct bus_message *message) {
    struct cluster_node *owner = node_find(bus, slice_of(message->subject));
    if (!owner || owner->flags & (NODE_MYSELF | NODE_HANDSHAKE) || owner->config_epoch >= message->subject_epoch)
        return;
    node_make_primary(bus, owner);
    owner->config_epoch = message->subject_epoch;
    bus->current_epoch = MAX(bus->current_epoch, owner->config_epoch);
    bus_note_change(bus, SAVE_FIRST);
    claims_accept(bus, owner, message->subject_epoch, message->subject_slots);
}

static void hear_from_member(struct bus *bus, struct bus_link *link, struct cluster_node *sender,
                             const struct bus_message *message) {
    struct cluster_node *failed = message->type == MESSAGE_FAIL ? node_find(bus, slice_of(message->subject)) : NULL;
    if (failed)
        failures_hear_verdict(bus, sender, failed);
    else if (message->type == MESSAGE_PUBLISH || message->type == MESSAGE_SHARD_PUBLISH)
        bus->host->deliver(bus->host, message->channel, message->payload, message->type == MESSAGE_SHARD_PUBLISH);
    else if (message->type == MESSAGE_VOTE_REQUEST)
        failover_hear_request(bus, sender, link, message);
    else if (message->type == MESSAGE_VOTE)
        failover_hear_vote(bus, sender, message);
    else if (message->type == MESSAGE_UPDATE)
        hear_update(bus, message);
    else if (message->type == MESSAGE_HANDOVER)
        failover_hear_handover(bus, sender);
}

void bus_receive(struct bus *bus, struct bus_link *link, struct slice bytes) {
    struct bus_message message;
    bus->stats.received_bytes += bytes.length;
    if (!message_decode(&message, bytes)) {
        bus_log(bus, LOG_LEVEL_WARNING, "Closing a cluster link with %s: it sent a malformed message", link->peer_ip);
        bus->stats.malformed++;
        link_close(bus, link);
        return;
    }
    if (message.type == MESSAGE_TYPE_COUNT)
        return;
    bus->stats.received[message.type]++;
    link->knows_extensions = message.flags & MESSAGE_KNOWS_EXTENSIONS;
    struct cluster_node *sender = node_find(bus, slice_of(message.sender));
    if (sender && (sender->flags & (NODE_MYSELF | NODE_HANDSHAKE) || (link->node && link->node != sender)))
        sender = NULL;
    if (sender)
        note_sender(bus, link, sender, &message);
    if (message.type <= MESSAGE_MEET)
        heartbeat_hear(bus, link, sender, &message);
    else if (sender)
        hear_from_member(bus, link, sender, &message);
    bus_advance(bus);
}

bool bus_meet(struct bus *bus, const struct node_address *address) {
    struct cluster_node *node = heartbeat_start_handshake(bus, address);
    if (node)
        node->awaits_meet = true;
    return node;
}

void bus_forget(struct bus *bus, struct cluster_node *node) {
    node_ban(bus, node->id, BAN_MS);
    node_delete(bus, node);
    bus_note_change(bus, SAVE_FIRST);
}

void bus_assign_slot(struct bus *bus, unsigned slot, struct cluster_node *owner) {
    struct cluster_node *myself = bus->myself;
    bool was_mine = bus->owners[slot] == myself, was_imported = !was_mine && bus->partners[slot];
    if (was_mine)
        slot_set_partner(bus, slot, NULL);
    slot_set_owner(bus, slot, owner);
    if (was_mine && !myself->slot_count && bus->settings.allows_migration) {
        claims_follow(bus, owner);
    } else if (owner == myself && was_imported) {
        claims_raise_epoch(bus);
        broadcast_pong(bus, AUDIENCE_ALL);
    }
}

void bus_reset(struct bus *bus, bool is_hard) {
    struct cluster_node *myself = bus->myself;
    node_make_primary(bus, myself);
    node_drop_slots(bus, myself);
    EACH_NODE (node, bus) {
        if (node != myself)
            node_delete(bus, node);
    }
    bus->bans.length = 0;
    bus->lost = (struct slot_set){0};
    bus->handover = (struct bus_handover){0};
    bus->serves_from_ms = 0;
    node_draw_id(bus, myself->shard_id);
    if (is_hard) {
        bus->current_epoch = bus->last_vote_epoch = myself->config_epoch = 0;
        node_rename(bus, myself, NULL);
    }
    bus_note_change(bus, SAVE_FIRST);
}
