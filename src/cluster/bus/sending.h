/* The messages that a node sends. Nothing leaves while an epoch, a vote or a slot's owner is not on the disk. */
#pragma once

#include "cluster/bus/state.h"

/* PING, PONG or MEET. `link` may be NULL, or not yet connected, here and below. */
void send_heartbeat(struct bus *bus, struct bus_link *link, enum message_type type);
void send_ping(struct bus *bus, struct cluster_node *node);
/* One that is all header. */
void send_plain(struct bus *bus, struct bus_link *link, enum message_type type);
/* Tells a node with an outdated claim who owns the slots now. */
void send_update(struct bus *bus, struct bus_link *link, const struct cluster_node *owner);

enum audience {
    AUDIENCE_ALL,
    AUDIENCE_VOTERS,
    AUDIENCE_SHARD
};

void broadcast_pong(struct bus *bus, enum audience audience);
void broadcast_failure(struct bus *bus, const struct cluster_node *failed);
void broadcast_vote_request(struct bus *bus, bool is_forced);
void broadcast_publication(struct bus *bus, struct slice channel, struct slice payload, bool is_sharded);
