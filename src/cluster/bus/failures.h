/*
 * Failure detection. A node is suspected when a ping has gone unanswered for the node timeout, and has failed when a
 * majority of the voters suspect it.
 *
 * Most nodes ping each other only twice in a node timeout, so on their own they would notice a silent peer up to half
 * of it late. A replica pings its primary every second, and tells the voters as soon as it suspects it. A voter that
 * has heard nothing from the primary for the whole timeout either, and is waiting for a pong, then agrees at once.
 */
#pragma once

#include "cluster/bus/state.h"

/* Suspects the node, or declares it failed, if the time or the reports now call for that. */
void failures_judge(struct bus *bus, struct cluster_node *node);
/* What another node's gossip says of `node`. */
void failures_hear_opinion(struct bus *bus, const struct cluster_node *sender, struct cluster_node *node,
                           bool is_failing);
void failures_hear_verdict(struct bus *bus, const struct cluster_node *sender, struct cluster_node *node);
void failures_hear_pong(struct bus *bus, struct cluster_node *node);
/* The other voters that suspect it now. */
size_t failures_count_reports(struct bus *bus, struct cluster_node *node);
/* Works out `is_ok`. */
void failures_judge_cluster(struct bus *bus);
