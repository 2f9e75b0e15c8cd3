#include "net/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "net/negotiation.h"
#include "net/state.h"

enum {
    /* Requests wait while more than this is unsent. */
    BACKLOG_BYTES = 64 * KIB,
    /* Unless their replies are this many times smaller than they are, and so cheaper to hold. */
    SMALL_REPLY_RATIO = 4,
    SEND_VECTORS_MAX = 32,
    SEND_MAX_BYTES = MIB + 64 * KIB,
    GATHERED_MAX_BYTES = 32 * KIB,
    STUCK_TICKS_MAX = 10,
    DEFAULT_BULK_MAX_BYTES = 512 * MIB,
    DEFAULT_REQUEST_MAX_BYTES = GIB,
};

struct network *network_create(struct memory *memory, struct loop *loop, struct log *log,
                               const struct connection_handlers *handlers) {
    struct network *network = memory_allocate(memory, MEMORY_FIXED, sizeof *network);
    *network = (struct network){
        .memory = memory,
        .loop = loop,
        .log = log,
        .handlers = *handlers,
        .settings = {.bulk_max_bytes = DEFAULT_BULK_MAX_BYTES, .request_max_bytes = DEFAULT_REQUEST_MAX_BYTES},
        .read_buffer = memory_allocate(memory, MEMORY_FIXED, READ_BUFFER_BYTES)};
    /* It is charged from the start, so it may as well be resident. */
    memset(network->read_buffer, 0, READ_BUFFER_BYTES);
    chain_init(&network->connections);
    chain_init(&network->to_flush);
    chain_init(&network->to_run);
    chain_init(&network->negotiations.all);
    chain_init(&network->negotiations.due);
    return network;
}

static void finish(struct connection *connection) {
    struct network *network = connection->network;
    connection->closing = connection->abandoned = true;
    network->handlers.closed(connection->owner);
    loop_unwatch(network->loop, &connection->watch);
    transport_close(&connection->transport);
    chain_remove(&connection->link);
    chain_remove(&connection->flush_link);
    chain_remove(&connection->run_link);
    output_clear(&connection->output);
    output_clear(&connection->waiting);
    if (connection->assembler)
        assembler_destroy(connection->assembler);
    memory_free(network->memory, connection);
}

void network_close_all(struct network *network) {
    while (!chain_is_empty(&network->connections))
        finish(CONTAINER_OF(network->connections.next, struct connection, link));
}

void network_destroy(struct network *network) {
    network_close_all(network);
    negotiation_cancel_all(network);
    memory_free(network->memory, network->read_buffer);
    memory_free(network->memory, network);
}

struct network_settings *network_settings(struct network *network) {
    return &network->settings;
}

struct network_stats *network_stats(struct network *network) {
    return &network->stats;
}

static void enqueue(struct chain *queue, struct chain *link) {
    if (!chain_is_linked(link))
        chain_append(queue, link);
}

static void drop(struct connection *connection, const char *reason) {
    char address[CONNECTION_ADDRESS_SIZE];
    connection_peer_address(connection, address);
    log_write(connection->network->log, LOG_LEVEL_WARNING, "Closing client %s: %s", address, reason);
    connection->network->stats.dropped_for_memory++;
    connection_close(connection);
}

/* One system call's worth, so that a huge reply takes turns with other clients. */
static void send_some(struct connection *connection) {
    struct iovec vectors[SEND_VECTORS_MAX];
    size_t count = output_peek(&connection->output, vectors, COUNT_OF(vectors));
    ssize_t sent = transport_write(&connection->transport, vectors, count, SEND_MAX_BYTES, &connection->congested);
    if (sent < 0) {
        if (errno != EAGAIN && errno != EINTR)
            connection_close(connection);
        return;
    }
    output_consume(&connection->output, (size_t)sent);
    connection->stuck_ticks = 0;
    connection->network->stats.writes++;
    connection->network->stats.output_bytes += (size_t)sent;
}

static bool has_unsent(const struct connection *connection) {
    return connection->output.first || transport_holds_output(&connection->transport);
}

static void flush(struct connection *connection) {
    if (UNLIKELY(connection->output.overflowed) && !connection->abandoned)
        drop(connection, "a reply was too large to hold");
    if (!has_unsent(connection) || connection->congested || connection->abandoned)
        return;
    send_some(connection);
    if (UNLIKELY(connection->has_sent))
        connection->has_sent(connection->has_sent_context);
    if (has_unsent(connection))
        return;
    connection->run_bytes = 0;
    if (connection->drained && !connection->closing)
        connection->drained(connection->drained_context);
}

void connection_report_backlog(struct connection *connection) {
    const struct network_settings *settings = &connection->network->settings;
    if (!connection->abandoned && settings->backed_up)
        settings->backed_up(settings->backed_up_context, connection->owner);
}

/* After anything has happened to it: puts it in the queues, and has it watched for the events, that its state needs. */
static void settle(struct connection *connection) {
    struct network *network = connection->network;
    if (UNLIKELY(connection->congested))
        connection_report_backlog(connection);
    bool has_waiting = intake_has_waiting(connection);
    if (UNLIKELY(connection->input_ended) && !connection->has_sent) {
        if (connection->paused && !connection->awaits_room)
            connection_close(connection);
        else if (!has_waiting)
            connection->closing = true;
    }
    connection->full &= has_waiting;
    if (has_waiting && connection_is_ready(connection))
        enqueue(&network->to_run, &connection->run_link);
    if (has_unsent(connection) ? !connection->congested : connection->closing)
        enqueue(&network->to_flush, &connection->flush_link);
    uint32_t events = connection->congested ? EPOLLOUT : 0;
    if (UNLIKELY(connection->awaits_room))
        events |= connection->peer_is_done ? 0 : EPOLLRDHUP;
    else if (!connection->closing && !connection->input_ended && !connection->unread)
        events |= !connection->full ? EPOLLIN : connection->paused && !connection->has_sent ? EPOLLRDHUP : 0;
    if (!loop_watch(network->loop, &connection->watch, events))
        connection_close(connection);
    else if (transport_holds_input(&connection->transport))
        loop_raise(network->loop, &connection->watch);
}

/* A send that wakes its reader costs far more than one that finds it awake, so the replies of several clients go out
   together. It may free the connection. */
static void send_with_others(struct connection *connection) {
    struct network *network = connection->network;
    network->gathered_bytes += connection->output.chunk_bytes;
    settle(connection);
    if (network->gathered_bytes >= GATHERED_MAX_BYTES && !network->settings.hold_replies)
        network_flush(network);
}

static void ready(struct watch *watch, uint32_t events) {
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    if (connection->running || connection->abandoned)
        return;
    if (events & EPOLLOUT)
        connection->congested = false;
    if (events & EPOLLIN && !connection->closing && !connection->unread && !connection->awaits_room)
        intake_read(connection);
    else if (connection->awaits_room && (events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)) == EPOLLRDHUP)
        intake_note_peer_done(connection);
    else if (events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP))
        connection_close(connection);
    send_with_others(connection);
}

struct connection *connection_open(struct network *network, int fd, void *owner) {
    struct connection *connection = memory_allocate(network->memory, MEMORY_FIXED, sizeof *connection);
    *connection = (struct connection){.watch = {.fd = fd, .ready = ready, .while_busy = true},
                                      .transport.fd = fd,
                                      .network = network,
                                      .owner = owner};
    if (!loop_watch(network->loop, &connection->watch, EPOLLIN)) {
        close(fd);
        memory_free(network->memory, connection);
        return NULL;
    }
    output_init(&connection->output, network->memory);
    output_init(&connection->waiting, network->memory);
    chain_append(&network->connections, &connection->link);
    return connection;
}

/* One that joins the queue meanwhile waits for the next call. The others stay in it until their turn, so that they are
   served from inside a long command too. */
void network_run_resumed(struct network *network) {
    size_t count = 0;
    CHAIN_EACH (link, &network->to_run)
        count++;
    for (size_t i = 0; i < count && !chain_is_empty(&network->to_run); i++) {
        if (i % CONNECTION_BATCH_MAX == 0 && count - i > 1)
            intake_foresee(network);
        struct connection *connection = CONTAINER_OF(chain_pop(&network->to_run), struct connection, run_link);
        if (connection->running)
            continue;
        intake_run_waiting(connection);
        send_with_others(connection);
    }
}

static void flush_queued(struct connection *connection) {
    if (connection->running) {
        connection_send_soon(connection);
        return;
    }
    flush(connection);
    if (connection->abandoned || (connection->closing && !has_unsent(connection)))
        finish(connection);
    else
        settle(connection);
}

/* One that joins the queue meanwhile waits for the next call. */
void network_flush(struct network *network) {
    struct chain taken;
    network->gathered_bytes = 0;
    if (chain_is_empty(&network->to_flush))
        return;
    chain_insert_after(&network->to_flush, &taken);
    chain_remove(&network->to_flush);
    chain_init(&network->to_flush);
    for (struct chain *link; (link = chain_pop(&taken));)
        flush_queued(CONTAINER_OF(link, struct connection, flush_link));
}

bool network_has_work(const struct network *network) {
    return !chain_is_empty(&network->to_flush) || !chain_is_empty(&network->to_run);
}

void network_tick(struct network *network, bool memory_is_short) {
    if (!memory_is_short && !network->has_full_connections)
        return;
    network->has_full_connections = false;
    CHAIN_EACH (link, &network->connections) {
        struct connection *connection = CONTAINER_OF(link, struct connection, link);
        bool is_stuck = memory_is_short && !connection->spared && connection->congested && !connection->drained &&
                        !connection->abandoned &&
                        output_size(&connection->output) + output_size(&connection->waiting) > BACKLOG_BYTES;
        if (is_stuck && ++connection->stuck_ticks > STUCK_TICKS_MAX)
            drop(connection, "it does not read its replies, and memory is short");
        if (connection->full) {
            connection->full = false;
            settle(connection);
        }
    }
}

void connection_set_layer(struct connection *connection, struct transport_layer *layer) {
    connection->transport.layer = layer;
    if (layer)
        connection_send_soon(connection);
}

const struct transport *connection_transport(const struct connection *connection) {
    return &connection->transport;
}

size_t connection_write(struct connection *connection, struct iovec *vectors, size_t count, size_t limit_bytes) {
    bool is_full;
    ssize_t sent = transport_write(&connection->transport, vectors, count, limit_bytes, &is_full);
    if (transport_holds_output(&connection->transport))
        connection_send_soon(connection);
    connection->network->stats.output_bytes += (size_t)MAX(sent, 0);
    return (size_t)MAX(sent, 0);
}

struct output *connection_output(struct connection *connection) {
    return &connection->output;
}

void connection_send_soon(struct connection *connection) {
    enqueue(&connection->network->to_flush, &connection->flush_link);
}

bool connection_is_ready(const struct connection *connection) {
    if (connection->paused || connection->closing || connection->output.overflowed)
        return false;
    return LIKELY(connection->output.sealed_bytes < BACKLOG_BYTES) || connection->drained ||
           (!connection->unauthenticated &&
            connection->output.sealed_bytes < connection->run_bytes / SMALL_REPLY_RATIO);
}

void connection_pause(struct connection *connection) {
    connection->paused = true;
}

void connection_resume(struct connection *connection) {
    connection->paused = connection->awaits_room = false;
    connection_send_soon(connection);
}

void connection_begin_long_reply(struct connection *connection, void (*has_sent)(void *context), void *context) {
    connection->has_sent = has_sent;
    connection->has_sent_context = context;
    connection_pause(connection);
}

void connection_end_long_reply(struct connection *connection) {
    connection->has_sent = NULL;
    connection_resume(connection);
}

void connection_close(struct connection *connection) {
    connection->abandoned = true;
    connection_close_after_replies(connection);
}

void connection_close_after_replies(struct connection *connection) {
    connection->closing = true;
    connection_send_soon(connection);
}

bool connection_is_closing(const struct connection *connection) {
    return connection->closing;
}

void connection_set_unauthenticated(struct connection *connection, bool unauthenticated) {
    connection->unauthenticated = unauthenticated;
}

void connection_set_spared(struct connection *connection, bool spared) {
    connection->spared = spared;
}

void connection_make_stream(struct connection *connection, void (*drained)(void *context), void *context) {
    connection->drained = drained;
    connection->drained_context = context;
    connection->output.limit_bytes = 0;
}

void connection_stop_reading(struct connection *connection) {
    connection->unread = true;
    connection_send_soon(connection);
}

int64_t connection_silence_ms(const struct connection *connection) {
    struct tcp_info info;
    bool is_known = getsockopt(connection->watch.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0;
    return is_known ? info.tcpi_last_data_recv : UINT32_MAX;
}

int connection_fd(const struct connection *connection) {
    return connection->watch.fd;
}

size_t connection_input_size(const struct connection *connection) {
    return output_size(&connection->waiting) + (connection->assembler ? assembler_size(connection->assembler) : 0);
}
