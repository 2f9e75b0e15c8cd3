/* The bus's sockets: its listeners, and the links to and from other nodes. */
#pragma once

#include "cluster/state.h"

/* Fills in the host's `open`, `send` and `close`. `heard` is called after the bus has been told something. */
struct cluster_links *links_create(struct cluster *cluster, void (*heard)(struct cluster *cluster));
/* After the bus. */
void links_destroy(struct cluster_links *links);
/* On the addresses of `bind`. Does nothing if it listens so already. */
bool links_listen(struct cluster_links *links, const char *addresses, int port, struct text *error);
/* Once a turn: sends what the bus has queued. */
void links_flush(struct cluster_links *links);
void links_tick(struct cluster_links *links);
size_t links_backlog_bytes(const struct bus_link *link);
/* How many were closed because their peer took too little. */
uint64_t links_overflow_count(const struct cluster_links *links);
