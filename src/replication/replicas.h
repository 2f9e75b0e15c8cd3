/* The replicas of this server: what each has been sent, and what it has confirmed. */
#pragma once

#include "persistence/image.h"
#include "replication/state.h"
#include "runtime/admission.h"

enum replica_stage {
    REPLICA_INTRODUCED, /* still an ordinary client, which has used REPLCONF */
    REPLICA_AWAITS_CUT,
    REPLICA_GETS_IMAGE,
    REPLICA_LOADS, /* it finds the image's end by a mark, so nothing may follow until it has answered */
    REPLICA_ONLINE,
    REPLICA_DROPPED,
};

struct replica {
    struct chain link;
    struct replication *replication;
    struct client *client;
    enum replica_stage stage;

    /* What it has said of itself. */
    struct endpoint address;
    bool reads_marks, takes_new_id, wants_image_only, is_valkey;
    enum peer_kind kind;
    const char *lacked_command; /* that is in its stream, so that it must get no more of it; or NULL */
    bool got_field_ttls;        /* in its image, which it could not have loaded without knowing them */
    bool is_warned;             /* of TTLs that it may lack */
    bool is_old;                /* it came by SYNC, and confirms nothing */

    struct image_sink sink;
    struct spool *image;
    bool is_image_whole;
    char mark[ID_LENGTH + 1];
    struct backlog_reader reader;

    /* Up to where it has applied the stream, and has it synced to its log; -1 until it has said. */
    int64_t confirmed_offset, synced_offset;
    int64_t heard_us, sent_us;
};

struct replicas {
    struct replication *replication;
    struct chain list; /* those from REPLICA_AWAITS_CUT to REPLICA_ONLINE */
    struct disk *disk;
    struct gate gate; /* holds writers while a spool is congested */
    bool has_postponed;
    int64_t pinged_us, attended_us;
};

struct replicas *replicas_create(struct replication *replication);
void replicas_destroy(struct replicas *replicas);
/* Sends each what it can take. */
void replicas_feed(struct replicas *replicas);
void replicas_tick(struct replicas *replicas);
void replicas_drop_all(struct replicas *replicas, const char *reason);
/* Whether the disk is behind with what waits for one of them. */
bool replicas_are_congested(const struct replicas *replicas);
size_t replicas_count(const struct replicas *replicas);
/* Those that are online and have confirmed `offset`, have synced it, or have confirmed anything of late. */
int64_t replicas_count_reached(const struct replicas *replicas, int64_t offset);
int64_t replicas_count_synced(const struct replicas *replicas, int64_t offset);
int64_t replicas_count_good(const struct replicas *replicas);

static inline struct replica *replica_at(const struct chain *link) {
    return CONTAINER_OF(link, struct replica, link);
}

/* The client's, which is made on first use. */
struct replica *replica_of(struct replication *replication, struct client *client);
void replica_forget(struct client *client);
/* These two answer a PSYNC. The first fails when the backlog no longer holds the stream from `offset`. */
bool replica_continue(struct replica *replica, int64_t offset);
void replica_start_over(struct replica *replica);
void replica_confirm(struct replica *replica, int64_t offset, int64_t synced_offset);
