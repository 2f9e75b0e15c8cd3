#include "net/negotiation.h"

#include <errno.h>

#include "base/clock.h"
#include "net/state.h"

enum {
    TIMEOUT_MS = 10000,
    SLICE_US = 200
};

struct negotiation {
    struct network *network;
    struct transport transport;
    struct watch watch;
    struct timer timeout;
    struct chain link, due_link;
    negotiation_done *done;
    void *context;
    struct text error;
    char peer[CONNECTION_ADDRESS_SIZE]; /* a socket that was reset no longer tells */
};

static void unlink_all(struct negotiation *negotiation) {
    struct network *network = negotiation->network;
    loop_unwatch(network->loop, &negotiation->watch);
    loop_stop_timer(network->loop, &negotiation->timeout);
    chain_remove(&negotiation->link);
    chain_remove(&negotiation->due_link);
    network->negotiations.count--;
    if (chain_is_empty(&network->negotiations.due))
        loop_stop_timer(network->loop, &network->negotiations.turn);
}

static void destroy(struct negotiation *negotiation) {
    text_free(&negotiation->error);
    memory_free(negotiation->network->memory, negotiation);
}

static void end(struct negotiation *negotiation, const char *cause) {
    unlink_all(negotiation);
    if (cause)
        transport_close(&negotiation->transport);
    negotiation->done(negotiation->context, negotiation->transport, negotiation->peer, cause);
    destroy(negotiation);
}

static void advance(struct negotiation *negotiation) {
    struct transport_layer *layer = negotiation->transport.layer;
    enum transport_progress progress =
        layer ? layer->operations->handshake(layer, &negotiation->error) : TRANSPORT_FAILED;
    if (progress == TRANSPORT_ESTABLISHED)
        end(negotiation, NULL);
    else if (progress == TRANSPORT_FAILED)
        end(negotiation, text_slice(&negotiation->error).data);
    else if (!loop_watch(negotiation->network->loop, &negotiation->watch,
                         EPOLLONESHOT | (progress == TRANSPORT_WANTS_READ ? EPOLLIN : EPOLLOUT)))
        end(negotiation, strerror(errno));
}

static void take_turn(struct timer *timer) {
    struct network *network = CONTAINER_OF(timer, struct network, negotiations.turn);
    struct chain *due = &network->negotiations.due;
    for (int64_t end_us = clock_monotonic_us() + SLICE_US; !chain_is_empty(due) && clock_monotonic_us() < end_us;)
        advance(CONTAINER_OF(chain_pop(due), struct negotiation, due_link));
    if (!chain_is_empty(due))
        loop_start_timer(network->loop, timer, 0);
}

/* Its time does not run while it waits for its turn. */
static void make_due(struct negotiation *negotiation) {
    struct network *network = negotiation->network;
    if (chain_is_linked(&negotiation->due_link))
        return;
    if (chain_is_empty(&network->negotiations.due)) {
        network->negotiations.turn.fire = take_turn;
        loop_start_timer(network->loop, &network->negotiations.turn, 0);
    }
    chain_append(&network->negotiations.due, &negotiation->due_link);
}

static void ready(struct watch *watch, uint32_t events) {
    (void)events;
    watch->events = 0; /* it fired once, and has to be armed again */
    make_due(CONTAINER_OF(watch, struct negotiation, watch));
}

static void time_out(struct timer *timer) {
    struct negotiation *negotiation = CONTAINER_OF(timer, struct negotiation, timeout);
    if (chain_is_linked(&negotiation->due_link))
        loop_start_timer(negotiation->network->loop, timer, TIMEOUT_MS / 10);
    else
        end(negotiation, "the handshake timed out");
}

struct negotiation *negotiation_start(struct network *network, int fd, const char *host, negotiation_done *done,
                                      void *context) {
    struct negotiation *negotiation = memory_allocate(network->memory, MEMORY_FIXED, sizeof *negotiation);
    *negotiation = (struct negotiation){.network = network,
                                        .transport.fd = fd,
                                        .watch = {.fd = fd, .ready = ready},
                                        .timeout.fire = time_out,
                                        .done = done,
                                        .context = context};
    socket_peer_address(fd, negotiation->peer);
    struct transport_provider *tls = network->settings.tls;
    if (tls)
        negotiation->transport.layer = tls->wrap(tls, fd, host, &negotiation->error);
    else
        text_printf(&negotiation->error, "TLS is not configured");
    chain_append(&network->negotiations.all, &negotiation->link);
    network->negotiations.count++;
    loop_start_timer(network->loop, &negotiation->timeout, TIMEOUT_MS);
    make_due(negotiation);
    return negotiation;
}

void negotiation_cancel(struct negotiation *negotiation) {
    unlink_all(negotiation);
    transport_close(&negotiation->transport);
    destroy(negotiation);
}

size_t negotiation_count(const struct network *network) {
    return network->negotiations.count;
}

void negotiation_cancel_all(struct network *network) {
    CHAIN_EACH (link, &network->negotiations.all)
        negotiation_cancel(CONTAINER_OF(link, struct negotiation, link));
}
