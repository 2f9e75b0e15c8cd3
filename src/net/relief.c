/*
 * What happens to the buffers of clients that do not read, once those of all clients have used up their allowance:
 *
 * 1. Bytes that a client has to itself go to disk.
 * 2. Bytes that many share, and all bytes when there is no disk, borrow memory from the keys, up to a share.
 * 3. Shared bytes go to disk too, once for each client.
 * 4. Clients that have taken nothing for a second are closed.
 *
 * A reply that one command builds whole, as that of MGET or EXEC, cannot wait for these steps: it goes to disk as it
 * grows.
 *
 * A congested connection is in `holders` until step 1 can do no more for it, and in `keepers` after that.
 */
#include "net/state.h"

enum {
    /* Relief starts before nothing is spare, so that reading ahead need not stop; and step 1 before the others. */
    SPILLING_SPARE_BYTES = 1280 * KIB,
    BORROWING_SPARE_BYTES = 256 * KIB,
    /* Less than this would take as much memory to keep track of. */
    SPILL_MIN_BYTES = KIB,
    /* Bytes go to disk if that frees at least this part of their size. */
    WORTHWHILE_SHARE = 4,
    VISITS_PER_TURN = 64,
    WRITES_MAX = 6,
    STUCK_TICKS = 10,
    /* Large strings are not copied into a reply, so one that is never read keeps them from being evicted. */
    PINNED_MAX_BYTES = 256 * KIB,
};

static struct connection *holder_at(struct chain *link) {
    return CONTAINER_OF(link, struct connection, holder_link);
}

void relief_note(struct connection *connection) {
    chain_remove(&connection->holder_link);
    if (connection->congested && !connection->is_stream && !connection->abandoned)
        chain_append(&connection->network->holders, &connection->holder_link);
    else
        chain_remove(&connection->pinner_link);
}

static void wake(void *context) {
    connection_send_soon(context);
}

static void spill_extent(struct connection *connection, struct output *from, struct spill **to) {
    struct network *network = connection->network;
    if (!*to)
        *to = spill_create(network->spill_file, wake, connection);
    size_t size = output_size(from);
    spill_take(*to, from);
    if (from == &connection->output)
        connection->earlier_bytes += size - output_size(from);
}

static void spill_from(struct connection *connection, struct output *from, struct spill **to) {
    spill_extent(connection, from, to);
    connection->full = false;
    connection_settle(connection);
}

void relief_spill_running(struct output *output) {
    struct connection *connection = CONTAINER_OF(output, struct connection, output);
    struct network *network = connection->network;
    bool is_with_thread = connection->earlier_bytes != spill_size(connection->spilled_output);
    if (!connection->running || connection->is_stream || output->overflowed || is_with_thread ||
        output->chunk_bytes < output_size(output) / WORTHWHILE_SHARE)
        return;
    while (output_size(output) >= SPILL_EXTENT_BYTES && spill_file_is_usable(network->spill_file) &&
           network->handlers.spare_bytes(connection->owner) < BORROWING_SPARE_BYTES) {
        output->overflowed = output->limit_bytes && connection->earlier_bytes > output->limit_bytes;
        if (output->overflowed)
            return;
        leasing_recall(connection);
        spill_extent(connection, output, &connection->spilled_output);
        if (spill_file_writes(network->spill_file) >= WRITES_MAX)
            spill_file_await_writes(network->spill_file);
    }
}

/* Returns whether it has moved an extent. */
static bool spill_some(struct connection *connection, bool takes_shared) {
    struct output *output = &connection->output;
    size_t size = MIN(output_size(output), SPILL_EXTENT_BYTES);
    if (connection->running || output->overflowed || !spill_file_is_usable(connection->network->spill_file))
        return false;
    if (size >= SPILL_MIN_BYTES && output_size(&connection->waiting) < SPILL_EXTENT_BYTES &&
        (takes_shared || output_weight(output, size) >= size / WORTHWHILE_SHARE))
        spill_from(connection, output, &connection->spilled_output);
    else if (output_size(&connection->waiting) >= SPILL_MIN_BYTES)
        spill_from(connection, &connection->waiting, &connection->spilled_input);
    else
        return false;
    return true;
}

static size_t spare_bytes(const struct network *network) {
    struct chain *first = chain_is_empty(&network->holders) ? network->keepers.next : network->holders.next;
    return network->handlers.spare_bytes(holder_at(first)->owner);
}

static bool has_congested(const struct network *network) {
    return !chain_is_empty(&network->holders) || !chain_is_empty(&network->keepers);
}

/* One that holds next to nothing leaves the lists, so that no key is evicted on its account. */
static void visit(struct connection *connection) {
    chain_remove(&connection->holder_link);
    if (connection->unauthenticated)
        connection_drop(connection, "it does not read its replies, and memory is short");
    else if (!spill_some(connection, false) &&
             output_size(&connection->output) + output_size(&connection->waiting) >= SPILL_MIN_BYTES)
        chain_append(&connection->network->keepers, &connection->holder_link);
}

/* Those with nothing to give leave the list, until something happens to them. */
static bool spill_shared(struct network *network) {
    struct connection *connection = holder_at(network->keepers.next);
    if (spill_some(connection, true)) {
        chain_remove(&connection->holder_link);
        chain_append(&network->keepers, &connection->holder_link);
        return true;
    }
    if (!spill_file_is_usable(network->spill_file))
        return false;
    chain_remove(&connection->holder_link);
    return true;
}

static enum relief_state take_steps(struct network *network) {
    struct buffer_lender *lender = network->settings.lender;
    for (int visits = 0; visits < VISITS_PER_TURN; visits++) {
        size_t wanted_bytes = chain_is_empty(&network->holders) ? BORROWING_SPARE_BYTES : SPILLING_SPARE_BYTES;
        if (!has_congested(network) || spare_bytes(network) >= wanted_bytes)
            return RELIEF_NEEDLESS;
        if (spill_file_writes(network->spill_file) >= (chain_is_empty(&network->holders) ? 1 : WRITES_MAX))
            return RELIEF_AWAITS_DISK;
        if (!chain_is_empty(&network->holders))
            visit(holder_at(network->holders.next));
        else if (!(lender && lender->borrow(lender)) && !spill_shared(network))
            return RELIEF_EXHAUSTED;
    }
    return RELIEF_GOES_ON;
}

/* This frees keys' memory and not buffers, so it does not depend on the allowance. */
static void unpin_some(struct network *network) {
    while (!chain_is_empty(&network->pinners) && spill_file_writes(network->spill_file) < WRITES_MAX) {
        struct connection *connection = CONTAINER_OF(network->pinners.next, struct connection, pinner_link);
        if (!spill_some(connection, true))
            chain_remove(&connection->pinner_link);
    }
}

/* A client that may not be closed could otherwise hold them up for ever. */
bool relief_holds_writers(const struct network *network) {
    return network->relief != RELIEF_NEEDLESS && !(network->relief == RELIEF_EXHAUSTED && network->has_stuck_spared);
}

void relief_step(struct network *network) {
    enum relief_state before = network->relief;
    network->relief = take_steps(network);
    if (before != RELIEF_NEEDLESS && network->relief == RELIEF_NEEDLESS)
        network_retry_full(network);
    unpin_some(network);
}

static void check_pinned(struct connection *connection) {
    struct network *network = connection->network;
    struct buffer_lender *lender = network->settings.lender;
    const struct output *output = &connection->output;
    if (!lender || !lender->is_full(lender) || output_size(output) < output->chunk_bytes + PINNED_MAX_BYTES)
        return;
    size_t weight = output_weight(output, SIZE_MAX), pinned_bytes = weight - MIN(weight, output->chunk_bytes);
    if (pinned_bytes < PINNED_MAX_BYTES)
        return;
    if (spill_file_is_usable(network->spill_file))
        connection_enqueue(&network->pinners, &connection->pinner_link);
    else if ((network->pinned_bytes += pinned_bytes) > lender->share_bytes(lender) && !connection->spared)
        connection_drop(connection, "it does not read its replies, which fit neither on disk nor in memory");
}

static void attend(struct connection *connection, bool checks_pinned) {
    struct network *network = connection->network;
    if (connection->abandoned || ++connection->stuck_ticks <= STUCK_TICKS)
        return;
    network->has_stuck_spared |= connection->spared;
    bool holds_much = output_size(&connection->output) + output_size(&connection->waiting) > BACKLOG_BYTES;
    if (network->relief == RELIEF_EXHAUSTED && !connection->spared &&
        (holds_much || connection->full || !chain_is_empty(&network->paced)))
        connection_drop(connection, "it does not read its replies, which fit neither on disk nor in memory");
    else if (checks_pinned)
        check_pinned(connection);
}

void relief_tick(struct network *network) {
    bool checks_pinned = network->ticks % STUCK_TICKS == 0;
    network->pinned_bytes = 0;
    network->has_stuck_spared = false;
    CHAIN_EACH (link, &network->holders)
        attend(holder_at(link), checks_pinned);
    CHAIN_EACH (link, &network->keepers)
        attend(holder_at(link), checks_pinned);
}
