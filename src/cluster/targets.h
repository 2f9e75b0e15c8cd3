/* MIGRATE's connections. Resharding gives one command for every few keys, so they are kept for a while. */
#pragma once

#include "cluster/peer_socket.h"
#include "runtime/instance.h"

enum target_kind {
    TARGET_UNASKED,
    TARGET_REDIS, /* or one that would not say */
    TARGET_VALKEY,
    TARGET_EBB
};

struct migration_target {
    struct peer_socket socket;
    struct chain link;
    struct endpoint endpoint;
    void *user;
    int64_t db, idle_since_us;
    bool has_logged_in, is_reused;
    enum target_kind kind;
};

/* From `idle` if one there leads to the endpoint, or else not yet dialled. One that has logged in is given only to who
   logs in too. The caller sets the socket's callbacks. */
struct migration_target *target_take(struct instance *instance, struct chain *idle, const struct endpoint *endpoint,
                                     bool logs_in);
/* For one that owes no reply. */
void target_keep(struct instance *instance, struct chain *idle, struct migration_target *target);
void target_close(struct migration_target *target);
/* Closes those that have been idle for long. */
void targets_tick(struct instance *instance, struct chain *idle);
/* From the text of INFO. */
enum target_kind target_kind_of(struct slice info);
