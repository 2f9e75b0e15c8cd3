#include "cluster/bus/failover.h"

#include <inttypes.h>

#include "cluster/bus/claims.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/sending.h"

enum {
    HANDOVER_MS = 5000,
    /* The primary holds writes for longer than its heir may try, so that none slips in behind a late win. */
    HANDOVER_HOLD_MS = 2 * HANDOVER_MS,
    /* The news of the failure must reach the voters first, and rivals should not stand at the same moment. */
    ELECTION_DELAY_MS = 200,
    ELECTION_JITTER_MS = 200,
    DELAY_PER_RANK_MS = 1000,
    DELAY_PER_SHARD_MS = 300,
    ELECTION_LEAST_MS = 2000,
    VOTE_LIFE = 2, /* node timeouts for which a voter helps no other replica of the same primary */
    ORPHAN_PATIENCE_MS = 5000,
};

void failover_request(struct bus *bus, enum failover_mode mode) {
    if (mode == FAILOVER_TAKEOVER) {
        claims_take_over(bus, ++bus->current_epoch);
        return;
    }
    bus->handover = (struct bus_handover){.end_ms = bus->now_ms + HANDOVER_MS, .is_ready = mode == FAILOVER_FORCED};
    bus->election = (struct bus_election){0};
    if (mode == FAILOVER_AGREED)
        send_plain(bus, bus->myself->primary->outbound, MESSAGE_HANDOVER);
    failover_advance(bus);
}

void failover_hear_handover(struct bus *bus, struct cluster_node *sender) {
    if (sender->primary != bus->myself || !node_is_primary(bus->myself))
        return;
    bus_log(bus, LOG_LEVEL_NOTICE, "Holding writes for a manual failover to %s", sender->id);
    bus->handover = (struct bus_handover){.end_ms = bus->now_ms + HANDOVER_HOLD_MS, .heir = sender};
    bus->version++;
}

void failover_hear_offset(struct bus *bus, const struct cluster_node *sender, const struct bus_message *message) {
    if (bus->handover.end_ms && sender == bus->myself->primary && message->flags & MESSAGE_WRITES_HELD) {
        bus->handover.has_offset = true;
        bus->handover.offset = message->offset;
    }
}

static void advance_handover(struct bus *bus) {
    struct bus_handover *handover = &bus->handover;
    if (bus->now_ms > handover->end_ms) {
        bus_log(bus, LOG_LEVEL_WARNING, "The manual failover has timed out");
        *handover = (struct bus_handover){0};
        bus->version++;
    } else if (handover->heir && !handover->has_offset) {
        handover->has_offset = bus->host->progress(bus->host).is_final;
        if (handover->has_offset)
            send_ping(bus, handover->heir);
    } else if (!handover->heir && handover->has_offset && !handover->is_ready) {
        struct replication_progress progress = bus->host->progress(bus->host);
        handover->is_ready = progress.is_in_sync && progress.offset >= handover->offset;
    }
}

/* How many of the primary's other replicas have a better right. */
static size_t own_rank(struct bus *bus) {
    const struct cluster_node *myself = bus->myself;
    uint64_t offset = bus->host->progress(bus->host).offset;
    size_t rank = 0;
    EACH_NODE (node, bus) {
        if (node != myself && node->primary == myself->primary && !node_is_failing(node) &&
            !(node->flags & NODE_NO_FAILOVER))
            rank += node->offset > offset || (node->offset == offset && strcmp(node->id, myself->id) < 0);
    }
    return rank;
}

/* Each voter has one vote in an epoch, so shards that fail together take turns. */
static int64_t shards_ahead(const struct bus *bus) {
    int64_t count = 0;
    EACH_NODE (node, bus)
        count += node_is_voter(node) && node_is_failing(node) && node->replica_count &&
                 strcmp(node->id, bus->myself->primary->id) < 0;
    return count;
}

static bool may_stand(struct bus *bus) {
    const struct cluster_node *primary = bus->myself->primary;
    const struct bus_settings *settings = &bus->settings;
    if (!primary || !primary->slot_count)
        return false;
    if (bus->handover.is_ready)
        return true;
    if (!(primary->flags & NODE_FAILED) || settings->never_fails_over)
        return false;
    /* The first node timeout only went into noticing the failure. */
    return !settings->validity_factor ||
           bus->host->progress(bus->host).data_age_ms <= settings->node_timeout_ms * (settings->validity_factor + 1);
}

static int64_t election_ms(const struct bus *bus) {
    return MAX(bus->settings.node_timeout_ms * VOTE_LIFE, ELECTION_LEAST_MS);
}

static void plan_election(struct bus *bus) {
    bus->election = (struct bus_election){.start_ms = bus->now_ms};
    if (bus->handover.is_ready)
        return;
    bus->election.rank = own_rank(bus);
    bus->election.start_ms += ELECTION_DELAY_MS + (int64_t)random_below(&bus->random, ELECTION_JITTER_MS) +
                              (int64_t)bus->election.rank * DELAY_PER_RANK_MS + shards_ahead(bus) * DELAY_PER_SHARD_MS;
    broadcast_pong(bus, AUDIENCE_SHARD);
}

static void ask_for_votes(struct bus *bus) {
    struct bus_election *election = &bus->election;
    size_t rank = bus->handover.is_ready ? 0 : own_rank(bus);
    if (rank > election->rank) {
        election->start_ms += (int64_t)(rank - election->rank) * DELAY_PER_RANK_MS;
        election->rank = rank;
        return;
    }
    election->epoch = ++bus->current_epoch;
    bus_note_change(bus, SAVE_FIRST);
    bus_log(bus, LOG_LEVEL_NOTICE, "Asking for votes in epoch %" PRIu64, election->epoch);
    broadcast_vote_request(bus, bus->handover.is_ready);
}

void failover_advance(struct bus *bus) {
    struct bus_election *election = &bus->election;
    if (bus->handover.end_ms)
        advance_handover(bus);
    if (!may_stand(bus)) {
        *election = (struct bus_election){0};
        return;
    }
    if (bus_since(bus, election->start_ms) > election_ms(bus))
        plan_election(bus);
    if (!election->epoch && bus->now_ms >= election->start_ms)
        ask_for_votes(bus);
    else if (election->epoch && election->votes > nodes_count_voters(bus) / 2)
        claims_take_over(bus, election->epoch);
}

void failover_hear_vote(struct bus *bus, struct cluster_node *sender, const struct bus_message *message) {
    uint64_t epoch = bus->election.epoch;
    if (!epoch || message->current_epoch != epoch || !node_is_voter(sender) || sender->vote_epoch == epoch)
        return;
    sender->vote_epoch = epoch;
    bus->election.votes++;
}

static const char *objection(const struct bus *bus, const struct cluster_node *sender,
                             const struct bus_message *message) {
    const struct cluster_node *primary = sender->primary;
    bool is_forced = message->flags & MESSAGE_FORCES_VOTE;
    if (message->current_epoch < bus->current_epoch)
        return "its epoch is over";
    if (bus->last_vote_epoch >= bus->current_epoch)
        return "this node has voted in that epoch";
    if (!primary)
        return "it is no replica of a known node";
    if (!is_forced && !(primary->flags & NODE_FAILED))
        return "its primary is up";
    if (!is_forced && bus_since(bus, primary->voted_ms) < bus->settings.node_timeout_ms * VOTE_LIFE)
        return "a replica of its primary has just had the vote";
    return claims_find_newer(bus, message->config_epoch, message->slots, NULL) ? "its slots have a newer owner" : NULL;
}

void failover_hear_request(struct bus *bus, struct cluster_node *sender, struct bus_link *link,
                           const struct bus_message *message) {
    if (!node_is_voter(bus->myself))
        return;
    const char *reason = objection(bus, sender, message);
    if (reason) {
        bus_log(bus, LOG_LEVEL_NOTICE, "No vote for %s in epoch %" PRIu64 ": %s", sender->id, message->current_epoch,
                reason);
        const struct cluster_node *newer = claims_find_newer(bus, message->config_epoch, message->slots, NULL);
        if (newer)
            send_update(bus, link, newer);
        return;
    }
    bus->last_vote_epoch = bus->current_epoch;
    sender->primary->voted_ms = bus->now_ms;
    bus_note_change(bus, SAVE_FIRST);
    bus_log(bus, LOG_LEVEL_NOTICE, "Voting for %s in epoch %" PRIu64, sender->id, bus->current_epoch);
    send_plain(bus, sender->outbound && sender->outbound->is_connected ? sender->outbound : link, MESSAGE_VOTE);
}

/* Every replica works out the same one: of those whose primary has the most, the one with the lowest id. */
static bool is_the_spare(struct bus *bus) {
    const struct cluster_node *myself = bus->myself;
    size_t own = node_count_sound_replicas(bus, myself->primary);
    if (own < 2 || own <= (size_t)bus->settings.migration_barrier)
        return false;
    EACH_NODE (node, bus) {
        if (!node->primary || node->flags & NODE_FAILED || node->primary->replica_count < own)
            continue;
        size_t others = node_count_sound_replicas(bus, node->primary);
        if (others > own || (others == own && strcmp(node->id, myself->id) < 0))
            return false;
    }
    return true;
}

void failover_consider_moving(struct bus *bus) {
    const struct cluster_node *primary = bus->myself->primary;
    if (!primary || primary->replica_count < 2 || !bus->settings.allows_migration || !bus->is_ok)
        return;
    EACH_NODE (node, bus) {
        bool is_orphan = node_is_voter(node) && node->wants_replica && !(node->flags & NODE_FAILED);
        node->orphaned_ms = !is_orphan ? 0 : node->orphaned_ms ? node->orphaned_ms : bus->now_ms;
    }
    EACH_NODE (node, bus) {
        if (node->primary && !(node->flags & NODE_FAILED))
            node->primary->orphaned_ms = 0;
    }
    EACH_NODE (node, bus) {
        if (node->orphaned_ms && bus_since(bus, node->orphaned_ms) > ORPHAN_PATIENCE_MS) {
            if (is_the_spare(bus))
                claims_follow(bus, node);
            return;
        }
    }
}
