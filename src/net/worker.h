/*
 * An I/O thread. It watches the sockets that are leased to it, reads and parses what they bring, and writes what it is
 * told to. It never allocates: the main thread makes all that it uses, so all of that is accounted.
 *
 * Orders go to the thread in lists. Batches come back, each with the input of many clients and the orders that are
 * done. Unless it says otherwise, a function here is for the main thread.
 */
#pragma once

#include "base/chain.h"
#include "net/transport.h"
#include "protocol/output.h"
#include "protocol/request.h"

struct connection;
struct leasing;
struct worker;

/* From worker_order until `done`, it and what `run` touches belong to the thread. */
struct order {
    struct order *next;
    void (*run)(struct worker *worker, struct order *order); /* on the thread */
    void (*done)(struct order *order);                       /* optional */
    bool is_urgent; /* otherwise `done` may wait a millisecond for a batch that goes anyway */
    bool is_last;   /* `done` comes after the input that was read before it ran, and not before */
};

struct order_list {
    struct order *first, *last;
};

/* A socket in a worker's care. */
struct lease {
    /* The main thread's. */
    struct connection *connection; /* NULL once that has ended */
    struct leasing *leasing;
    struct worker *worker;
    size_t push_load; /* of the write that is out, if that is of pushes */
    bool is_writing, is_recalled;
    /* These go with `write`. */
    struct output output;
    ssize_t sent;
    int write_error;
    bool is_full, holds_output;
    struct order write;
    /* The worker's, from `start` to `recall`. */
    struct transport transport;
    uint32_t events; /* 0 when it is not watched */
    int watch_error;
    struct chain raised_link;
    struct order start, recall;
};

enum arrival_kind {
    ARRIVAL_INPUT,
    ARRIVAL_ROOM, /* a socket that was full takes more */
    ARRIVAL_END,
    ARRIVAL_ERROR,
};

struct arrival {
    struct lease *lease;
    uint32_t offset, length; /* in the batch's bytes */
    /* What the bytes start with, if they start between two requests. Only the main thread knows whether they do. */
    uint16_t first_request, request_count;
    enum arrival_kind kind;
};

enum {
    BATCH_BYTES = 32 * KIB,
    BATCH_ARRIVALS = 128,
    BATCH_REQUESTS = 384,
    BATCH_ARGUMENTS = 1152,
};

struct input_batch {
    struct chain link;
    struct worker *worker;
    size_t served_count, user_count; /* the main thread's */
    struct order_list done_first, done_last;
    size_t byte_count, arrival_count, request_count, argument_count;
    struct arrival arrivals[BATCH_ARRIVALS];
    struct request requests[BATCH_REQUESTS];
    uint16_t request_ends[BATCH_REQUESTS]; /* from the start of their arrival */
    struct slice arguments[BATCH_ARGUMENTS];
    char bytes[BATCH_BYTES];
};

/* It writes to the eventfd `wake_fd` when it has batches. NULL, with errno, on failure. */
struct worker *worker_create(struct memory *memory, int wake_fd, size_t number);
/* Lets it run its orders, calls their `done`, and drops the input that it has read. */
void worker_destroy(struct worker *worker);

/* Fills in the thread's side of a lease's three orders. */
void worker_prepare_lease(struct lease *lease);
/* Orders run in this order, and only after worker_publish. */
void worker_order(struct worker *worker, struct order *order);
/* Makes the orders that it already has urgent, from the next worker_publish. */
void worker_hurry(struct worker *worker);
void worker_publish(struct worker *worker);
/* Lets input wait up to `wait_us` for that of others, until `count` clients' has come. Waking the main thread costs far
   more than a request does. */
void worker_set_gathering(struct worker *worker, size_t count, int64_t wait_us);

/* Moves its finished batches to the end of `batches`. */
void worker_collect(struct worker *worker, struct chain *batches);
/* Calls `done` of each order in the list, which a call may change. */
void worker_finish_orders(struct order_list *orders);
/* Gives a batch back. The thread learns of it with the next worker_publish. */
void worker_recycle(struct input_batch *batch);
