/*
 * The bytes of a non-blocking socket: as they are, or through a layer such as TLS.
 *
 * A transport is used by one thread at a time, which need not be the main one. So a layer keeps away from the engine's
 * allocator, and from anything else that is not safe on any thread.
 */
#pragma once

#include <sys/socket.h>
#include <sys/uio.h>

#include "base/text.h"

enum transport_progress {
    TRANSPORT_ESTABLISHED,
    TRANSPORT_WANTS_READ,
    TRANSPORT_WANTS_WRITE,
    TRANSPORT_FAILED,
};

struct transport_layer;

/* `read` and `write` answer as readv and writev do: a count, 0 at the end of the input, or -1 with errno. */
struct transport_operations {
    /* Goes as far as the socket allows. It is called until it is established, before any read or write. */
    enum transport_progress (*handshake)(struct transport_layer *layer, struct text *error);
    ssize_t (*read)(struct transport_layer *layer, const struct iovec *vectors, size_t count);
    /* Bytes that it does not count may be offered again in other pieces, or never. So it counts all that it has
       encoded, keeps what the socket did not take, and sends that first. With no vectors it sends only that. */
    ssize_t (*write)(struct transport_layer *layer, const struct iovec *vectors, size_t count);
    /* Frees the layer. The socket is still open. */
    void (*close)(struct transport_layer *layer);
};

/* The first member of a layer's own state. Each operation leaves the two flags current. */
struct transport_layer {
    const struct transport_operations *operations;
    bool holds_input;  /* a read would give bytes even if the socket has none */
    bool holds_output; /* bytes wait for room in the socket */
};

/* Makes layers, on the main thread. */
struct transport_provider {
    /* `host` is the name that was dialled, or NULL for a socket that was accepted. NULL, with a message, on failure. */
    struct transport_layer *(*wrap)(struct transport_provider *provider, int fd, const char *host, struct text *error);
    int64_t handshake_timeout_ms;
};

struct transport {
    int fd;                        /* -1 for none */
    struct transport_layer *layer; /* NULL for plain bytes */
};

static inline ssize_t transport_read(const struct transport *transport, const struct iovec *vectors, size_t count) {
    if (UNLIKELY(transport->layer))
        return transport->layer->operations->read(transport->layer, vectors, count);
    return count == 1 ? recv(transport->fd, vectors->iov_base, vectors->iov_len, 0)
                      : readv(transport->fd, vectors, (int)count);
}

/* Offers at most `limit_bytes`, to which it cuts the vectors. Says in `is_full` whether to wait for EPOLLOUT. */
ssize_t transport_write(const struct transport *transport, struct iovec *vectors, size_t count, size_t limit_bytes,
                        bool *is_full);
/* For a short message on a socket that has room. False, with errno, unless all of it has gone. */
bool transport_write_whole(const struct transport *transport, struct slice bytes);
/* Closes the socket too, and leaves none. */
void transport_close(struct transport *transport);

/* If so, epoll will not tell: read again, or call loop_raise. */
static inline bool transport_holds_input(const struct transport *transport) {
    return UNLIKELY(transport->layer) && transport->layer->holds_input;
}

/* If so, wait for EPOLLOUT and write again, be it no vectors. */
static inline bool transport_holds_output(const struct transport *transport) {
    return UNLIKELY(transport->layer) && transport->layer->holds_output;
}
