#include "cluster/peer_socket.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

#include "base/number.h"

enum {
    READ_BYTES = 32 * KIB,
    WRITE_BYTES = 256 * KIB,
    WRITE_VECTORS = 64,
};

void peer_socket_close(struct peer_socket *socket) {
    dialer_cancel(&socket->dialer);
    loop_stop_timer(socket->loop, &socket->failing);
    if (socket->negotiation)
        negotiation_cancel(socket->negotiation);
    socket->negotiation = NULL;
    if (peer_socket_is_open(socket)) {
        loop_unwatch(socket->loop, &socket->watch);
        transport_close(&socket->transport);
    }
    output_clear(&socket->output);
    buffer_free(&socket->input);
    socket->cause[0] = '\0';
}

static void report_failure(struct timer *timer) {
    struct peer_socket *socket = CONTAINER_OF(timer, struct peer_socket, failing);
    char cause[sizeof socket->cause];
    memcpy(cause, socket->cause, sizeof cause);
    peer_socket_close(socket);
    socket->failed(socket, cause);
}

static void fail(struct peer_socket *socket, const char *cause) {
    snprintf(socket->cause, sizeof socket->cause, "%s", cause);
    if (socket->is_in_call)
        loop_start_timer(socket->loop, &socket->failing, 0);
    else
        report_failure(&socket->failing);
}

static bool has_output(const struct peer_socket *socket) {
    return output_size(&socket->output) || transport_holds_output(&socket->transport);
}

/* False with errno. */
static bool send_some(struct peer_socket *socket) {
    struct iovec vectors[WRITE_VECTORS];
    bool is_full;
    size_t count = output_peek(&socket->output, vectors, WRITE_VECTORS);
    ssize_t sent = transport_write(&socket->transport, vectors, count, WRITE_BYTES, &is_full);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        return false;
    output_consume(&socket->output, (size_t)MAX(sent, 0));
    if (!output_size(&socket->output))
        output_clear(&socket->output);
    return loop_watch(socket->loop, &socket->watch, has_output(socket) ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void peer_socket_flush(struct peer_socket *socket) {
    socket->is_in_call = true;
    if (peer_socket_is_open(socket) && has_output(socket) && !send_some(socket))
        fail(socket, strerror(errno));
    socket->is_in_call = false;
}

/* Returns why the connection has ended, or NULL. */
static const char *receive(struct peer_socket *socket) {
    char bytes[READ_BYTES];
    ssize_t count = transport_read(&socket->transport, &(struct iovec){bytes, sizeof bytes}, 1);
    if (count <= 0)
        return !count ? "the connection was closed" : errno == EAGAIN || errno == EINTR ? NULL : strerror(errno);
    buffer_append(&socket->input, bytes, (size_t)count);
    if (transport_holds_input(&socket->transport))
        loop_raise(socket->loop, &socket->watch);
    return NULL;
}

static void ready(struct watch *watch, uint32_t events) {
    struct peer_socket *socket = CONTAINER_OF(watch, struct peer_socket, watch);
    size_t had_bytes = socket->input.length;
    const char *cause = events & ~(uint32_t)EPOLLOUT ? receive(socket) : NULL;
    /* A peer that hangs up may have said why. */
    if (!cause && events & EPOLLOUT && !send_some(socket) && socket->input.length == had_bytes)
        cause = strerror(errno);
    if (cause)
        fail(socket, cause);
    else
        socket->progressed(socket);
}

void peer_socket_consume(struct peer_socket *socket, size_t size) {
    struct buffer *input = &socket->input;
    if (size == input->length) {
        buffer_free(input);
    } else if (size) {
        input->length -= size;
        memmove(input->data, input->data + size, input->length);
    }
}

static bool take_transport(struct peer_socket *socket, struct transport transport, uint32_t events) {
    const int on = 1;
    setsockopt(transport.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    socket->transport = transport;
    socket->watch.fd = transport.fd;
    if (!loop_watch(socket->loop, &socket->watch, events))
        return false;
    if (transport_holds_input(&transport))
        loop_raise(socket->loop, &socket->watch);
    return true;
}

/* The owner hears of it when the socket turns out to be writable. */
static void established(struct peer_socket *socket, struct transport transport, const char *cause) {
    if (transport.fd < 0)
        fail(socket, cause);
    else if (!take_transport(socket, transport, EPOLLIN | EPOLLOUT))
        fail(socket, strerror(errno));
}

static void dialled(struct dialer *dialer, struct transport transport, const char *cause) {
    established(CONTAINER_OF(dialer, struct peer_socket, dialer), transport, cause);
}

static void negotiated(void *context, struct transport transport, const char *peer, const char *cause) {
    (void)peer;
    struct peer_socket *socket = context;
    socket->negotiation = NULL;
    established(socket, transport, cause);
}

void peer_socket_init(struct peer_socket *socket, struct memory *memory, struct loop *loop, struct network *network,
                      bool while_busy) {
    *socket = (struct peer_socket){.progressed = socket->progressed,
                                   .failed = socket->failed,
                                   .input = {.memory = memory, .kind = MEMORY_BUFFER},
                                   .loop = loop,
                                   .transport.fd = -1,
                                   .watch = {.fd = -1, .ready = ready, .while_busy = while_busy},
                                   .dialer = {.network = network, .done = dialled},
                                   .failing.fire = report_failure};
    output_init(&socket->output, memory);
}

void peer_socket_dial(struct peer_socket *socket, const struct endpoint *endpoint, bool uses_tls) {
    socket->is_in_call = true;
    dialer_start(&socket->dialer, endpoint, uses_tls);
    socket->is_in_call = false;
}

void peer_socket_adopt(struct peer_socket *socket, int fd, bool uses_tls) {
    socket->is_in_call = true;
    if (uses_tls)
        socket->negotiation = negotiation_start(socket->dialer.network, fd, NULL, negotiated, socket);
    else
        established(socket, (struct transport){fd, NULL}, NULL);
    socket->is_in_call = false;
}

/* Returns the events that came. */
static uint32_t await(int fd, short events, int timeout_ms) {
    struct pollfd polled = {.fd = fd, .events = events};
    return poll(&polled, 1, timeout_ms) == 1 ? (uint32_t)polled.revents : 0;
}

static bool connect_now(struct transport *transport, const struct addrinfo *address, int timeout_ms) {
    transport->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (transport->fd < 0)
        return false;
    if ((connect(transport->fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS) &&
        await(transport->fd, POLLOUT, timeout_ms) == POLLOUT)
        return true;
    transport_close(transport);
    return false;
}

static bool negotiate_now(struct transport *transport, struct transport_provider *tls, const char *host,
                          int timeout_ms) {
    struct text error = {0};
    transport->layer = tls ? tls->wrap(tls, transport->fd, host, &error) : NULL;
    enum transport_progress progress = transport->layer ? TRANSPORT_WANTS_WRITE : TRANSPORT_FAILED;
    while ((progress == TRANSPORT_WANTS_READ || progress == TRANSPORT_WANTS_WRITE) &&
           await(transport->fd, progress == TRANSPORT_WANTS_READ ? POLLIN : POLLOUT, timeout_ms))
        progress = transport->layer->operations->handshake(transport->layer, &error);
    text_free(&error);
    if (progress != TRANSPORT_ESTABLISHED)
        transport_close(transport);
    return progress == TRANSPORT_ESTABLISHED;
}

bool peer_socket_dial_now(struct peer_socket *socket, const struct endpoint *endpoint, bool uses_tls, int timeout_ms) {
    char port[NUMBER_INTEGER_SIZE + 1] = {0};
    number_format_integer(port, endpoint->port);
    struct addrinfo *addresses;
    if (getaddrinfo(endpoint->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses) != 0)
        return false;
    struct transport transport = {.fd = -1};
    const struct addrinfo *address = addresses;
    while (address && !connect_now(&transport, address, timeout_ms))
        address = address->ai_next;
    freeaddrinfo(addresses);
    struct transport_provider *tls = network_settings(socket->dialer.network)->tls;
    return transport.fd >= 0 && (!uses_tls || negotiate_now(&transport, tls, endpoint->host, timeout_ms)) &&
           take_transport(socket, transport, EPOLLIN);
}

bool peer_socket_wait(struct peer_socket *socket, int timeout_ms) {
    _Static_assert((int)POLLIN == (int)EPOLLIN && (int)POLLOUT == (int)EPOLLOUT, "poll's events serve as epoll's");
    uint32_t events = transport_holds_input(&socket->transport)
                          ? EPOLLIN
                          : await(socket->transport.fd, has_output(socket) ? POLLIN | POLLOUT : POLLIN, timeout_ms);
    if (events)
        ready(&socket->watch, events);
    return events;
}
