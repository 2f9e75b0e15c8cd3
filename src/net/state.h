/* What the parts of the network share: connection.c (lifetime and sending), intake.c (reading) and address.c. */
#pragma once

#include "base/chain.h"
#include "net/connection.h"

struct network {
    struct memory *memory;
    struct loop *loop;
    struct log *log;
    struct connection_handlers handlers;
    struct network_settings settings;
    struct network_stats stats;
    struct chain connections, to_flush, to_run;
    char *read_buffer;     /* shared by all; NULL while it is in use */
    size_t gathered_bytes; /* about what the outputs in `to_flush` hold */
    bool has_full_connections;
    struct {
        struct chain all, due;
        size_t count;
        struct timer turn;
    } negotiations;
};

struct connection {
    struct watch watch;
    struct transport transport;
    struct network *network;
    void *owner;
    struct output output;
    struct output waiting;       /* input that was read, and could not be run yet */
    struct assembler *assembler; /* of the request that comes before that, or NULL */
    size_t run_bytes;            /* of requests, since the output was last empty */
    struct chain link, flush_link, run_link;
    void (*drained)(void *context); /* set for a stream */
    void *drained_context;
    void (*has_sent)(void *context); /* set during a long reply */
    void *has_sent_context;
    unsigned stuck_ticks;
    bool running, paused, unauthenticated, spared, unread;
    bool full;         /* it is not read from, as there is no room for more that waits */
    bool input_ended;  /* the peer has sent all that it will */
    bool congested;    /* the socket takes no more for now */
    bool is_terse;     /* its last read was short: it sends a request at a time */
    bool awaits_room;  /* `admit` has paused it */
    bool peer_is_done; /* the end of its input lies behind what is unread */
    bool closing, abandoned;
};

enum {
    READ_BUFFER_BYTES = 64 * KIB
};

/* Reads once, and runs what can be run. In a crowded turn a terse client's input waits instead, so that its cache
   misses can overlap with those of the others. */
void intake_read(struct connection *connection);
/* Runs some of the input that waits. */
void intake_run_waiting(struct connection *connection);
/* Tells the owners of the first connections in `to_run` what they will run. */
void intake_foresee(struct network *network);
/* For one that awaits room, and whose peer sends no more: closes it unless its request can still be completed. */
void intake_note_peer_done(struct connection *connection);
bool intake_has_waiting(const struct connection *connection);
