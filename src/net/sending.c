/*
 * From outputs to sockets. Replies go in the turn in which they are made. Pushes, of which one command can make any
 * number, go in slices behind them, and a client that makes them faster than they can be sent is paced.
 */
#include <errno.h>

#include "base/clock.h"
#include "net/state.h"

enum {
    SEND_VECTORS_MAX = 64,
    SEND_MAX_BYTES = MIB + 64 * KIB,
    GATHERED_MAX_BYTES = 32 * KIB,
    /* A pipeline's replies are likely to be as long as its last, and cheaper to send from one chunk. */
    USUAL_MAX_BYTES = 2 * KIB,
    PUSH_SLICE_US = 250,
    LAST_PUSHES_US = 1000000,
    /* Between two flushes, before their maker is paced. */
    PUSHES_MAX = 16384,
    PUSH_BUFFERS_MAX_BYTES = 256 * KIB,
    /* A receiver that could take more is kept no further behind than this. */
    LAG_MAX_BYTES = 128 * KIB,
};

bool sending_has_unsent(const struct connection *connection) {
    return connection->output.first || connection->earlier_bytes || connection->layer_holds_output;
}

bool sending_can_send(struct connection *connection) {
    if (connection->congested || !sending_has_unsent(connection))
        return false;
    if (connection->lease)
        return leasing_can_write(connection);
    return LIKELY(!connection->spilled_output) || spill_peek(connection->spilled_output).length;
}

void sending_note_write(struct connection *connection, ssize_t sent, int error) {
    if (UNLIKELY(sent < 0)) {
        if (error != EAGAIN && error != EINTR)
            connection_close(connection);
        return;
    }
    connection->stuck_ticks = 0;
    connection->network->stats.writes++;
    connection->network->stats.output_bytes += (size_t)sent;
    connection->totals.output_bytes += (size_t)sent;
    if (UNLIKELY(connection->has_sent))
        connection->has_sent(connection->has_sent_context);
    if (sending_has_unsent(connection))
        return;
    connection->run_bytes = 0;
    connection->output.usual_bytes = (uint16_t)MIN(sent, USUAL_MAX_BYTES);
    if (connection->drained && !connection->closing)
        connection->drained(connection->drained_context);
}

static void consume_spilled(struct connection *connection, size_t size) {
    spill_consume(connection->spilled_output, size);
    connection->earlier_bytes -= size;
    if (connection->earlier_bytes)
        return;
    spill_destroy(connection->spilled_output);
    connection->spilled_output = NULL;
}

/* One system call's worth, so that a huge reply takes turns with other clients. */
static void send_some(struct connection *connection) {
    struct iovec vectors[SEND_VECTORS_MAX];
    size_t count = 1;
    if (UNLIKELY(connection->spilled_output)) {
        struct slice bytes = spill_peek(connection->spilled_output);
        vectors[0] = (struct iovec){(void *)bytes.data, bytes.length};
    } else {
        count = output_peek(&connection->output, vectors, COUNT_OF(vectors));
    }
    ssize_t sent = transport_write(&connection->transport, vectors, count, SEND_MAX_BYTES, &connection->congested);
    int error = sent < 0 ? errno : 0;
    connection->layer_holds_output = transport_holds_output(&connection->transport);
    if (sent >= 0 && UNLIKELY(connection->spilled_output))
        consume_spilled(connection, (size_t)sent);
    else if (sent >= 0)
        output_consume(&connection->output, (size_t)sent);
    sending_note_write(connection, sent, error);
}

size_t connection_write(struct connection *connection, struct iovec *vectors, size_t count, size_t limit_bytes) {
    if (connection->lease || connection->earlier_bytes)
        return 0;
    bool is_full;
    ssize_t sent = transport_write(&connection->transport, vectors, count, limit_bytes, &is_full);
    connection->layer_holds_output = transport_holds_output(&connection->transport);
    if (connection->layer_holds_output)
        connection_send_soon(connection);
    connection->network->stats.output_bytes += (size_t)MAX(sent, 0);
    connection->totals.output_bytes += (size_t)MAX(sent, 0);
    return (size_t)MAX(sent, 0);
}

static void flush(struct connection *connection) {
    if (connection->running) {
        connection_send_soon(connection);
        return;
    }
    if (UNLIKELY(connection->output.overflowed) && !connection->abandoned)
        connection_drop(connection, "a reply was too large to hold");
    if (!connection->abandoned && sending_can_send(connection))
        (connection->lease ? leasing_write : send_some)(connection);
    if (connection->abandoned || (connection->closing && !sending_has_unsent(connection)))
        connection_finish(connection);
    else
        connection_settle(connection);
}

void connection_send_soon(struct connection *connection) {
    if (UNLIKELY(connection->is_pushed)) {
        chain_remove(&connection->flush_link);
        connection->is_pushed = false;
    }
    connection_enqueue(&connection->network->to_flush, &connection->flush_link);
}

void sending_queue_push(struct connection *connection) {
    if (chain_is_linked(&connection->flush_link))
        return;
    connection->is_pushed = true;
    chain_append(&connection->network->to_push, &connection->flush_link);
}

static size_t buffer_bytes(const struct network *network) {
    return network->usage->block_bytes[MEMORY_BUFFER];
}

void connection_push_soon(struct connection *connection) {
    struct network *network = connection->network;
    struct connection *maker = network->running;
    sending_queue_push(connection);
    network->has_laggards |= connection->output.sealed_bytes > LAG_MAX_BYTES && !connection->congested;
    if (maker && !maker->is_paced &&
        (++network->push_count > PUSHES_MAX || network->has_laggards || relief_holds_writers(network) ||
         buffer_bytes(network) > network->flushed_buffer_bytes + PUSH_BUFFERS_MAX_BYTES)) {
        maker->is_paced = true;
        chain_append(&network->paced, &maker->paced_link);
    }
}

void sending_gather(struct connection *connection) {
    struct network *network = connection->network;
    network->gathered_bytes += connection->output.chunk_bytes;
    connection->has_pushes_only = false;
    connection_settle(connection);
    if (network->gathered_bytes >= GATHERED_MAX_BYTES && !network->settings.hold_replies)
        sending_flush_replies(network);
}

/* One that joins the queue meanwhile waits for the next call. */
void sending_flush_replies(struct network *network) {
    struct chain taken;
    network->gathered_bytes = 0;
    if (!chain_is_empty(&network->to_flush)) {
        chain_insert_after(&network->to_flush, &taken);
        chain_remove(&network->to_flush);
        chain_init(&network->to_flush);
        for (struct chain *link; (link = chain_pop(&taken));)
            flush(CONTAINER_OF(link, struct connection, flush_link));
    }
    if (network->leasing)
        leasing_publish(network);
}

bool sending_can_push(const struct network *network) {
    return !chain_is_empty(&network->to_push) && (!network->leasing || leasing_takes_pushes(network));
}

static void push_next(struct network *network) {
    struct connection *connection = CONTAINER_OF(chain_pop(&network->to_push), struct connection, flush_link);
    connection->is_pushed = false;
    connection->has_pushes_only = true;
    if (network->leasing)
        leasing_note_work(connection, MIN(output_size(&connection->output), SEND_MAX_BYTES));
    flush(connection);
}

static void flush_pushes(struct network *network) {
    for (int64_t end_us = clock_monotonic_us() + PUSH_SLICE_US;
         sending_can_push(network) && clock_monotonic_us() < end_us;)
        push_next(network);
}

void sending_flush_last_pushes(struct network *network) {
    for (int64_t end_us = clock_monotonic_us() + LAST_PUSHES_US;
         !chain_is_empty(&network->to_push) && clock_monotonic_us() < end_us;)
        push_next(network);
}

static void release_paced(struct network *network) {
    const struct connection *first = CONTAINER_OF(network->paced.next, struct connection, paced_link);
    bool is_behind = !chain_is_empty(&network->to_push);
    if (relief_holds_writers(network) ||
        (is_behind && (network->has_laggards || network->handlers.spare_bytes(first->owner) < PUSH_BUFFERS_MAX_BYTES)))
        return;
    for (struct chain *link; (link = chain_pop(&network->paced));) {
        struct connection *connection = CONTAINER_OF(link, struct connection, paced_link);
        connection->is_paced = false;
        connection_send_soon(connection);
    }
}

void network_flush(struct network *network) {
    /* Few pushes are the usual case, and those go before the reply to the command that made them. */
    bool is_sliced = network->is_pushing;
    if (is_sliced)
        sending_flush_replies(network);
    if (!chain_is_empty(&network->to_push))
        flush_pushes(network);
    sending_flush_replies(network);
    relief_step(network);
    network->is_pushing = !chain_is_empty(&network->to_push);
    network->has_laggards &= network->is_pushing;
    network->push_count = 0;
    network->flushed_buffer_bytes = buffer_bytes(network);
    if (UNLIKELY(!chain_is_empty(&network->paced)))
        release_paced(network);
}
