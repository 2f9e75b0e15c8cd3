/* From a socket's bytes to batches of requests. Whole requests run where they were read to, without a copy. */
#include <errno.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "net/state.h"
#include "protocol/reply.h"

enum {
    BATCH_ARGUMENTS_MAX = 1024,
    TERSE_MAX_BYTES = 512,
    GATHERED_READ_BYTES = 16 * KIB,
    /* However short memory is, this much may wait, so that a paused client's end is seen behind its next requests. */
    WAITING_MIN_BYTES = 4 * KIB
};

static enum growth_answer admit(void *context, const struct request_growth *growth) {
    struct connection *connection = context;
    if (connection->network->handlers.admit(connection->owner, growth))
        return GROWTH_ALLOWED;
    connection->awaits_room = connection->paused;
    return connection->awaits_room ? GROWTH_WAITS : GROWTH_REFUSED;
}

static struct assembler_limits limits_of(struct connection *connection) {
    const struct network *network = connection->network;
    return (struct assembler_limits){.bulk_bytes = (size_t)network->settings.bulk_max_bytes,
                                     .request_bytes = (size_t)network->settings.request_max_bytes,
                                     .unauthenticated = connection->unauthenticated,
                                     .admit = connection->unauthenticated || !network->handlers.admit ? NULL : admit,
                                     .context = connection};
}

static void drop_for_input(struct connection *connection) {
    char address[CONNECTION_ADDRESS_SIZE];
    connection_peer_address(connection, address);
    log_write(connection->network->log, LOG_LEVEL_WARNING,
              "Closing client %s: its input passed client-query-buffer-limit", address);
    connection->network->stats.dropped_for_input++;
    connection_close(connection);
}

static void reject_malformed(struct connection *connection) {
    char address[CONNECTION_ADDRESS_SIZE];
    const char *error = assembler_error(connection->assembler);
    connection_peer_address(connection, address);
    log_write(connection->network->log, LOG_LEVEL_VERBOSE, "Closing client %s: %s", address, error);
    connection->network->stats.protocol_errors++;
    /* A replica would take the error for part of its stream. */
    if (!connection->is_stream)
        reply_error(&connection->output, slice_of(error));
    connection_close_after_replies(connection);
}

/* Returns whether the assembler has done its work. */
static bool run_assembled(struct connection *connection, struct slice *input) {
    struct assembler_limits limits = limits_of(connection);
    switch (assembler_feed(connection->assembler, input, &limits)) {
    case ASSEMBLER_HUNGRY:
        return assembler_is_blank(connection->assembler);
    case ASSEMBLER_COMPLETE:
        return connection->network->handlers.run(connection->owner, assembler_request(connection->assembler), 1) == 1;
    case ASSEMBLER_MALFORMED:
        reject_malformed(connection);
        break;
    case ASSEMBLER_TOO_LARGE:
        drop_for_input(connection);
        break;
    }
    return true;
}

/* Returns whether the input starts with a whole request. */
static bool run_batch(struct connection *connection, struct slice *input) {
    struct slice arguments[BATCH_ARGUMENTS_MAX];
    struct request requests[CONNECTION_BATCH_MAX];
    size_t offsets[CONNECTION_BATCH_MAX + 1], count = 0, used = 0, argc;
    for (offsets[0] = 0; count < CONNECTION_BATCH_MAX; count++) {
        struct slice rest = {input->data + offsets[count], input->length - offsets[count]};
        size_t size = request_parse(rest, arguments + used, BATCH_ARGUMENTS_MAX - used, &argc);
        if (!size)
            break;
        requests[count] = (struct request){.argv = arguments + used, .argc = argc};
        offsets[count + 1] = offsets[count] + size;
        used += argc;
    }
    if (!count)
        return false;
    size_t taken = connection->network->handlers.run(connection->owner, requests, count);
    CHECK(taken <= count);
    *input = (struct slice){input->data + offsets[taken], input->length - offsets[taken]};
    return true;
}

/* Returns the one whose long command this interrupts, or NULL. */
static struct connection *start_running(struct connection *connection) {
    struct connection *outer = connection->network->running;
    connection->network->running = connection;
    connection->running = true;
    return outer;
}

static void stop_running(struct connection *connection, struct connection *outer) {
    connection->network->running = outer;
    connection->running = false;
}

/* Leaves in `input` what has to wait. */
static void run_input(struct connection *connection, struct slice *input) {
    struct connection *outer = start_running(connection);
    while (connection_is_ready(connection) && (input->length || connection->assembler)) {
        size_t length = input->length;
        if (!connection->assembler) {
            if (connection->unauthenticated || !run_batch(connection, input))
                connection->assembler = assembler_create(connection->network->memory);
        } else if (run_assembled(connection, input)) {
            assembler_destroy(connection->assembler);
            connection->assembler = NULL;
        } else {
            break;
        }
        connection->run_bytes += length - input->length;
    }
    stop_running(connection, outer);
}

bool intake_has_waiting(const struct connection *connection) {
    return connection->waiting.first || connection->spilled_input ||
           (connection->assembler && assembler_request(connection->assembler));
}

bool intake_can_run(struct connection *connection) {
    return LIKELY(!connection->spilled_input) || spill_peek(connection->spilled_input).length;
}

void intake_note_peer_done(struct connection *connection) {
    int unread_bytes = 0;
    connection->peer_is_done = true;
    if (ioctl(connection->watch.fd, FIONREAD, &unread_bytes) != 0 ||
        (!transport_holds_input(&connection->transport) &&
         (size_t)unread_bytes + output_size(&connection->waiting) + spill_size(connection->spilled_input) <
             assembler_missing_bytes(connection->assembler)))
        connection_close(connection);
}

static void run_spilled(struct connection *connection) {
    struct slice first = spill_peek(connection->spilled_input), input = first;
    if (!first.length)
        return;
    run_input(connection, &input);
    spill_consume(connection->spilled_input, first.length - input.length);
    if (spill_size(connection->spilled_input))
        return;
    spill_destroy(connection->spilled_input);
    connection->spilled_input = NULL;
}

void intake_run_waiting(struct connection *connection) {
    if (UNLIKELY(connection->spilled_input)) {
        run_spilled(connection);
        return;
    }
    size_t run_bytes = 0;
    while (run_bytes < READ_BUFFER_BYTES && intake_has_waiting(connection) && connection_is_ready(connection)) {
        struct iovec first = {"", 0};
        output_peek(&connection->waiting, &first, 1);
        struct slice input = {first.iov_base, first.iov_len};
        run_input(connection, &input);
        output_consume(&connection->waiting, first.iov_len - input.length);
        run_bytes += first.iov_len - input.length;
    }
}

void intake_foresee(struct network *network) {
    struct slice arguments[BATCH_ARGUMENTS_MAX];
    struct request requests[CONNECTION_BATCH_MAX];
    void *owners[CONNECTION_BATCH_MAX];
    size_t seen = 0, count = 0, used = 0, argc;
    CHAIN_EACH (link, &network->to_run) {
        const struct connection *connection = CONTAINER_OF(link, struct connection, run_link);
        struct iovec first;
        if (seen++ == CONNECTION_BATCH_MAX)
            break;
        if (connection->assembler || connection->spilled_input || !output_peek(&connection->waiting, &first, 1) ||
            !request_parse((struct slice){first.iov_base, first.iov_len}, arguments + used, BATCH_ARGUMENTS_MAX - used,
                           &argc))
            continue;
        owners[count] = connection->owner;
        requests[count++] = (struct request){.argv = arguments + used, .argc = argc};
        used += argc;
    }
    if (count > 1)
        network->handlers.foresee(owners, requests, count);
}

/* A client may write a whole pipeline before it reads a reply. Not to read it would leave both sides waiting. */
static size_t read_ahead_bytes(struct connection *connection) {
    const struct network *network = connection->network;
    size_t waiting_bytes = output_size(&connection->waiting);
    size_t least_bytes = WAITING_MIN_BYTES - MIN(WAITING_MIN_BYTES, waiting_bytes);
    /* What can be run makes its own room; reading on would only lengthen the queue. */
    if (connection->unauthenticated || connection_is_ready(connection) ||
        (connection->is_paced && !connection->congested))
        return least_bytes;
    size_t spare_bytes = network->handlers.spare_bytes(connection->owner);
    return MIN(READ_BUFFER_BYTES, MAX(least_bytes, spare_bytes));
}

/* Returns how many bytes came. */
static size_t receive(struct connection *connection, struct iovec *window, char *buffer, size_t size) {
    struct iovec vectors[] = {*window, {buffer, size}};
    bool has_window = window->iov_len;
    ssize_t received = transport_read(&connection->transport, vectors + !has_window, 1 + (size_t)has_window);
    if (received == 0)
        connection->input_ended = true;
    else if (received < 0 && errno != EAGAIN && errno != EINTR)
        connection_close(connection);
    if (received <= 0)
        return 0;
    connection->read_bytes = (uint32_t)received;
    connection->network->stats.reads++;
    connection->network->stats.input_bytes += (size_t)received;
    connection->totals.input_bytes += (size_t)received;
    return (size_t)received;
}

static void read_and_run(struct connection *connection, char *buffer) {
    struct iovec window = {0};
    if (connection->assembler) {
        struct assembler_limits limits = limits_of(connection);
        char *place = NULL;
        window.iov_len = assembler_window(connection->assembler, &limits, &place);
        window.iov_base = place;
        if (connection->awaits_room)
            return;
    }
    size_t received = receive(connection, &window, buffer, READ_BUFFER_BYTES);
    struct slice in_window = {window.iov_base, MIN(received, window.iov_len)};
    struct slice input = {buffer, received - in_window.length};
    if (in_window.length)
        run_input(connection, &in_window);
    run_input(connection, &input);
    if (input.length && !connection->closing)
        output_append(&connection->waiting, input);
}

static void queue_input(struct connection *connection, struct slice input) {
    output_append(&connection->waiting, input);
    if (connection_input_size(connection) > (size_t)connection->network->settings.request_max_bytes)
        drop_for_input(connection);
}

static void read_ahead(struct connection *connection, char *buffer, size_t size) {
    if (!size) {
        connection->full = true;
        connection_enqueue(&connection->network->full, &connection->full_link);
        return;
    }
    queue_input(connection, (struct slice){buffer, receive(connection, &(struct iovec){0}, buffer, size)});
}

/* Once one client waits, those after it do too, so that requests run in the order in which they arrived. */
static bool should_gather(const struct connection *connection) {
    const struct network *network = connection->network;
    return !connection->assembler &&
           (!chain_is_empty(&network->to_run) ||
            (connection->read_bytes && connection->read_bytes <= TERSE_MAX_BYTES && loop_is_crowded(network->loop)));
}

void intake_read(struct connection *connection) {
    struct network *network = connection->network;
    /* The shared buffer is out when this is called from inside a long command. */
    char *shared = network->read_buffer;
    char *buffer = shared ? shared : memory_allocate(network->memory, MEMORY_BUFFER, READ_BUFFER_BYTES);
    network->read_buffer = NULL;
    if (!connection_is_ready(connection) || intake_has_waiting(connection))
        read_ahead(connection, buffer, read_ahead_bytes(connection));
    else if (should_gather(connection))
        read_ahead(connection, buffer, GATHERED_READ_BYTES);
    else
        read_and_run(connection, buffer);
    network->read_buffer = shared;
    if (!shared)
        memory_free(network->memory, buffer);
}

/* Returns how many bytes they were. */
static size_t run_parsed(struct connection *connection, const struct request *requests, const uint16_t *ends,
                         size_t count) {
    struct connection *outer = start_running(connection);
    size_t taken = 0;
    while (taken < count && connection_is_ready(connection))
        taken += connection->network->handlers.run(connection->owner, requests + taken,
                                                   MIN(count - taken, CONNECTION_BATCH_MAX));
    stop_running(connection, outer);
    size_t size = taken ? ends[taken - 1] : 0;
    connection->run_bytes += size;
    return size;
}

void intake_take(struct connection *connection, struct slice input, const struct request *requests,
                 const uint16_t *ends, size_t count) {
    connection->network->stats.reads++;
    connection->network->stats.input_bytes += input.length;
    connection->totals.input_bytes += input.length;
    if (UNLIKELY(connection->running || !connection_is_ready(connection) || intake_has_waiting(connection))) {
        if (!connection->closing)
            queue_input(connection, input);
        return;
    }
    if (LIKELY(!connection->assembler && !connection->unauthenticated)) {
        size_t size = run_parsed(connection, requests, ends, count);
        input = (struct slice){input.data + size, input.length - size};
    }
    if (input.length)
        run_input(connection, &input);
    if (!input.length || connection->closing)
        return;
    /* More may have arrived during a long command. */
    struct output rest;
    output_init(&rest, connection->network->memory);
    output_append(&rest, input);
    output_prepend(&connection->waiting, &rest);
}
