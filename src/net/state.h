/* What the parts of the network share: connection.c (lifetime), intake.c (reading), sending.c, relief.c (clients that
   do not read), leasing.c (I/O threads) and address.c. */
#pragma once

#include "base/chain.h"
#include "net/connection.h"

enum relief_state {
    RELIEF_NEEDLESS,
    RELIEF_GOES_ON,
    RELIEF_AWAITS_DISK,
    RELIEF_EXHAUSTED,
};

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
    struct chain full;     /* connections that are or were so, since they were last retried */
    uint32_t ticks;
    const struct memory_usage *usage;
    struct connection *running; /* the innermost */

    struct chain to_push, paced;
    size_t push_count, flushed_buffer_bytes; /* since, and as of, the last flush */
    bool is_pushing, has_laggards;

    struct spill_file *spill_file;
    struct chain holders, keepers, pinners;
    enum relief_state relief;
    size_t pinned_bytes;
    bool has_stuck_spared;

    struct leasing *leasing; /* NULL until there are to be threads */
    bool has_orders;         /* that they have yet to be given */

    struct {
        struct chain all;
        size_t count;
        struct handshaker *handshaker; /* from the first one on */
    } negotiations;
};

/* Bytes to send are, in order: those with its thread or on disk, then `output`. Input that waits is in `assembler`,
   then on disk, then in `waiting`. */
struct connection {
    struct watch watch;
    struct transport transport; /* the thread's while it is leased */
    struct network *network;
    void *owner;
    struct lease *lease; /* or NULL */
    struct output output;
    size_t earlier_bytes;                         /* unsent, before `output` */
    struct output waiting;                        /* input that was read, and could not be run yet */
    struct assembler *assembler;                  /* or NULL */
    struct spill *spilled_output, *spilled_input; /* NULL while they would be empty */
    size_t run_bytes;                             /* of requests, since the output was last empty */
    void (*drained)(void *context);
    void *drained_context;
    void (*has_sent)(void *context); /* set during a long reply */
    void *has_sent_context;
    struct connection_totals totals;
    uint32_t stuck_ticks, busy_tick;
    uint32_t read_bytes; /* in its last read, which is short if it sends a request at a time */
    uint8_t thread_place;
    bool running, paused, unauthenticated, spared, unread, is_stream;
    bool full;           /* it is not read from, as there is no room for more that waits */
    bool input_ended;    /* the peer has sent all that it will */
    bool congested;      /* the socket takes no more for now */
    bool awaits_room;    /* `admit` has paused it */
    bool outlasts_input; /* for the present pause */
    bool peer_is_done;   /* the end of its input lies behind what is unread */
    bool layer_holds_output;
    bool has_pushes_only; /* since its own requests last ran */
    bool is_pushed;       /* `flush_link` is in `to_push` */
    bool gives_way;       /* its further requests wait until it is next settled */
    bool is_paced;        /* its requests wait for the pushes that they have made */
    bool is_hurried;      /* its thread will tell at once when the write is done */
    bool closing, abandoned;
    struct chain flush_link, run_link, holder_link, pinner_link, paced_link, full_link, link;
};

enum {
    READ_BUFFER_BYTES = 64 * KIB,
    /* Requests wait while more than this is unsent. */
    BACKLOG_BYTES = 64 * KIB,
};

static inline void connection_enqueue(struct chain *queue, struct chain *link) {
    if (!chain_is_linked(link))
        chain_append(queue, link);
}

/* After anything has happened to it: puts it in the queues, and has it watched for the events, that its state needs. */
void connection_settle(struct connection *connection);
/* Lets those that were full try to read again. */
void network_retry_full(struct network *network);
/* Closes it for want of memory, and says why in the log. */
void connection_drop(struct connection *connection, const char *reason);
/* Tells its owner, and frees it. */
void connection_finish(struct connection *connection);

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
/* Whether some of that is at hand. If it is on disk, this asks for it. */
bool intake_can_run(struct connection *connection);
/* Runs what a thread has read. If `input` starts between two requests, it starts with these, which end at `ends`. */
void intake_take(struct connection *connection, struct slice input, const struct request *requests,
                 const uint16_t *ends, size_t count);

bool sending_has_unsent(const struct connection *connection);
/* Whether some can go now. If it is on disk, this asks for it. */
bool sending_can_send(struct connection *connection);
/* After a write, and once its bytes are consumed. */
void sending_note_write(struct connection *connection, ssize_t sent, int error);
void sending_queue_push(struct connection *connection);
/* Settles it after its requests have run. A send that wakes its reader costs far more than one that finds it awake, so
   the replies of several clients go out together. It may free any connection that is not running. */
void sending_gather(struct connection *connection);
void sending_flush_replies(struct network *network);
/* Whether pushes wait that could go now. */
bool sending_can_push(const struct network *network);
/* For a server that stops: sends them for up to a second. */
void sending_flush_last_pushes(struct network *network);

/* Call when it is or was congested. */
void relief_note(struct connection *connection);
/* Whether those who add to other clients' buffers should wait. */
bool relief_holds_writers(const struct network *network);
/* The `grew_large` of a connection's output. */
void relief_spill_running(struct output *output);
void relief_step(struct network *network);
void relief_tick(struct network *network);

/* All but the next two are only for a network that has `leasing`. */
void leasing_destroy(struct network *network);
/* Asks for it back, if it is leased. Until `lease` is NULL its input still arrives, and nothing more is sent. */
void leasing_recall(struct connection *connection);
/* Counts a read or a push towards the load, and leases or recalls the connection as that suggests. */
void leasing_note_work(struct connection *connection, size_t size);
/* For a leased one: recalls it if its state needs the main thread. */
void leasing_review(struct connection *connection);
/* For a leased one that ends. Its transport is closed when the thread has let go of it. */
void leasing_abandon(struct connection *connection);
bool leasing_can_write(const struct connection *connection);
void leasing_write(struct connection *connection);
/* False while the threads have enough of them to send. They wake the loop when those are done. */
bool leasing_takes_pushes(const struct network *network);
/* Hands the threads their orders. */
void leasing_publish(struct network *network);
/* Runs the requests that they have read. */
void leasing_serve(struct network *network);
void leasing_tick(struct network *network);
