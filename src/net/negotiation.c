#include "net/negotiation.h"

#include <errno.h>

#include "net/handshaker.h"
#include "net/state.h"

struct negotiation {
    struct network *network;
    struct transport transport;
    struct watch watch;
    struct timer timeout;
    int64_t timeout_ms;
    struct chain link;
    struct handshake_step step;
    bool is_submitted, has_begun;
    negotiation_done *done;
    void *context;
    char peer[CONNECTION_ADDRESS_SIZE]; /* a socket that was reset no longer tells */
};

static void unlink_all(struct negotiation *negotiation) {
    struct network *network = negotiation->network;
    loop_unwatch(network->loop, &negotiation->watch);
    loop_stop_timer(network->loop, &negotiation->timeout);
    chain_remove(&negotiation->link);
    network->negotiations.count--;
}

static void destroy(struct negotiation *negotiation) {
    text_free(&negotiation->step.error);
    memory_free(negotiation->network->memory, negotiation);
}

static void end(struct negotiation *negotiation, const char *cause) {
    unlink_all(negotiation);
    if (cause)
        transport_close(&negotiation->transport);
    negotiation->done(negotiation->context, negotiation->transport, negotiation->peer, cause);
    destroy(negotiation);
}

static bool await(struct negotiation *negotiation, uint32_t events) {
    return loop_watch(negotiation->network->loop, &negotiation->watch, EPOLLONESHOT | events);
}

static void conclude(struct timer *timer) {
    struct negotiation *negotiation = CONTAINER_OF(timer, struct negotiation, timeout);
    const struct handshake_step *step = &negotiation->step;
    end(negotiation, step->progress == TRANSPORT_ESTABLISHED ? NULL : text_slice(&step->error).data);
}

static void stepped(struct handshake_step *step) {
    struct negotiation *negotiation = CONTAINER_OF(step, struct negotiation, step);
    /* The time that it waited for its first turn is not the peer's fault. */
    if (!negotiation->has_begun)
        loop_start_timer(negotiation->network->loop, &negotiation->timeout, negotiation->timeout_ms);
    negotiation->is_submitted = false;
    negotiation->has_begun = true;
    if (step->progress == TRANSPORT_WANTS_READ || step->progress == TRANSPORT_WANTS_WRITE) {
        if (await(negotiation, step->progress == TRANSPORT_WANTS_READ ? EPOLLIN : EPOLLOUT))
            return;
        text_printf(&step->error, "%s", strerror(errno));
    }
    if (negotiation->watch.while_busy) {
        conclude(&negotiation->timeout);
        return;
    }
    /* Whoever dialled does not expect the answer in the midst of a script or a load, during which no timer fires. */
    negotiation->timeout.fire = conclude;
    loop_start_timer(negotiation->network->loop, &negotiation->timeout, 0);
}

/* A handshake that has begun holds tens of KiB, so those are finished before more are begun. */
static void ready(struct watch *watch, uint32_t events) {
    (void)events;
    struct negotiation *negotiation = CONTAINER_OF(watch, struct negotiation, watch);
    watch->events = 0; /* it fired once, and has to be armed again */
    negotiation->is_submitted = true;
    handshaker_submit(negotiation->network->negotiations.handshaker, &negotiation->step, negotiation->has_begun);
}

static void time_out(struct timer *timer) {
    struct negotiation *negotiation = CONTAINER_OF(timer, struct negotiation, timeout);
    struct text *error = &negotiation->step.error;
    if (negotiation->is_submitted)
        loop_start_timer(negotiation->network->loop, timer, negotiation->timeout_ms / 10 + 1);
    else
        end(negotiation, error->length ? error->data : "the handshake timed out");
}

static bool prepare(struct negotiation *negotiation, struct transport_provider *provider, const char *host) {
    struct network *network = negotiation->network;
    struct text *error = &negotiation->step.error;
    if (!provider)
        return text_fail(error, "TLS is not configured");
    if (!network->negotiations.handshaker)
        network->negotiations.handshaker = handshaker_create(network->memory, network->loop);
    if (!network->negotiations.handshaker)
        return text_fail(error, "cannot start the thread for handshakes: %s", strerror(errno));
    negotiation->step.layer = provider->wrap(provider, negotiation->transport.fd, host, error);
    negotiation->transport.layer = negotiation->step.layer;
    return negotiation->step.layer &&
           (await(negotiation, host ? EPOLLOUT : EPOLLIN) || text_fail(error, "%s", strerror(errno)));
}

struct negotiation *negotiation_start_with(struct network *network, struct transport_provider *provider, int fd,
                                           const char *host, negotiation_done *done, void *context) {
    struct negotiation *negotiation = memory_allocate(network->memory, MEMORY_FIXED, sizeof *negotiation);
    *negotiation = (struct negotiation){.network = network,
                                        .transport.fd = fd,
                                        .watch = {.fd = fd, .ready = ready, .while_busy = !host},
                                        .timeout.fire = time_out,
                                        .step.done = stepped,
                                        .done = done,
                                        .context = context};
    socket_peer_address(fd, negotiation->peer);
    chain_append(&network->negotiations.all, &negotiation->link);
    network->negotiations.count++;
    /* One that cannot even start reports that from the loop, as any other failure. */
    negotiation->timeout_ms = prepare(negotiation, provider, host) ? provider->handshake_timeout_ms : 0;
    loop_start_timer(network->loop, &negotiation->timeout, negotiation->timeout_ms);
    return negotiation;
}

struct negotiation *negotiation_start(struct network *network, int fd, const char *host, negotiation_done *done,
                                      void *context) {
    return negotiation_start_with(network, network->settings.tls, fd, host, done, context);
}

void negotiation_cancel(struct negotiation *negotiation) {
    if (negotiation->is_submitted)
        handshaker_withdraw(negotiation->network->negotiations.handshaker, &negotiation->step);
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
    handshaker_destroy(network->negotiations.handshaker);
    network->negotiations.handshaker = NULL;
}
