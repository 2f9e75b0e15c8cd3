/*
 * One command being run, and what its handler needs. A handler replies exactly once to `out`, or suspends the client.
 * Each call here that returns false has replied with Redis's error, and the handler just returns.
 */
#pragma once

#include "keyspace/feed.h"
#include "protocol/reply.h"
#include "runtime/execution.h"

struct call {
    struct instance *instance;
    struct keyspace *keyspace;
    struct memory *memory;
    struct client *client;
    struct output *out;
    struct command *command;
    void *module;
    const struct slice *argv;
    size_t argc;
    unsigned flags;  /* the command's */
    bool nested;     /* inside a transaction or a script: it must not block */
    bool changed;    /* it changed data, so it goes to the log and the replicas as it came, */
    bool propagated; /* unless call_propagate has said what goes instead */
    bool failed;
    bool is_probe;          /* gates are asked about a request of which only the name has arrived */
    bool may_wait;          /* it can be started again later, as it is a request that its client still holds, */
    bool awaits_room;       /* and call_make_room has asked for that */
    bool aborts_queue;      /* EXEC, while it is being checked: an error becomes EXECABORT */
    size_t secret_from;     /* if not 0, MONITOR and the slow log hide the arguments from this one on */
    int64_t duration_us;    /* for observers */
    const char *hidden_key; /* the bytes of an argument that is to read as absent, for refresh-ahead; or NULL */
    struct output *pushes;  /* see call_push_output */
};

/* Whether it comes from the log or a primary. It is then never refused, and nothing is due for it. */
static inline bool call_is_replayed(const struct call *call) {
    return call->client->flags & CLIENT_REPLAYING;
}

/* The client that asked for it, also if that was through a script. */
static inline struct client *call_caller(const struct call *call) {
    return call->client->flags & CLIENT_SCRIPT ? call->instance->execution->caller : call->client;
}

static inline void call_find_keys(const struct call *call, struct key_list *keys) {
    key_list_find(keys, call->command->row.keys, call->argv, call->argc);
}

/* The message starts with its code: "ERR ...". Show a user's text with "%.*s" and CALL_SHOWN. */
void call_error(struct call *call, const char *format, ...) PRINTF_LIKE(2);
#define CALL_SHOWN(slice) (int)MIN((slice).length, 128), (slice).data
void call_syntax_error(struct call *call);
void call_arity_error(struct call *call);
/* For a subcommand with more arguments than it can take. */
void call_subcommand_error(struct call *call);
void call_type_error(struct call *call);
void call_memory_error(struct call *call);
void call_busy_error(struct call *call);
/* In cluster mode, replies "ERR <what> not allowed in cluster mode" and returns true. */
bool call_refuse_in_cluster(struct call *call, const char *what);

/* Arguments. `message`, a whole error or NULL, replaces the usual ones. */
bool call_integer(struct call *call, struct slice text, int64_t *value, const char *message);
bool call_integer_between(struct call *call, struct slice text, int64_t least, int64_t most, int64_t *value,
                          const char *message);
bool call_double(struct call *call, struct slice text, double *value, const char *message);
bool call_database(struct call *call, struct slice text, uint32_t *db);
/* Refuses those that would take too long to match. */
bool call_check_patterns(struct call *call, const struct slice *patterns, size_t count);

/* A key of the client's database, of any type. Both return whether it exists. Reading counts as a hit or a miss. */
bool call_find_to_read(struct call *call, struct slice key, struct entry *entry);
bool call_find_to_write(struct call *call, struct slice key, struct entry *entry);
/* As call_find_to_write, for a command that will not read the value: it may be a compressed one. */
bool call_find_key(struct call *call, struct slice key, struct entry *entry);
/* The same for one type. These fail only on WRONGTYPE: an absent key is a success, with entry->object NULL. */
bool call_read(struct call *call, struct slice key, enum object_type type, struct entry *entry);
bool call_write(struct call *call, struct slice key, enum object_type type, struct entry *entry);

/* Makes room for a write that is larger than its arguments. Unless room_free_bytes covers it, objects move and keys may
   go: call it before changing or replying anything, and find keys again afterwards. If the room takes long to make, it
   returns false without a reply, and the command is run afresh once the room is there. */
bool call_make_room(struct call *call, size_t bytes);
/* Whether a client that holds `held_bytes` of subscriptions, watches or queued commands may add more. Nothing moves. */
bool call_may_hold(struct call *call, size_t held_bytes, size_t more_bytes);

/* Announces a change to a key of the client's database, after keyspace_commit, under Redis's event name. */
void call_changed(struct call *call, enum change_class class, const char *event, struct slice key);
/* keyspace_commit, then call_changed unless `event` is NULL, then "del" if the collection ended empty. */
void call_commit(struct call *call, struct entry *entry, enum change_class class, const char *event);
/* For a change that no key's event describes, such as a flush, or one announced in another database. */
void call_count_changes(struct call *call, uint64_t count);

/* Whether a log or a replica listens. When not, there is no need to build arguments for call_propagate. */
bool call_has_followers(const struct call *call);
/* Sends this to the log and the replicas in place of the command; several go as one transaction. A command whose effect
   depends on chance or time must use it, and gives deadlines as absolute Unix times. */
void call_propagate(struct call *call, const struct slice *argv, size_t argc);

/* Where to write a message that the client did not ask for just now. If its own command is running, the message follows
   that reply. */
struct output *call_push_output(struct client *client);
