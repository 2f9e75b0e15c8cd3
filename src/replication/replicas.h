/* The replicas of this server: what each has been sent, and what it has confirmed. */
#pragma once

#include "replication/replica.h"

struct replicas *replicas_create(struct replication *replication, void (*confirmed)(struct waits *waits));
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

/* The client's, which is made on first use. */
struct replica *replica_of(struct replication *replication, struct client *client);
void replica_forget(struct client *client);
/* These two answer a PSYNC. The first fails when the backlog no longer holds the stream from `offset`. */
bool replica_continue(struct replica *replica, int64_t offset);
void replica_start_over(struct replica *replica);
void replica_confirm(struct replica *replica, int64_t offset, int64_t synced_offset);
