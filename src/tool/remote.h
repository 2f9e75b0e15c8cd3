/*
 * A pipelined connection to Ebb, Redis or Valkey, whose waits end on Ctrl-C.
 *
 * Failure sticks: after the first, nothing more is sent, every read gives NULL, and `error` says what went wrong.
 */
#pragma once

#include <hiredis.h>

#include "net/transport.h"
#include "tool/endpoint.h"
#include "tool/subcommand.h"

struct remote {
    redisContext *context;
    struct transport_layer *tls; /* on the context's socket, or NULL */
    int signal_fd;
    int stop_signal; /* SIGINT or SIGTERM once one has come, or 0 */
    int64_t timeout_ms;
    int64_t db; /* that is selected */
    bool failed;
    struct text error;
    redisReply *reply, *awaited; /* the last that was read, and the next if it has come */
};

/* Connects, authenticates and selects the database. Call remote_close whatever it returns. */
bool remote_open(struct remote *remote, const struct server_address *endpoint);
/* Whether a connection without a password gets nowhere. It leaves the signals alone. */
bool remote_wants_password(const struct server_address *endpoint);
void remote_close(struct remote *remote);
bool remote_fail(struct remote *remote, const char *format, ...) PRINTF_LIKE(2);
/* For a reply that `command` should not have got. */
void remote_fail_with(struct remote *remote, const char *command, const redisReply *reply);
/* Whether to go on: nothing has failed, and no signal has come. */
bool remote_is_ok(const struct remote *remote);
/* The exit status for how the work ended, after saying why if that was badly. */
int remote_status(const struct remote *remote, const struct subcommand *subcommand);

/* Queues a command in hiredis's format, where %b takes a pointer and a size_t. */
void remote_send(struct remote *remote, const char *format, ...);
void remote_send_words(struct remote *remote, const struct text *words, size_t count);
/* Sends, and waits for up to `wait_ms`, a signal or a whole reply. True for the last, which the next read then gives.
 */
bool remote_await(struct remote *remote, int64_t wait_ms);
/* The next reply, even an error, valid until the next read. After a signal it waits only briefly. */
redisReply *remote_read(struct remote *remote);
/* The same, but a reply of any other type than this is a failure of `command`. */
redisReply *remote_expect(struct remote *remote, int type, const char *command);
/* Keeps the last reply, for the caller to free. */
redisReply *remote_keep(struct remote *remote);
/* Ends early on a signal. */
void remote_sleep(struct remote *remote, int64_t duration_us);

static inline struct slice remote_slice(const redisReply *reply) {
    return reply->str ? (struct slice){reply->str, reply->len} : SLICE("");
}
