/* A connection to another server, with a queue each way. */
#pragma once

#include "net/connection.h"
#include "net/dialer.h"

/* No callback comes from inside a call below, other than peer_socket_wait. The owner may close it in any. */
struct peer_socket {
    /* It has connected, `input` has grown, or `output` has emptied. */
    void (*progressed)(struct peer_socket *socket);
    /* It is closed by then. */
    void (*failed)(struct peer_socket *socket, const char *cause);
    struct output output;
    struct buffer input;

    struct loop *loop;
    struct transport transport;
    struct watch watch;
    struct dialer dialer;
    struct negotiation *negotiation;
    struct timer failing;
    bool is_in_call;
    char cause[96];
};

/* Leaves the two callbacks alone. With `while_busy` it is also served during a long script or load. */
void peer_socket_init(struct peer_socket *socket, struct memory *memory, struct loop *loop, struct network *network,
                      bool while_busy);
void peer_socket_dial(struct peer_socket *socket, const struct endpoint *endpoint, bool uses_tls);
/* Takes over a socket that was accepted. Without TLS it is open at once. */
void peer_socket_adopt(struct peer_socket *socket, int fd, bool uses_tls);
/* Sends as much of `output` as goes now, and the rest later. */
void peer_socket_flush(struct peer_socket *socket);
void peer_socket_consume(struct peer_socket *socket, size_t size);
/* Empties both queues. It can be dialled again. */
void peer_socket_close(struct peer_socket *socket);

/* For a caller that cannot go back to the loop: these two hold up the whole server. The first fails without a callback,
   and the second returns false at the timeout. */
bool peer_socket_dial_now(struct peer_socket *socket, const struct endpoint *endpoint, bool uses_tls, int timeout_ms);
bool peer_socket_wait(struct peer_socket *socket, int timeout_ms);

static inline bool peer_socket_is_open(const struct peer_socket *socket) {
    return socket->transport.fd >= 0;
}
