#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

#include "net/state.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* Its family is AF_UNSPEC when the connection has gone. */
static union address address_of(int fd, bool of_peer) {
    union address address;
    socklen_t size = sizeof address;
    memset(&address, 0, sizeof address);
    if (of_peer ? getpeername(fd, &address.any, &size) : getsockname(fd, &address.any, &size))
        address.any.sa_family = AF_UNSPEC;
    return address;
}

static void format(const union address *address, char to[CONNECTION_ADDRESS_SIZE]) {
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        snprintf(to, CONNECTION_ADDRESS_SIZE, "%s:%d", host, ntohs(address->v4.sin_port));
    } else if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        snprintf(to, CONNECTION_ADDRESS_SIZE, "[%s]:%d", host, ntohs(address->v6.sin6_port));
    } else if (address->any.sa_family == AF_UNIX) {
        snprintf(to, CONNECTION_ADDRESS_SIZE, "%.*s:0", (int)sizeof address->local.sun_path, address->local.sun_path);
    } else {
        snprintf(to, CONNECTION_ADDRESS_SIZE, "?:0");
    }
}

void connection_local_address(const struct connection *connection, char address[CONNECTION_ADDRESS_SIZE]) {
    union address local = address_of(connection->watch.fd, false);
    format(&local, address);
}

void socket_peer_address(int fd, char address[CONNECTION_ADDRESS_SIZE]) {
    union address peer = address_of(fd, true);
    if (peer.any.sa_family == AF_UNIX)
        peer = address_of(fd, false);
    format(&peer, address);
}

void connection_peer_address(const struct connection *connection, char address[CONNECTION_ADDRESS_SIZE]) {
    socket_peer_address(connection->watch.fd, address);
}

bool socket_is_local(int fd) {
    union address peer = address_of(fd, true);
    if (peer.any.sa_family == AF_INET)
        return ntohl(peer.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (peer.any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&peer.v6.sin6_addr);
    return peer.any.sa_family == AF_UNIX;
}

bool connection_is_local(const struct connection *connection) {
    return socket_is_local(connection->watch.fd);
}
