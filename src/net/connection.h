/*
 * Clients' connections: reading, batching, writing, and backpressure. While a connection has a backlog of unsent
 * replies its further requests wait. Callbacks never run inside the calls below, other than the network_ ones.
 */
#pragma once

#include "net/loop.h"
#include "net/spill.h"
#include "net/transport.h"
#include "protocol/assembler.h"
#include "protocol/output.h"

struct log;
struct network;
struct connection;

enum {
    NETWORK_THREADS_MAX = 128,
    CONNECTION_BATCH_MAX = 32,
    CONNECTION_ADDRESS_SIZE = 128
};

struct connection_handlers {
    /* Runs requests in order while connection_is_ready, and returns how many it took. The rest will be offered again.
     */
    size_t (*run)(void *owner, const struct request *requests, size_t count);
    /* Whether a request that is still arriving may grow. To answer "wait", call connection_pause and return false: no
       more is read until connection_resume, and then it is asked again. */
    bool (*admit)(void *owner, const struct request_growth *growth);
    /* How much input that cannot be run yet may be read ahead. */
    size_t (*spare_bytes)(void *owner);
    /* The last call. The connection is freed when it returns. */
    void (*closed)(void *owner);
    /* A hint that each of these owners is about to run its request. */
    void (*foresee)(void *const *owners, const struct request *requests, size_t count);
};

/* Lets buffers that have used up their allowance take memory from the keys. */
struct buffer_lender {
    /* Raises `spare_bytes` by a step. False when it cannot. */
    bool (*borrow)(struct buffer_lender *lender);
    /* The most that it lends. */
    size_t (*share_bytes)(const struct buffer_lender *lender);
    /* Whether the keys want all the memory that there is. */
    bool (*is_full)(const struct buffer_lender *lender);
};

struct network_settings {
    int64_t bulk_max_bytes;    /* proto-max-bulk-len */
    int64_t request_max_bytes; /* client-query-buffer-limit */
    /* While set, nothing is sent before network_flush, so that a log can be written first. */
    bool hold_replies;
    /* Optional. Hears, with its owner, of a connection that was given more than it could send. It may close it. */
    void (*backed_up)(void *context, void *owner);
    void *backed_up_context;
    struct spill_account spill;
    struct buffer_lender *lender;   /* optional */
    struct transport_provider *tls; /* or NULL; see negotiation.h */
};

struct connection_totals {
    uint64_t input_bytes, output_bytes;
};

struct network_stats {
    uint64_t input_bytes, output_bytes, reads, writes, protocol_errors;
    uint64_t dropped_for_input, dropped_for_memory;
    uint64_t threaded_reads, threaded_writes, leased_connections, threads_are_engaged;
};

struct network *network_create(struct memory *memory, struct loop *loop, struct log *log,
                               const struct connection_handlers *handlers);
void network_close_all(struct network *network);
void network_destroy(struct network *network);
struct network_settings *network_settings(struct network *network);
struct network_stats *network_stats(struct network *network);
/* `count` includes the main thread. The others start when there is load for them, or with `is_always_engaged` at once.
   Handlers are called on the main thread all the same. */
void network_set_threads(struct network *network, size_t count, bool is_always_engaged);
/* Runs the requests that wait: those of resumed connections, and short ones that were gathered in this turn. */
void network_run_resumed(struct network *network);
/* Sends what is queued, and frees the connections that have ended. */
void network_flush(struct network *network);
/* Whether either of the two above has work. */
bool network_has_work(const struct network *network);
/* Call ten times a second. */
void network_tick(struct network *network);
/* Whether buffers have passed their allowance, so that whoever writes ahead of a socket should wait. */
bool network_buffers_are_short(const struct network *network);

/* Takes over a non-blocking socket. On failure closes it and returns NULL. */
struct connection *connection_open(struct network *network, int fd, void *owner);
/* Takes over an established layer on its socket. Call it at once after connection_open. */
void connection_set_layer(struct connection *connection, struct transport_layer *layer);
struct output *connection_output(struct connection *connection);
/* Call after writing to the output from outside this connection's `run`. */
void connection_send_soon(struct connection *connection);
/* The same for a message that goes to many. It is sent in slices, after the replies to requests, and the client whose
   request made it waits while its receivers fall behind. */
void connection_push_soon(struct connection *connection);
/* What its output holds, and what has left that for the disk or a thread. */
size_t connection_unsent_bytes(const struct connection *connection);
/* Tells `backed_up` of bytes that wait outside the output. */
void connection_report_backlog(struct connection *connection);
bool connection_is_ready(const struct connection *connection);
/* From `run`: the rest of its requests go to the back of the queue. */
void connection_give_way(struct connection *connection);
/* A paused connection runs no requests, but still sends, and still notices that its peer has gone. */
void connection_pause(struct connection *connection);
void connection_resume(struct connection *connection);
/* For a pause that is only the server's own delay: until it ends, a peer that sends no more does not count as gone, so
   what it has sent is still run. `connection` may be NULL. */
void connection_outlast_input(struct connection *connection);
/* While a reply is written in parts, further requests wait, a peer that has ended its input still gets the rest, and
   `has_sent` is called whenever some output has gone. */
void connection_begin_long_reply(struct connection *connection, void (*has_sent)(void *context), void *context);
void connection_end_long_reply(struct connection *connection);
/* Both end it by the next network_flush that can; `closed` comes then. */
void connection_close(struct connection *connection);
void connection_close_after_replies(struct connection *connection);
bool connection_is_closing(const struct connection *connection);
/* An unauthenticated client may send only small requests. */
void connection_set_unauthenticated(struct connection *connection, bool unauthenticated);
/* One that is spared is not dropped when memory is short. */
void connection_set_spared(struct connection *connection, bool spared);
/* For a replica: its requests run whatever the backlog, it is never dropped for memory, and `drained` is called with
   `context` whenever all that was queued has been sent. */
void connection_make_stream(struct connection *connection, void (*drained)(void *context), void *context);
/* For a stream whose output is empty: sends bytes from where they lie, and returns how many went, up to `limit_bytes`.
   An error is left for the connection's next write to find. */
size_t connection_write(struct connection *connection, struct iovec *vectors, size_t count, size_t limit_bytes);
/* For a primary's, whose owner reads the socket itself. */
void connection_stop_reading(struct connection *connection);

const struct transport *connection_transport(const struct connection *connection);
int connection_fd(const struct connection *connection);
struct connection_totals connection_totals(const struct connection *connection);
size_t connection_input_size(const struct connection *connection);
/* How long ago a byte last came over TCP, be it no request. */
int64_t connection_silence_ms(const struct connection *connection);
/* As CLIENT LIST shows them: "127.0.0.1:6379", "[::1]:6379" or "/path:0". */
void connection_peer_address(const struct connection *connection, char address[CONNECTION_ADDRESS_SIZE]);
void connection_local_address(const struct connection *connection, char address[CONNECTION_ADDRESS_SIZE]);
/* Whether the peer is on loopback or a Unix socket. */
bool connection_is_local(const struct connection *connection);
bool socket_is_local(int fd);
void socket_peer_address(int fd, char address[CONNECTION_ADDRESS_SIZE]);
