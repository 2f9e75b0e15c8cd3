/*
 * Keys on their way to another server, by MIGRATE. Only the client that asked waits: values are sent in slices, and
 * writes to those keys are postponed until the other side has answered.
 */
#pragma once

#include "net/endpoint.h"
#include "runtime/call.h"

struct replication;
struct transfers;

/* What is not a number here is an index into the request's arguments, or 0. */
struct transfer_order {
    struct endpoint target;
    int64_t target_db, timeout_ms;
    bool copies, replaces;
    size_t first_key, key_count;
    size_t first_credential, credential_count;
};

struct transfers *transfers_create(struct instance *instance, struct replication *replication);
void transfers_destroy(struct transfers *transfers);
/* Replies, or suspends the client until it can. Inside a transaction or a script, the whole server waits. */
void transfers_begin(struct transfers *transfers, struct call *call, const struct transfer_order *order);
bool transfers_step(struct transfers *transfers);
void transfers_tick(struct transfers *transfers);
/* Whether the key is being moved. Until that ends it is this server's, even if it has fallen due. */
bool transfers_hold_key(const struct transfers *transfers, uint32_t db, struct slice key);
