/* Replication as cluster mode drives it. */
#pragma once

#include "net/endpoint.h"
#include "runtime/client.h"

struct replication;

struct replication_status {
    int64_t offset, ping_period_ms;
    bool is_link_up;
    bool has_whole_data; /* no full sync is half done */
};

struct replication_status replication_status(const struct replication *replication);
/* Before the data is loaded. An empty host leaves the server a primary. */
void replication_start_as_replica(struct replication *replication, const struct endpoint *primary);
/* REPLICAOF. Only between commands, and not during a load. */
void replication_follow(struct replication *replication, const struct endpoint *primary);
/* For effects that left on a client's behalf after its command had returned, so that its WAIT covers them. */
void replication_note_write(const struct replication *replication, struct client *client);
