/* A client's session. Scripts, the log and a primary's stream have one too, without a connection. */
#pragma once

#include "runtime/instance.h"

enum client_flag {
    CLIENT_AUTHENTICATED = 1 << 0,
    CLIENT_IN_MULTI = 1 << 1,
    CLIENT_MULTI_FAILED = 1 << 2, /* a command was refused instead of queued */
    CLIENT_WATCH_FAILED = 1 << 3,
    CLIENT_SUBSCRIBED = 1 << 4,
    CLIENT_MONITOR = 1 << 5,
    CLIENT_REPLICA = 1 << 6,   /* a replica of this server */
    CLIENT_REPLAYING = 1 << 7, /* a primary's stream or the log: never gated or refused, and nothing is due for it */
    CLIENT_SCRIPT = 1 << 8,
    CLIENT_NO_TOUCH = 1 << 9,
    CLIENT_NO_EVICT = 1 << 10,
    CLIENT_REPLY_OFF = 1 << 11,
    CLIENT_REPLY_SKIP = 1 << 12, /* the next command's reply is dropped */
    CLIENT_READONLY = 1 << 13,
    CLIENT_FOLLOWS_REDIRECTS = 1 << 14,
    CLIENT_WAIT_MUTED = 1 << 29, /* replies were off for the request that it waits in */
    CLIENT_ASKING = 1 << 27,
    CLIENT_WAITED_FOR_ROOM = 1 << 30, /* for its present request; see room_queue.h */
};

enum wake_reason {
    WAKE_TIMEOUT,
    WAKE_ERROR,
    WAKE_GONE
};

/* Why a client waits for its reply: a blocking pop, WAIT. */
struct suspension {
    /* Ends the wait early: replies, unless the client is gone, and calls client_resume. */
    void (*interrupt)(struct suspension *suspension, enum wake_reason reason);
};

struct client {
    struct instance *instance;
    struct connection *connection; /* or NULL */
    struct output *out;            /* its `protocol` is the client's */
    const struct user *user;       /* NULL for the default one */
    uint32_t db;
    uint32_t queued_db; /* what its transaction has selected so far; kept only for a user with limits */
    uint32_t flags;
    unsigned queued_flags; /* of all the commands in its transaction */
    unsigned queued_lacks; /* the flags that one or more of them lack */
    size_t awaited_bytes;  /* while it is in the room queue */
    size_t queued_bytes;   /* the room that they need */
    const struct command *last_command;
    int64_t created_us, active_us; /* monotonic */
    uint64_t id;
    uint64_t commands;      /* that have been answered, with those that its scripts ran */
    uint64_t last_effect;   /* effects_position after its last write */
    int64_t last_offset;    /* the same in the replication stream */
    uint64_t spooled_bytes; /* that wait for a replica outside `out` */
    struct suspension *suspension;
    struct chain link, postponed_link;
    /* Terminated strings in fixed memory, or NULL; freed with the client. */
    char *name, *library_name, *library_version;
    /* Each module's own, or NULL. */
    struct transaction *transaction;
    struct watches *watches;
    struct subscriptions *subscriptions;
    struct tracker *tracker;
    struct replica *replica;
    int64_t over_soft_limit_since_us;
    size_t last_buffered_bytes; /* as of the last look at whether it is idle */
};

/* Takes over a non-blocking socket. NULL when that fails. The client lives until its connection ends. */
struct client *client_accept(struct instance *instance, int fd);
/* One without a connection, authenticated and in no list, which replies to `out`. */
struct client *client_create_internal(struct instance *instance, struct output *out, uint32_t flags);
/* For an internal client. Others go by connection_close. */
void client_destroy(struct client *client);
/* As RESET does. */
void client_reset(struct client *client);
void client_set_authenticated(struct client *client, bool authenticated);
/* Whether it is, or has become so because the password was removed. */
bool client_check_authenticated(struct client *client);
/* Replaces one of the three strings; an empty value clears it. */
void client_set_text(struct client *client, char **field, struct slice value);

/* Where the reply goes for which it has been waiting. */
static inline struct output *client_reply_output(const struct client *client) {
    if (LIKELY(!(client->flags & CLIENT_WAIT_MUTED)))
        return client->out;
    output_clear(&client->instance->dropped_replies);
    return &client->instance->dropped_replies;
}

/* Its further requests wait until client_resume. */
void client_suspend(struct client *client, struct suspension *suspension);
void client_resume(struct client *client);

/* Its present request waits, for client_retry_postponed unless it is in the room queue. */
static inline void client_postpone(struct client *client) {
    if (!chain_is_linked(&client->postponed_link))
        chain_append(&client->instance->postponed, &client->postponed_link);
    connection_pause(client->connection);
}

/* Offers the requests that a gate has postponed for admission again. */
void client_retry_postponed(struct instance *instance);
