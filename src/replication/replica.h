/* What this server knows of each of its replicas. */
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
    struct chain list;                      /* those from REPLICA_AWAITS_CUT to REPLICA_ONLINE */
    void (*confirmed)(struct waits *waits); /* called when one of them has got further */
    struct disk *disk;
    struct gate gate; /* holds writers while a spool is congested */
    bool has_postponed;
    int64_t pinged_us, attended_us;
};

static inline struct replica *replica_at(const struct chain *link) {
    return CONTAINER_OF(link, struct replica, link);
}
