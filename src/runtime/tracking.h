/*
 * Client-side caching: tells clients when keys that they may have cached change, expire or are evicted.
 *
 * By default the keys that a client reads are remembered, in a bounded table. A key that has to make way there is
 * invalidated as if it had changed. In broadcast mode nothing is remembered, and a client hears of all keys that start
 * with one of its prefixes.
 */
#pragma once

#include "runtime/call.h"
#include "runtime/client_lists.h"

enum {
    TRACKING_PREFIX_MAX_BYTES = 1024
};

enum tracking_mode {
    TRACK_BROADCAST = 1 << 0,
    TRACK_OPT_IN = 1 << 1,
    TRACK_OPT_OUT = 1 << 2,
    TRACK_NO_LOOP = 1 << 3,
};

struct tracking;

/* A client's own state, while tracking is on. */
struct tracker {
    struct chain link;
    struct client *client;
    unsigned mode;
    bool has_opted;          /* CLIENT CACHING has reversed the mode for the next command */
    uint64_t redirect_id;    /* or 0 */
    struct client *redirect; /* NULL until it is next needed */
    bool is_redirect_broken;
    struct client_list_member prefixes;
    struct key_holder *holder;
};

struct tracking *tracking_create(struct instance *instance);
/* Turns it on, or changes its settings. */
void tracking_start(struct tracking *tracking, struct client *client, unsigned mode, uint64_t redirect_id);
void tracking_add_prefix(struct tracking *tracking, struct tracker *tracker, struct slice prefix);
/* Does nothing if it is off. */
void tracking_stop(struct tracking *tracking, struct client *client);
/* NULL when there is none. Takes time in proportion to the number of clients. */
struct client *tracking_find_client(const struct instance *instance, uint64_t id);

/* As CLIENT GETREDIR answers. */
static inline int64_t tracking_redirect_of(const struct client *client) {
    return client->tracker ? (int64_t)client->tracker->redirect_id : -1;
}
