/*
 * What one node knows of its cluster, and what the bus's state machine asks of its host.
 *
 * Nodes tell each other, in heartbeats, which slots they own and under which config epoch; of two claims to a slot the
 * higher epoch wins. Heartbeats also gossip about other nodes, which spreads both membership and suspicion. When a
 * majority of the primaries that own slots (the voters) suspect one of them, its replicas ask for votes, and the winner
 * claims its slots under an epoch that nobody has had.
 *
 * The machine has no socket, file or clock. The host gives it the time and the bytes, and reads the outcome here.
 */
#pragma once

#include "base/chain.h"
#include "base/log.h"
#include "base/random.h"
#include "cluster/bus/message.h"
#include "memory/name_map.h"

enum {
    BUS_NODES_MAX = 4096,
    BUS_PORT_OFFSET = 10000,
    BUS_TICK_MS = 100,
};

struct node_address {
    char ip[NODE_IP_SIZE];
    uint16_t tcp_port, tls_port, bus_port;
};

/* Part of the host's own. Each pair of nodes has two: a node pings over the one that it opened. */
struct bus_link {
    struct cluster_node *node; /* NULL until a known node has spoken on an inbound one */
    char peer_ip[NODE_IP_SIZE], local_ip[NODE_IP_SIZE];
    bool is_inbound, is_connected, knows_extensions;
    int64_t created_ms;
};

/* Times are the bus's, and 0 for never. */
struct cluster_node {
    char id[NODE_ID_SIZE], shard_id[NODE_ID_SIZE];
    unsigned flags;
    unsigned slot_count, replica_count;
    uint64_t config_epoch, offset;
    struct cluster_node *primary; /* NULL for a primary, and for a replica of an unknown node */
    struct bus_link *outbound, *inbound;
    struct node_address address;
    bool awaits_meet, knows_extensions;
    bool wants_replica; /* it has had one, so a spare may move to it */
    int64_t created_ms, dialed_ms, ping_sent_ms, pong_received_ms, heard_ms, failed_ms, demoted_ms, orphaned_ms;
    int64_t accused_ms;    /* when another node last said that it suspects this one */
    int64_t voted_ms;      /* when one of its replicas last got this node's vote */
    uint64_t vote_epoch;   /* in which it last voted for this node */
    uint64_t gossip_round; /* of the last message that named it */
    struct buffer reports; /* of struct failure_report */
    size_t index;          /* in `nodes` */
    char hostname[NODE_NAME_SIZE], nodename[NODE_NAME_SIZE];
    struct slot_set slots;
};

struct replication_progress {
    uint64_t offset;
    bool is_final;       /* no write is under way, so that holding writes stops the offset */
    bool is_in_sync;     /* a replica whose link to its present primary is up */
    int64_t data_age_ms; /* since it last was, less its primary's ping period; INT64_MAX if it has no usable data */
};

/* None of these may call the bus. */
struct bus_host {
    /* Starts to connect, and later tells bus_link_connected or bus_link_lost. */
    struct bus_link *(*open)(struct bus_host *host, const struct node_address *address);
    void (*send)(struct bus_host *host, struct bus_link *link, struct slice bytes);
    /* The link's memory must last until the present call into the bus has returned. */
    void (*close)(struct bus_host *host, struct bus_link *link);
    /* Returns when nodes.conf is on the disk. */
    bool (*save)(struct bus_host *host, struct slice contents);
    struct replication_progress (*progress)(struct bus_host *host);
    void (*deliver)(struct bus_host *host, struct slice channel, struct slice payload, bool is_sharded);
    void (*log)(struct bus_host *host, enum log_level level, const char *line);
};

struct bus_settings {
    int64_t node_timeout_ms, validity_factor, migration_barrier;
    bool needs_full_coverage, allows_migration, never_fails_over, uses_tls;
    bool announces_ip; /* otherwise each peer uses the address that it sees */
};

enum save_need {
    SAVE_NOT_NEEDED,
    SAVE_SOON,
    SAVE_FIRST /* before anything is sent or answered */
};

struct bus_election {
    int64_t start_ms;
    uint64_t epoch; /* 0 until votes have been asked for */
    size_t rank, votes;
};

/* CLUSTER FAILOVER, on either side. */
struct bus_handover {
    int64_t end_ms;
    struct cluster_node *heir; /* on the primary, which holds writes while it has one */
    bool has_offset, is_ready;
    uint64_t offset;
};

struct bus_stats {
    uint64_t sent[MESSAGE_TYPE_COUNT], received[MESSAGE_TYPE_COUNT];
    uint64_t sent_bytes, received_bytes, malformed;
};

struct bus {
    struct cluster_node *myself;
    bool is_ok; /* cluster_state */
    int64_t now_ms, ticked_ms;
    int64_t unix_offset_ms; /* what makes a Unix time of the bus's */
    struct bus_host *host;
    struct memory *memory;
    struct random random;
    struct bus_settings settings;

    uint64_t current_epoch, last_vote_epoch;
    struct cluster_node **nodes;
    size_t node_count, suspect_count;
    struct name_map by_id;
    struct buffer bans; /* of struct node_ban */
    struct bus_election election;
    struct bus_handover handover;

    enum save_need save_need;
    bool cannot_save;
    uint64_t version; /* changes with roles, addresses, slots and state */
    uint64_t judged_version, gossip_round;
    int64_t saved_ms, serves_from_ms, random_ping_ms;
    struct buffer outgoing;
    struct bus_stats stats;

    bool has_lost;             /* set with `lost` */
    struct slot_set unclaimed; /* their owners no longer claim them, so any claim wins */
    struct slot_set lost;      /* taken from this node by another's claim; the host clears them */
    struct slot_set moving;    /* those that have a `partner` */
    struct cluster_node *owners[HASH_SLOT_COUNT];
    /* Whom one of this node's slots migrates to, or whom another's is imported from. */
    struct cluster_node *partners[HASH_SLOT_COUNT];
};

/* The body may delete the present node. It does not see those that it adds. */
#define EACH_NODE(node, bus)                                                                                       \
    for (struct cluster_node *node = (bus)->node_count ? (bus)->nodes[(bus)->node_count - 1] : NULL, *node##_next; \
         (node) && (node##_next = (node)->index ? (bus)->nodes[(node)->index - 1] : NULL, true); (node) = node##_next)

static inline bool node_is_primary(const struct cluster_node *node) {
    return node->flags & NODE_PRIMARY;
}

static inline bool node_is_voter(const struct cluster_node *node) {
    return node_is_primary(node) && node->slot_count;
}

static inline bool node_is_failing(const struct cluster_node *node) {
    return node->flags & (NODE_SUSPECTED | NODE_FAILED);
}

/* The node whose slots and epoch it speaks for. */
static inline struct cluster_node *node_head(struct cluster_node *node) {
    return node->primary ? node->primary : node;
}

static inline int64_t bus_since(const struct bus *bus, int64_t time_ms) {
    return time_ms ? bus->now_ms - time_ms : INT64_MAX;
}

static inline void bus_note_change(struct bus *bus, enum save_need need) {
    bus->save_need = MAX(bus->save_need, need);
    bus->version++;
}
