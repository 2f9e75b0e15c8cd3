/* Elections, manual failover, and the move of a spare replica to a primary that has none. */
#pragma once

#include "cluster/bus/state.h"

enum failover_mode {
    FAILOVER_AGREED,  /* the primary holds writes until this node has them all */
    FAILOVER_FORCED,  /* an election, whatever the primary's state */
    FAILOVER_TAKEOVER /* not even that */
};

/* CLUSTER FAILOVER, on a replica whose primary is known. */
void failover_request(struct bus *bus, enum failover_mode mode);
/* Call whenever time has passed, or a message has come. */
void failover_advance(struct bus *bus);
void failover_consider_moving(struct bus *bus);

void failover_hear_handover(struct bus *bus, struct cluster_node *sender);
/* For any message from a known node. */
void failover_hear_offset(struct bus *bus, const struct cluster_node *sender, const struct bus_message *message);
void failover_hear_request(struct bus *bus, struct cluster_node *sender, struct bus_link *link,
                           const struct bus_message *message);
void failover_hear_vote(struct bus *bus, struct cluster_node *sender, const struct bus_message *message);
