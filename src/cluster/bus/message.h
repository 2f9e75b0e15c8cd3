/*
 * The messages of the cluster bus, in version 1 as Redis 7.2 speaks it. Numbers are big-endian, and texts are padded
 * with zeros.
 *
 *   header     | "RCmb" | length 4 | version 2 | port 2 | type 2 | gossip count 2 | current epoch 8 | config epoch 8 |
 *              | offset 8 | sender 40 | slots 2048 | its primary 40 | ip 46 | extension count 2 | unused 30 |
 *              | other port 2 | bus port 2 | node flags 2 | is down 1 | message flags 1 | unused 2 |
 *   PING, PONG and MEET go on with gossip entries and then extensions:
 *   gossip     | node 40 | ping sent 4 | pong received 4 | ip 46 | port 2 | bus port 2 | flags 2 | other port 2 | 2 |
 *   extension  | length 4 | type 2 | unused 2 | data, padded to a multiple of 8 |
 *   FAIL       | node 40 |
 *   PUBLISH    | channel's length 4 | message's length 4 | channel | message |
 *   UPDATE     | config epoch 8 | node 40 | slots 2048 |
 *
 * A replica sends its primary's slots and config epoch. `port` is the TLS port if the bus uses TLS, and else the plain.
 */
#pragma once

#include "cluster/bus/slot_set.h"
#include "memory/buffer.h"

enum {
    NODE_ID_LENGTH = 40,
    NODE_ID_SIZE = NODE_ID_LENGTH + 1,
    NODE_IP_SIZE = 46,
    NODE_NAME_SIZE = 256,
    MESSAGE_PREFIX_BYTES = 14, /* enough to tell a message's length and type */
    MESSAGE_HEADER_BYTES = 2256,
    MESSAGE_CONTROL_MAX_BYTES = 1 << 20, /* of all that carry no user's data */
};

enum message_type {
    MESSAGE_PING,
    MESSAGE_PONG,
    MESSAGE_MEET,
    MESSAGE_FAIL,
    MESSAGE_PUBLISH,
    MESSAGE_VOTE_REQUEST,
    MESSAGE_VOTE,
    MESSAGE_UPDATE,
    MESSAGE_HANDOVER, /* a replica asks its primary to hold writes for a manual failover */
    MESSAGE_MODULE,
    MESSAGE_SHARD_PUBLISH,
    MESSAGE_TYPE_COUNT /* also stands for a type or version that is not known, and is to be ignored */
};

/* As CLUSTER INFO names them. */
extern const char *const message_type_names[MESSAGE_TYPE_COUNT];

enum message_flag {
    MESSAGE_WRITES_HELD = 1 << 0,
    MESSAGE_FORCES_VOTE = 1 << 1,
    MESSAGE_KNOWS_EXTENSIONS = 1 << 2,
};

enum node_flag {
    NODE_PRIMARY = 1 << 0,
    NODE_REPLICA = 1 << 1,
    NODE_SUSPECTED = 1 << 2, /* PFAIL: it does not answer this node */
    NODE_FAILED = 1 << 3,    /* a majority of primaries agree */
    NODE_MYSELF = 1 << 4,
    NODE_HANDSHAKE = 1 << 5, /* its id is made up until it answers */
    NODE_NO_ADDRESS = 1 << 6,
    NODE_NO_FAILOVER = 1 << 9,
};

enum extension_type {
    EXTENSION_HOSTNAME,
    EXTENSION_NODENAME,
    EXTENSION_FORGOTTEN, /* | node 40 | seconds left 8 | */
    EXTENSION_SHARD_ID,
};

struct wire_address {
    char ip[NODE_IP_SIZE]; /* may be empty */
    uint16_t port, other_port, bus_port;
};

struct gossip_entry {
    char id[NODE_ID_SIZE];
    uint32_t ping_sent_s, pong_received_s; /* Unix times */
    struct wire_address address;
    unsigned flags;
};

/* A decoded one points into its bytes. */
struct bus_message {
    enum message_type type;
    unsigned flags, node_flags;
    bool is_down;
    uint64_t current_epoch, config_epoch, offset;
    char sender[NODE_ID_SIZE], primary[NODE_ID_SIZE]; /* the second is empty for a primary */
    const struct slot_set *slots;
    struct wire_address address;

    size_t gossip_count, extension_count;
    struct slice gossip, extensions;
    char subject[NODE_ID_SIZE]; /* of FAIL and UPDATE */
    uint64_t subject_epoch;
    const struct slot_set *subject_slots;
    struct slice channel, payload;
};

/* The length of the message that starts so, or 0 if it is no message or is too long. */
size_t message_length(const char prefix[MESSAGE_PREFIX_BYTES], size_t publish_max_bytes);
/* Checks all of it, so that the three calls below cannot fail. */
bool message_decode(struct bus_message *message, struct slice bytes);
struct gossip_entry message_gossip_at(const struct bus_message *message, size_t index);
/* Takes the first one off `extensions`, and returns its data. */
struct slice message_next_extension(struct slice *extensions, unsigned *type);
uint64_t message_read_forgotten(struct slice data, char id[NODE_ID_SIZE]);

/* Replaces the buffer's contents. Gossip and then extensions are added afterwards. */
void message_encode(struct buffer *to, const struct bus_message *message);
void message_add_gossip(struct buffer *to, const struct gossip_entry *entry);
void message_add_extension(struct buffer *to, enum extension_type type, struct slice data);
void message_add_forgotten(struct buffer *to, const char *id, uint64_t seconds_left);

bool node_id_is_valid(struct slice id);
/* Whether it can stand in a line of CLUSTER NODES. */
bool node_name_is_valid(struct slice name);
