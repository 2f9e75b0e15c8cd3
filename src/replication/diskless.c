#include "replication/diskless.h"

#include <errno.h>
#include <poll.h>

#include "keyspace/database.h"
#include "persistence/rdb/input.h"

enum {
    POLL_MS = 1
};

struct socket_feed {
    struct rdb_feed feed;
    struct diskless_source source;
    uint64_t given_bytes;
};

static bool is_empty(const struct keyspace *keyspace) {
    for (uint32_t db = 0; db < database_count(keyspace); db++) {
        if (database_size(keyspace, db).keys)
            return false;
    }
    return true;
}

/* swapdb promises the old data until the new has come. Both would not fit in maxmemory, so a file keeps that promise
   wherever one can be written. */
bool diskless_is_wanted(const struct replication *replication) {
    enum diskless_load mode = (enum diskless_load)replication->settings.diskless_load;
    return mode != DISKLESS_DISABLED &&
           (mode >= DISKLESS_FLUSH_BEFORE_LOAD || is_empty(replication->instance->keyspace) ||
            (mode == DISKLESS_SWAPDB && !download_is_possible()));
}

static bool await_input(const struct socket_feed *feed, struct text *cause) {
    const struct diskless_source *source = &feed->source;
    struct replication *replication = source->replication;
    int64_t since_us = clock_monotonic_us();
    while (!source->unread->length) {
        ssize_t got = transport_read(source->transport, &(struct iovec){source->buffer, source->buffer_bytes}, 1);
        if (got > 0) {
            *source->unread = (struct slice){source->buffer, (size_t)got};
            replication->stats.input_bytes += (size_t)got;
            network_stats(replication->instance->network)->input_bytes += (size_t)got;
        } else if (!got || (errno != EAGAIN && errno != EINTR)) {
            return text_fail(cause, "%s", got ? strerror(errno) : "the primary closed the connection");
        } else if ((clock_monotonic_us() - since_us) / SECOND_US >= replication->settings.timeout_s) {
            return text_fail(cause, "the primary has been silent for repl-timeout");
        } else if (!persistence_serve_while_loading(replication->persistence, feed->given_bytes)) {
            return text_fail(cause, "the load was interrupted");
        } else {
            poll(&(struct pollfd){.fd = source->transport->fd, .events = POLLIN}, 1, POLL_MS);
        }
    }
    return true;
}

static size_t read_socket(struct rdb_feed *base, void *to, size_t size, struct text *cause) {
    struct socket_feed *feed = CONTAINER_OF(base, struct socket_feed, feed);
    struct slice *unread = feed->source.unread;
    if (!await_input(feed, cause))
        return 0;
    size = MIN(size, unread->length);
    memcpy(to, unread->data, size);
    *unread = (struct slice){unread->data + size, unread->length - size};
    feed->given_bytes += size;
    return size;
}

/* The loader reads only when it lacks bytes, so all that it has left over came in its last read. */
static bool read_end(struct rdb_feed *base, uint64_t image_bytes, struct text *cause) {
    struct socket_feed *feed = CONTAINER_OF(base, struct socket_feed, feed);
    const struct handshake *handshake = feed->source.handshake;
    struct slice *unread = feed->source.unread;
    size_t extra = feed->given_bytes - image_bytes;
    *unread = (struct slice){unread->data - extra, unread->length + extra};
    if (!handshake->mark[0])
        return image_bytes == handshake->image_bytes || text_fail(cause, "the image is not of the announced length");
    char mark[ID_LENGTH];
    for (size_t length = 0, got; length < sizeof mark; length += got) {
        got = read_socket(base, mark + length, sizeof mark - length, cause);
        if (!got)
            return false;
    }
    return !memcmp(mark, handshake->mark, sizeof mark) || text_fail(cause, "the image does not end with its mark");
}

bool diskless_load(const struct diskless_source *source, struct rdb_position *position, struct text *error) {
    struct socket_feed feed = {.feed = {read_socket, read_end}, .source = *source};
    return persistence_load_feed(source->replication->persistence, &feed.feed,
                                 source->handshake->mark[0] ? 0 : source->handshake->image_bytes, position, error);
}
