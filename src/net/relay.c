#include "net/relay.h"

#include <errno.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 16 * KIB,
    PATIENCE_MS = 10000, /* for a peer that takes nothing of what it is owed */
};

struct relay_end {
    struct relay *relay;
    struct transport transport;
    struct watch watch;
    bool has_ended;     /* nothing more comes from it */
    size_t start, stop; /* of what came from it, and has yet to go to the other */
    char bytes[BUFFER_BYTES];
};

struct relay {
    struct relays *relays;
    struct chain link;
    struct timer stall;
    struct relay_end outer, inner;
};

static void close_relay(struct relay *relay) {
    struct relays *relays = relay->relays;
    loop_stop_timer(relays->loop, &relay->stall);
    loop_unwatch(relays->loop, &relay->outer.watch);
    loop_unwatch(relays->loop, &relay->inner.watch);
    transport_close(&relay->outer.transport);
    transport_close(&relay->inner.transport);
    chain_remove(&relay->link);
    relays->count--;
    memory_free(relays->memory, relay);
}

/* Moves one buffer at most. False when `to` takes no more. */
static bool pump(struct relay_end *from, struct relay_end *to) {
    if (from->start == from->stop && !from->has_ended) {
        ssize_t got = transport_read(&from->transport, &(struct iovec){from->bytes, sizeof from->bytes}, 1);
        from->start = 0;
        from->stop = (size_t)MAX(got, 0);
        from->has_ended = !got || (got < 0 && errno != EAGAIN);
    }
    if (from->start == from->stop && !transport_holds_output(&to->transport))
        return true;
    struct iovec rest = {from->bytes + from->start, from->stop - from->start};
    bool is_full;
    ssize_t sent = transport_write(&to->transport, &rest, 1, SIZE_MAX, &is_full);
    from->start += (size_t)MAX(sent, 0);
    return sent >= 0 || errno == EAGAIN;
}

static bool is_owed(const struct relay_end *end, const struct relay_end *other) {
    return other->start < other->stop || transport_holds_output(&end->transport);
}

/* A socket that has hung up is always ready, so one that is not waited for is taken out of the loop. */
static bool watch_end(struct relay_end *end, const struct relay_end *other) {
    struct loop *loop = end->relay->relays->loop;
    uint32_t events = (end->start == end->stop && !end->has_ended ? EPOLLIN : 0) | (is_owed(end, other) ? EPOLLOUT : 0);
    if (!events)
        loop_unwatch(loop, &end->watch);
    else if (!loop_watch(loop, &end->watch, events))
        return false;
    if (transport_holds_input(&end->transport))
        loop_raise(loop, &end->watch);
    return true;
}

static void serve(struct watch *watch, uint32_t events) {
    (void)events;
    struct relay *relay = CONTAINER_OF(watch, struct relay_end, watch)->relay;
    struct relay_end *outer = &relay->outer, *inner = &relay->inner;
    if (!pump(outer, inner)) {
        outer->start = outer->stop;
        outer->has_ended = true;
    }
    if (outer->has_ended)
        shutdown(inner->transport.fd, SHUT_WR);
    bool goes_on = pump(inner, outer) && (!inner->has_ended || is_owed(outer, inner));
    if (!goes_on || !watch_end(outer, inner) || !watch_end(inner, outer))
        close_relay(relay);
    else if (is_owed(outer, inner))
        loop_start_timer(relay->relays->loop, &relay->stall, PATIENCE_MS);
    else
        loop_stop_timer(relay->relays->loop, &relay->stall);
}

static void give_up(struct timer *timer) {
    close_relay(CONTAINER_OF(timer, struct relay, stall));
}

static void init_end(struct relay *relay, struct relay_end *end, struct transport transport) {
    end->relay = relay;
    end->transport = transport;
    end->watch = (struct watch){.fd = transport.fd, .ready = serve, .while_busy = true};
}

void relays_init(struct relays *relays, struct memory *memory, struct loop *loop, size_t count_max) {
    *relays = (struct relays){.memory = memory, .loop = loop, .count_max = count_max};
    chain_init(&relays->all);
}

void relays_close_all(struct relays *relays) {
    CHAIN_EACH (link, &relays->all)
        close_relay(CONTAINER_OF(link, struct relay, link));
}

int relays_open(struct relays *relays, struct transport transport) {
    int pair[2];
    if (relays->count == relays->count_max)
        close_relay(CONTAINER_OF(relays->all.next, struct relay, link));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        transport_close(&transport);
        return -1;
    }
    struct relay *relay = memory_allocate_zeroed(relays->memory, sizeof *relay);
    relay->relays = relays;
    relay->stall.fire = give_up;
    init_end(relay, &relay->outer, transport);
    init_end(relay, &relay->inner, (struct transport){.fd = pair[0]});
    chain_append(&relays->all, &relay->link);
    relays->count++;
    serve(&relay->outer.watch, 0);
    return pair[1];
}
