/*
 * The main thread's side of the I/O threads: which connections they get, and what comes back from them.
 *
 * A hand-over costs more than it saves unless many clients are busy, so connections are leased only while that is so.
 * A lease covers the usual life of a client. For anything else, such as input that must not be read yet, a queue on
 * disk or replication, the connection is recalled, and the main thread serves it as it does without threads.
 */
#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/cache_line.h"
#include "base/log.h"
#include "net/state.h"
#include "net/worker.h"

enum {
    /* Load is counted in reads and pushes in a tick, and in so many bytes of them. */
    LOAD_UNIT_BYTES = 8 * KIB,
    ENGAGING_LOAD = 1000,
    DISENGAGING_LOAD = 400,
    ENGAGING_CLIENTS = 8,
    /* A batch waits for this share of a thread's busy clients at most, so that the others keep the server busy. */
    GATHERED_SHARE = 4,
    GATHERED_MIN = 4,
    GATHERED_MAX = 64,
    GATHERING_MAX_US = 200,
    TICK_US = 100000,
    /* The main thread waits for a write of this size, if it has more to send. */
    URGENT_WRITE_BYTES = 16 * KIB,
    /* A thread runs its orders in turn, so a reply waits for the pushes that it holds. This is about half a
     * millisecond. */
    PUSH_LOAD_MAX = 96,
    WAITING_MAX_BYTES = 256 * KIB,
    WAITING_MIN_BYTES = 4 * KIB,
};

struct thread_slot {
    struct worker *worker;
    size_t lease_count;
};

struct leasing {
    struct network *network;
    struct watch watch;
    struct thread_slot slots[NETWORK_THREADS_MAX - 1];
    size_t started_count, wanted_count;
    bool is_always_engaged, is_engaged;
    size_t load, busy_clients; /* in this tick */
    size_t push_load;          /* with the threads now */
    struct chain batches;      /* collected, and not yet served to their end */
};

/* Waking the loop is all that is needed. */
static void ignore(struct watch *watch, uint32_t events) {
    (void)watch;
    (void)events;
}

void network_set_threads(struct network *network, size_t count, bool is_always_engaged) {
    CHECK(count >= 1 && count <= NETWORK_THREADS_MAX);
    if (!network->leasing && count > 1) {
        network->leasing = memory_allocate(network->memory, MEMORY_FIXED, sizeof *network->leasing);
        *network->leasing =
            (struct leasing){.network = network, .watch = {.fd = -1, .ready = ignore, .while_busy = true}};
        chain_init(&network->leasing->batches);
    }
    if (!network->leasing)
        return;
    network->leasing->wanted_count = count - 1;
    network->leasing->is_always_engaged = is_always_engaged;
    network->leasing->is_engaged = is_always_engaged && count > 1;
}

static bool start_worker(struct leasing *leasing) {
    struct network *network = leasing->network;
    if (leasing->watch.fd < 0)
        leasing->watch.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (leasing->watch.fd < 0 || !loop_watch(network->loop, &leasing->watch, EPOLLIN | EPOLLET))
        return false;
    struct worker *worker = worker_create(network->memory, leasing->watch.fd, leasing->started_count + 1);
    if (worker)
        leasing->slots[leasing->started_count++].worker = worker;
    return worker;
}

/* Threads start when they are first needed: one at a time, unless they are always engaged. False if there is none. */
static bool start_another(struct leasing *leasing) {
    size_t count = leasing->is_always_engaged ? leasing->wanted_count : leasing->started_count + 1;
    while (leasing->started_count < MIN(count, leasing->wanted_count)) {
        if (start_worker(leasing))
            continue;
        log_write(leasing->network->log, LOG_LEVEL_WARNING, "Going on with %zu of %zu io-threads: %s",
                  leasing->started_count + 1, leasing->wanted_count + 1, strerror(errno));
        leasing->wanted_count = leasing->started_count;
    }
    return leasing->wanted_count;
}

static size_t usable_count(const struct leasing *leasing) {
    return MIN(leasing->started_count, leasing->wanted_count);
}

void leasing_destroy(struct network *network) {
    struct leasing *leasing = network->leasing;
    if (!leasing)
        return;
    for (size_t i = 0; i < leasing->started_count; i++)
        worker_destroy(leasing->slots[i].worker);
    loop_unwatch(network->loop, &leasing->watch);
    if (leasing->watch.fd >= 0)
        close(leasing->watch.fd);
    memory_free(network->memory, leasing);
    network->leasing = NULL;
}

static void end_write(struct order *order) {
    struct lease *lease = CONTAINER_OF(order, struct lease, write);
    struct connection *connection = lease->connection;
    lease->is_writing = false;
    lease->leasing->push_load -= lease->push_load;
    if (!connection)
        return;
    output_consume(&lease->output, (size_t)MAX(lease->sent, 0));
    output_prepend(&connection->output, &lease->output);
    connection->earlier_bytes = 0;
    connection->congested = lease->is_full;
    connection->layer_holds_output = lease->holds_output;
    connection->network->stats.threaded_writes++;
    sending_note_write(connection, lease->sent, lease->write_error);
    if (!connection->running)
        connection_settle(connection);
}

static void end_lease(struct order *order) {
    struct lease *lease = CONTAINER_OF(order, struct lease, recall);
    struct connection *connection = lease->connection;
    struct memory *memory = lease->output.memory;
    if (connection) {
        connection->lease = NULL;
        connection_send_soon(connection);
    } else {
        transport_close(&lease->transport);
    }
    output_clear(&lease->output);
    memory_free(memory, lease);
}

static void start_lease(struct leasing *leasing, struct connection *connection) {
    struct network *network = leasing->network;
    size_t place = 0;
    for (size_t i = 1; i < usable_count(leasing); i++)
        place = leasing->slots[i].lease_count < leasing->slots[place].lease_count ? i : place;
    struct lease *lease = memory_allocate(network->memory, MEMORY_FIXED, sizeof *lease);
    *lease = (struct lease){.connection = connection,
                            .leasing = leasing,
                            .worker = leasing->slots[place].worker,
                            .transport = connection->transport,
                            .write.done = end_write,
                            .recall.done = end_lease};
    output_init(&lease->output, network->memory);
    worker_prepare_lease(lease);
    loop_unwatch(network->loop, &connection->watch);
    worker_order(lease->worker, &lease->start);
    leasing->slots[place].lease_count++;
    network->stats.leased_connections++;
    connection->lease = lease;
    connection->thread_place = (uint8_t)place;
    connection->full = false;
}

void leasing_recall(struct connection *connection) {
    struct lease *lease = connection->lease;
    if (!lease || lease->is_recalled)
        return;
    lease->is_recalled = true;
    worker_order(lease->worker, &lease->recall);
    connection->network->leasing->slots[connection->thread_place].lease_count--;
    connection->network->stats.leased_connections--;
    connection->network->has_orders = true;
}

void leasing_abandon(struct connection *connection) {
    leasing_recall(connection);
    connection->lease->connection = NULL;
}

static bool is_usual(const struct connection *connection) {
    return !connection->closing && !connection->input_ended && !connection->unread && !connection->is_stream &&
           !connection->awaits_room && !connection->spilled_input && !connection->spilled_output;
}

void leasing_note_work(struct connection *connection, size_t size) {
    struct network *network = connection->network;
    struct leasing *leasing = network->leasing;
    leasing->load += 1 + size / LOAD_UNIT_BYTES;
    leasing->busy_clients += connection->busy_tick != network->ticks;
    connection->busy_tick = network->ticks;
    leasing->is_engaged |=
        leasing->load >= ENGAGING_LOAD && leasing->busy_clients >= ENGAGING_CLIENTS && leasing->wanted_count;
    if (connection->lease) {
        if (!leasing->is_engaged || connection->thread_place >= leasing->wanted_count)
            leasing_recall(connection);
    } else if (leasing->is_engaged && is_usual(connection) && !connection->congested && !connection->running &&
               output_size(&connection->waiting) <= WAITING_MIN_BYTES && start_another(leasing)) {
        start_lease(leasing, connection);
    }
}

void leasing_review(struct connection *connection) {
    size_t waiting_bytes = output_size(&connection->waiting);
    if (!is_usual(connection) || waiting_bytes > WAITING_MAX_BYTES ||
        (waiting_bytes > WAITING_MIN_BYTES && !connection->network->handlers.spare_bytes(connection->owner)))
        leasing_recall(connection);
    else if (connection->lease->is_writing && (connection->output.first || connection->has_sent) &&
             !connection->is_hurried)
        worker_hurry(connection->lease->worker);
    else
        return;
    connection->is_hurried = connection->network->has_orders = true;
}

bool leasing_can_write(const struct connection *connection) {
    return !connection->lease->is_writing && !connection->lease->is_recalled;
}

bool leasing_takes_pushes(const struct network *network) {
    return network->leasing->push_load < PUSH_LOAD_MAX * MAX(usable_count(network->leasing), 1);
}

static void note_push(struct lease *lease, size_t size) {
    struct leasing *leasing = lease->leasing;
    lease->push_load = 1 + size / LOAD_UNIT_BYTES;
    leasing->push_load += lease->push_load;
    if (leasing_takes_pushes(leasing->network))
        return;
    for (size_t i = 0; i < leasing->started_count; i++)
        worker_hurry(leasing->slots[i].worker);
}

void leasing_write(struct connection *connection) {
    struct lease *lease = connection->lease;
    connection->earlier_bytes = output_size(&connection->output);
    output_prepend(&lease->output, &connection->output);
    lease->is_writing = true;
    lease->push_load = 0;
    if (UNLIKELY(connection->has_pushes_only))
        note_push(lease, connection->earlier_bytes);
    lease->write.is_urgent = connection->is_hurried =
        connection->earlier_bytes >= URGENT_WRITE_BYTES || connection->has_sent;
    worker_order(lease->worker, &lease->write);
}

void leasing_publish(struct network *network) {
    network->has_orders = false;
    for (size_t i = 0; i < network->leasing->started_count; i++)
        worker_publish(network->leasing->slots[i].worker);
}

/* Starts the cache misses of the next clients' first requests together. */
static void foresee(struct network *network, const struct input_batch *batch) {
    struct request requests[CONNECTION_BATCH_MAX];
    void *owners[CONNECTION_BATCH_MAX];
    size_t count = 0, end = MIN(batch->served_count + CONNECTION_BATCH_MAX, batch->arrival_count);
    for (size_t i = batch->served_count; i < end; i++) {
        const struct arrival *arrival = &batch->arrivals[i];
        const struct connection *connection = arrival->lease->connection;
        if (!connection || arrival->request_count == 0)
            continue;
        cache_line_load(connection->owner);
        owners[count] = connection->owner;
        requests[count++] = batch->requests[arrival->first_request];
    }
    if (count > 1)
        network->handlers.foresee(owners, requests, count);
}

static void take_arrival(struct connection *connection, const struct input_batch *batch,
                         const struct arrival *arrival) {
    if (LIKELY(arrival->kind == ARRIVAL_INPUT)) {
        connection->network->stats.threaded_reads++;
        leasing_note_work(connection, arrival->length);
        intake_take(connection, (struct slice){batch->bytes + arrival->offset, arrival->length},
                    batch->requests + arrival->first_request, batch->request_ends + arrival->first_request,
                    arrival->request_count);
    } else if (arrival->kind == ARRIVAL_ROOM) {
        connection->congested = false;
    } else if (arrival->kind == ARRIVAL_END) {
        connection->input_ended = true;
    } else {
        connection_close(connection);
    }
    if (!connection->running)
        sending_gather(connection);
    else if (output_size(&connection->waiting) > WAITING_MIN_BYTES)
        leasing_recall(connection);
}

/* A command that runs for long calls this again from inside, and the inner call goes on where the outer one stands. */
static void serve_batch(struct network *network, struct input_batch *batch) {
    batch->user_count++;
    worker_finish_orders(&batch->done_first);
    while (batch->served_count < batch->arrival_count) {
        if (batch->served_count % CONNECTION_BATCH_MAX == 0)
            foresee(network, batch);
        const struct arrival *arrival = &batch->arrivals[batch->served_count++];
        if (arrival->lease->connection && !arrival->lease->connection->abandoned)
            take_arrival(arrival->lease->connection, batch, arrival);
    }
    worker_finish_orders(&batch->done_last);
    chain_remove(&batch->link);
    if (--batch->user_count == 0)
        worker_recycle(batch);
    network->has_orders = true;
}

void leasing_serve(struct network *network) {
    struct leasing *leasing = network->leasing;
    for (size_t i = 0; i < leasing->started_count; i++)
        worker_collect(leasing->slots[i].worker, &leasing->batches);
    while (!chain_is_empty(&leasing->batches))
        serve_batch(network, CONTAINER_OF(leasing->batches.next, struct input_batch, link));
}

/* The wait is as long as the batch took to arrive in the last tick, and there is none where few would come in it. */
static void plan_gathering(const struct leasing *leasing) {
    size_t threads = MAX(usable_count(leasing), 1), load = MAX(leasing->load / threads, 1);
    size_t count = MIN(leasing->busy_clients / threads / GATHERED_SHARE, GATHERED_MAX);
    count = MIN(count, load * GATHERING_MAX_US / TICK_US);
    if (count < GATHERED_MIN)
        count = 0;
    for (size_t i = 0; i < leasing->started_count; i++)
        worker_set_gathering(leasing->slots[i].worker, count, (int64_t)(count * TICK_US / load));
}

void leasing_tick(struct network *network) {
    struct leasing *leasing = network->leasing;
    bool is_busy = leasing->load >= DISENGAGING_LOAD && leasing->busy_clients >= ENGAGING_CLIENTS;
    leasing->is_engaged = leasing->wanted_count && (leasing->is_always_engaged || (leasing->is_engaged && is_busy));
    network->stats.threads_are_engaged = leasing->is_engaged;
    plan_gathering(leasing);
    leasing->load = leasing->busy_clients = 0;
}
