#include "net/transport.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

ssize_t transport_write(const struct transport *transport, struct iovec *vectors, size_t count, size_t limit_bytes,
                        bool *is_full) {
    size_t offered_bytes = 0, used = 0;
    for (; used < count && offered_bytes < limit_bytes; used++) {
        vectors[used].iov_len = MIN(vectors[used].iov_len, limit_bytes - offered_bytes);
        offered_bytes += vectors[used].iov_len;
    }
    ssize_t sent;
    if (UNLIKELY(transport->layer))
        sent = transport->layer->operations->write(transport->layer, vectors, used);
    else if (used == 1)
        sent = send(transport->fd, vectors->iov_base, offered_bytes, MSG_NOSIGNAL);
    else
        sent = sendmsg(transport->fd, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = used}, MSG_NOSIGNAL);
    *is_full = sent < (ssize_t)offered_bytes || transport_holds_output(transport);
    return sent;
}

bool transport_write_whole(const struct transport *transport, struct slice bytes) {
    bool is_full;
    if (transport_write(transport, &(struct iovec){(void *)bytes.data, bytes.length}, 1, SIZE_MAX, &is_full) >= 0)
        errno = EMSGSIZE;
    return !is_full;
}

void transport_close(struct transport *transport) {
    if (transport->layer)
        transport->layer->operations->close(transport->layer);
    if (transport->fd >= 0)
        close(transport->fd);
    *transport = (struct transport){.fd = -1};
}
