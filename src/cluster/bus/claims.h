/* Claims to slots, and the epochs that rank them. */
#pragma once

#include "cluster/bus/state.h"

/* A primary says, or is said, to own exactly these slots. If it has taken this shard's last, this node follows it. */
void claims_accept(struct bus *bus, struct cluster_node *claimant, uint64_t epoch, const struct slot_set *slots);
/* The owner of one of the slots under a higher epoch, or NULL. */
const struct cluster_node *claims_find_newer(const struct bus *bus, uint64_t epoch, const struct slot_set *slots,
                                             const struct cluster_node *claimant);
/* Two primaries must not share an epoch: the one with the lower id takes a new one. */
void claims_settle_tie(struct bus *bus, const struct cluster_node *other);
/* Takes the highest epoch without a vote, unless this node has it. Returns whether it did. */
bool claims_raise_epoch(struct bus *bus);
/* Makes this node a replica. */
void claims_follow(struct bus *bus, struct cluster_node *primary);
/* Makes this node, a replica, the owner of its primary's slots under `epoch`. */
void claims_take_over(struct bus *bus, uint64_t epoch);
