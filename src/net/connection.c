#include "net/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "net/negotiation.h"
#include "net/state.h"

enum {
    /* Requests go on despite a backlog of replies that are this many times smaller, and so cheaper to hold. */
    SMALL_REPLY_RATIO = 4,
    DEFAULT_BULK_MAX_BYTES = 512 * MIB,
    DEFAULT_REQUEST_MAX_BYTES = GIB,
};

struct network *network_create(struct memory *memory, struct loop *loop, struct log *log,
                               const struct connection_handlers *handlers) {
    struct network *network = memory_allocate(memory, MEMORY_FIXED, sizeof *network);
    *network = (struct network){
        .memory = memory,
        .usage = memory_usage(memory),
        .ticks = 1,
        .loop = loop,
        .log = log,
        .handlers = *handlers,
        .settings = {.bulk_max_bytes = DEFAULT_BULK_MAX_BYTES, .request_max_bytes = DEFAULT_REQUEST_MAX_BYTES},
        .read_buffer = memory_allocate(memory, MEMORY_FIXED, READ_BUFFER_BYTES)};
    /* It is charged from the start, so it may as well be resident. */
    memset(network->read_buffer, 0, READ_BUFFER_BYTES);
    struct chain *chains[] = {&network->connections, &network->to_flush, &network->to_run,
                              &network->to_push,     &network->paced,    &network->holders,
                              &network->keepers,     &network->pinners,  &network->full};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_init(chains[i]);
    network->spill_file = spill_file_create(memory, loop, log, &network->settings.spill);
    chain_init(&network->negotiations.all);
    return network;
}

void connection_finish(struct connection *connection) {
    struct network *network = connection->network;
    connection->closing = connection->abandoned = true;
    network->handlers.closed(connection->owner);
    loop_unwatch(network->loop, &connection->watch);
    if (connection->lease)
        leasing_abandon(connection);
    else
        transport_close(&connection->transport);
    struct chain *links[] = {&connection->link,        &connection->flush_link,  &connection->run_link,
                             &connection->holder_link, &connection->pinner_link, &connection->paced_link,
                             &connection->full_link};
    for (size_t i = 0; i < COUNT_OF(links); i++)
        chain_remove(links[i]);
    spill_destroy(connection->spilled_output);
    spill_destroy(connection->spilled_input);
    output_clear(&connection->output);
    output_clear(&connection->waiting);
    if (connection->assembler)
        assembler_destroy(connection->assembler);
    memory_free(network->memory, connection);
}

void network_close_all(struct network *network) {
    sending_flush_last_pushes(network);
    while (!chain_is_empty(&network->connections))
        connection_finish(CONTAINER_OF(network->connections.next, struct connection, link));
    leasing_destroy(network);
}

void network_destroy(struct network *network) {
    network_close_all(network);
    negotiation_cancel_all(network);
    spill_file_destroy(network->spill_file);
    memory_free(network->memory, network->read_buffer);
    memory_free(network->memory, network);
}

struct network_settings *network_settings(struct network *network) {
    return &network->settings;
}

struct network_stats *network_stats(struct network *network) {
    return &network->stats;
}

void connection_drop(struct connection *connection, const char *reason) {
    char address[CONNECTION_ADDRESS_SIZE];
    connection_peer_address(connection, address);
    log_write(connection->network->log, LOG_LEVEL_WARNING, "Closing client %s: %s", address, reason);
    connection->network->stats.dropped_for_memory++;
    connection_close(connection);
}

void connection_report_backlog(struct connection *connection) {
    const struct network_settings *settings = &connection->network->settings;
    if (!connection->abandoned && settings->backed_up)
        settings->backed_up(settings->backed_up_context, connection->owner);
}

static bool awaits_server(const struct connection *connection) {
    return connection->has_sent || connection->outlasts_input;
}

static void watch_for_needs(struct connection *connection) {
    struct loop *loop = connection->network->loop;
    uint32_t events = connection->congested ? EPOLLOUT : 0;
    if (UNLIKELY(connection->awaits_room))
        events |= connection->peer_is_done ? 0 : EPOLLRDHUP;
    else if (!connection->closing && !connection->input_ended && !connection->unread)
        events |= !connection->full ? EPOLLIN : connection->paused && !awaits_server(connection) ? EPOLLRDHUP : 0;
    if (!loop_watch(loop, &connection->watch, events))
        connection_close(connection);
    else if (transport_holds_input(&connection->transport))
        loop_raise(loop, &connection->watch);
}

static void settle_spills(struct connection *connection) {
    if (connection->congested)
        spill_rest(connection->spilled_output);
    if (!connection_is_ready(connection))
        spill_rest(connection->spilled_input);
    if (!connection->abandoned &&
        (spill_is_broken(connection->spilled_output) || spill_is_broken(connection->spilled_input)))
        connection_drop(connection, "its buffers could not be read back from the disk");
}

void connection_settle(struct connection *connection) {
    struct network *network = connection->network;
    connection->gives_way = false;
    if (UNLIKELY(connection->congested))
        connection_report_backlog(connection);
    if (UNLIKELY(connection->congested || chain_is_linked(&connection->holder_link) ||
                 chain_is_linked(&connection->pinner_link)))
        relief_note(connection);
    if (UNLIKELY(connection->spilled_output || connection->spilled_input))
        settle_spills(connection);
    bool has_waiting = intake_has_waiting(connection);
    if (UNLIKELY(connection->input_ended) && !awaits_server(connection)) {
        if (connection->paused && !connection->awaits_room)
            connection_close(connection);
        else if (!has_waiting)
            connection->closing = true;
    }
    connection->full &= has_waiting;
    if (has_waiting && connection_is_ready(connection) && intake_can_run(connection))
        connection_enqueue(&network->to_run, &connection->run_link);
    bool can_send = sending_can_send(connection);
    if (can_send && connection->has_pushes_only)
        sending_queue_push(connection);
    else if (can_send || (connection->closing && !sending_has_unsent(connection)))
        connection_send_soon(connection);
    if (connection->lease)
        leasing_review(connection);
    else
        watch_for_needs(connection);
}

static void ready(struct watch *watch, uint32_t events) {
    struct connection *connection = CONTAINER_OF(watch, struct connection, watch);
    struct network *network = connection->network;
    if (connection->running || connection->abandoned)
        return;
    if (events & EPOLLOUT)
        connection->congested = false;
    if (events & EPOLLIN && !connection->closing && !connection->unread && !connection->awaits_room) {
        intake_read(connection);
        if (UNLIKELY(network->leasing))
            leasing_note_work(connection, connection->read_bytes);
    } else if (connection->awaits_room && (events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)) == EPOLLRDHUP) {
        intake_note_peer_done(connection);
    } else if (events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)) {
        connection_close(connection);
    } else if (connection->has_pushes_only) {
        connection_settle(connection);
        return;
    }
    sending_gather(connection);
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
    connection->output.grew_large = relief_spill_running;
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
        sending_gather(connection);
    }
    if (network->leasing)
        leasing_serve(network);
}

bool network_has_work(const struct network *network) {
    return !chain_is_empty(&network->to_flush) || !chain_is_empty(&network->to_run) || sending_can_push(network) ||
           network->has_orders || network->relief == RELIEF_GOES_ON;
}

bool network_buffers_are_short(const struct network *network) {
    return network->relief != RELIEF_NEEDLESS;
}

void network_tick(struct network *network) {
    network->ticks++;
    relief_tick(network);
    if (network->leasing)
        leasing_tick(network);
    network_retry_full(network);
}

void network_retry_full(struct network *network) {
    for (struct chain *link; (link = chain_pop(&network->full));) {
        struct connection *connection = CONTAINER_OF(link, struct connection, full_link);
        connection->full = false;
        connection_send_soon(connection);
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

struct output *connection_output(struct connection *connection) {
    return &connection->output;
}

size_t connection_unsent_bytes(const struct connection *connection) {
    return connection->earlier_bytes + output_size(&connection->output);
}

ALWAYS_INLINE bool connection_is_ready(const struct connection *connection) {
    if (connection->paused || connection->closing || connection->gives_way || connection->is_paced ||
        connection->output.overflowed)
        return false;
    size_t backlog_bytes = connection->earlier_bytes + connection->output.sealed_bytes;
    return LIKELY(backlog_bytes < BACKLOG_BYTES) || connection->is_stream ||
           (!connection->unauthenticated && backlog_bytes < connection->run_bytes / SMALL_REPLY_RATIO);
}

void connection_give_way(struct connection *connection) {
    connection->gives_way = true;
}

void connection_pause(struct connection *connection) {
    connection->paused = true;
}

void connection_resume(struct connection *connection) {
    connection->paused = connection->awaits_room = connection->outlasts_input = false;
    connection_send_soon(connection);
}

void connection_outlast_input(struct connection *connection) {
    if (connection)
        connection->outlasts_input = true;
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
    connection->is_stream = true;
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

struct connection_totals connection_totals(const struct connection *connection) {
    return connection->totals;
}

size_t connection_input_size(const struct connection *connection) {
    return spill_size(connection->spilled_input) + output_size(&connection->waiting) +
           (connection->assembler ? assembler_size(connection->assembler) : 0);
}
