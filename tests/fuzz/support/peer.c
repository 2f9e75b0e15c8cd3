#include "fuzz/support/peer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/number.h"
#include "runtime/client.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

struct peer {
    struct instance *instance; /* NULL while it is not connected */
    int fd, server_fd;
    struct text line;
    uint64_t bulk_left; /* with its CRLF */
};

static struct peer peers[PEERS_MAX];

static void check_line(struct peer *peer, struct slice line) {
    CHECK(line.length >= 3 && memchr(line.data, '\r', line.length) == line.data + line.length - 2);
    CHECK(line.data[0] && strchr("+-:$*_,#(=%~>|", line.data[0]));
    int64_t number = 0;
    if (strchr(":$*=%~>|", line.data[0]))
        CHECK(number_parse_integer((struct slice){line.data + 1, line.length - 3}, &number));
    if (strchr("$=", line.data[0]) && number >= 0)
        peer->bulk_left = (uint64_t)number + 2;
}

static void check_replies(struct peer *peer, struct slice bytes) {
    while (bytes.length) {
        size_t taken = 1;
        if (peer->bulk_left > 2) {
            taken = MIN(bytes.length, peer->bulk_left - 2);
            peer->bulk_left -= taken;
        } else if (peer->bulk_left) {
            CHECK(bytes.data[0] == (peer->bulk_left-- == 2 ? '\r' : '\n'));
        } else {
            const char *newline = memchr(bytes.data, '\n', bytes.length);
            taken = newline ? (size_t)(newline - bytes.data) + 1 : bytes.length;
            text_append(&peer->line, (struct slice){bytes.data, taken});
            if (newline) {
                check_line(peer, text_slice(&peer->line));
                peer->line.length = 0;
            }
        }
        bytes = (struct slice){bytes.data + taken, bytes.length - taken};
    }
}

/* What follows SYNC is an image, which is no RESP. */
static bool is_replica(const struct peer *peer) {
    CHAIN_EACH (link, &peer->instance->clients) {
        const struct client *client = CONTAINER_OF(link, struct client, link);
        if (connection_fd(client->connection) == peer->server_fd)
            return client->flags & CLIENT_REPLICA;
    }
    return false;
}

/* build.cmake has the linker send the server's calls of these three here. */
ssize_t __wrap_recv(int fd, void *buffer, size_t size, int flags) {
    (void)flags;
    return read(fd, buffer, size);
}

ssize_t __wrap_send(int fd, const void *buffer, size_t size, int flags) {
    (void)flags;
    for (struct peer *peer = peers; peer < peers + PEERS_MAX; peer++) {
        if (peer->instance && peer->server_fd == fd && !is_replica(peer))
            check_replies(peer, (struct slice){buffer, size});
    }
    return (ssize_t)size;
}

ssize_t __wrap_sendmsg(int fd, const struct msghdr *message, int flags) {
    ssize_t sent = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        sent += __wrap_send(fd, message->msg_iov[i].iov_base, message->msg_iov[i].iov_len, flags);
    return sent;
}

static void disconnect(struct peer *peer) {
    if (peer->instance)
        close(peer->fd);
    text_free(&peer->line);
    *peer = (struct peer){0};
}

static void connect_to(struct instance *instance, struct peer *peer) {
    int ends[2];
    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR && pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0);
    /* One that the server has closed may have had the same number. */
    for (struct peer *other = peers; other < peers + PEERS_MAX; other++) {
        if (other->server_fd == ends[0])
            disconnect(other);
    }
    *peer = (struct peer){.instance = instance, .fd = ends[1], .server_fd = ends[0]};
    CHECK(client_accept(instance, peer->server_fd));
}

void peer_send(struct server *server, size_t index, struct slice bytes) {
    struct peer *peer = &peers[index];
    if (!peer->instance)
        connect_to(server->instance, peer);
    while (bytes.length && !server->instance->stopping) {
        ssize_t written = write(peer->fd, bytes.data, bytes.length);
        if (written < 0) {
            disconnect(peer);
            return;
        }
        bytes = (struct slice){bytes.data + written, bytes.length - (size_t)written};
        server_turn(server);
    }
}

void peers_close(void) {
    for (size_t i = 0; i < PEERS_MAX; i++)
        disconnect(&peers[i]);
}
