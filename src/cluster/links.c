#include "cluster/links.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/words.h"
#include "cluster/bus/bus.h"
#include "cluster/peer_socket.h"
#include "net/listener.h"

enum {
    ADDRESSES_MAX = 16,
    BACKLOG = 511,
    /* Links on which no member of the cluster has spoken. */
    STRANGERS_MAX = 1024,
    DEFAULT_LIMIT_BYTES = 64 * MIB,
};

struct node_link {
    struct bus_link link;
    struct peer_socket socket;
    struct cluster_links *links;
    struct chain member, unsent;
    bool is_closed, has_overflowed;
};

struct cluster_links {
    struct cluster *cluster;
    void (*heard)(struct cluster *cluster);
    struct listener_owner owner;
    struct listener *listeners[ADDRESSES_MAX];
    struct text addresses;
    int port;
    struct chain open, closed, unsent;
    size_t strangers;
    uint64_t overflows;
};

static struct node_link *link_of(const struct bus_link *link) {
    return CONTAINER_OF(link, struct node_link, link);
}

static struct bus *timed_bus(const struct cluster_links *links) {
    const struct instance *instance = links->cluster->instance;
    bus_set_time(links->cluster->bus, instance->monotonic_us / 1000, instance->wall_us / 1000);
    return links->cluster->bus;
}

/* Its input may be in use, so it is freed at the end of the turn. */
static void close_link(struct bus_host *host, struct bus_link *closed) {
    (void)host;
    struct node_link *link = link_of(closed);
    link->is_closed = true;
    chain_remove(&link->unsent);
    chain_remove(&link->member);
    chain_append(&link->links->closed, &link->member);
}

static void drop(struct node_link *link) {
    bus_link_lost(link->links->cluster->bus, &link->link);
    close_link(NULL, &link->link);
}

static void failed(struct peer_socket *socket, const char *cause) {
    struct node_link *link = CONTAINER_OF(socket, struct node_link, socket);
    if (link->link.node)
        log_write(link->links->cluster->instance->log, LOG_LEVEL_DEBUG, "The cluster link with %s has ended: %s",
                  link->link.node->id, cause);
    drop(link);
}

static void note_ip(int fd, int (*get_address)(int, __SOCKADDR_ARG, socklen_t *), char ip[NODE_IP_SIZE]) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    if (get_address(fd, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, ip, NODE_IP_SIZE, NULL, 0, NI_NUMERICHOST) != 0)
        ip[0] = '\0';
}

static void take_messages(struct node_link *link, struct bus *bus) {
    struct instance *instance = link->links->cluster->instance;
    struct slice rest = buffer_slice(&link->socket.input);
    while (rest.length >= MESSAGE_PREFIX_BYTES && !link->is_closed) {
        /* Until a member has spoken, as it does first on any link, nothing is long. */
        size_t most = link->link.node ? 2 * (size_t)network_settings(instance->network)->bulk_max_bytes : 0;
        size_t length = message_length(rest.data, most);
        if (length > rest.length)
            break;
        bus_receive(bus, &link->link, (struct slice){rest.data, length});
        rest = (struct slice){rest.data + length, rest.length - length};
    }
    peer_socket_consume(&link->socket, link->socket.input.length - rest.length);
}

static void progressed(struct peer_socket *socket) {
    struct node_link *link = CONTAINER_OF(socket, struct node_link, socket);
    if (link->is_closed)
        return;
    struct bus *bus = timed_bus(link->links);
    if (!link->link.is_connected) {
        note_ip(socket->transport.fd, getpeername, link->link.peer_ip);
        note_ip(socket->transport.fd, getsockname, link->link.local_ip);
        bus_link_connected(bus, &link->link);
    }
    take_messages(link, bus);
    link->links->heard(link->links->cluster);
}

static struct node_link *create_link(struct cluster_links *links) {
    struct instance *instance = links->cluster->instance;
    struct node_link *link = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *link);
    *link = (struct node_link){.link.created_ms = instance->monotonic_us / 1000,
                               .socket = {.progressed = progressed, .failed = failed},
                               .links = links};
    peer_socket_init(&link->socket, instance->memory, instance->loop, instance->network, true);
    chain_append(&links->open, &link->member);
    return link;
}

static struct bus_link *open_link(struct bus_host *host, const struct node_address *address) {
    struct cluster *cluster = CONTAINER_OF(host, struct cluster, host);
    struct node_link *link = create_link(cluster->links);
    struct endpoint endpoint = {.port = address->bus_port};
    memcpy(endpoint.host, address->ip, NODE_IP_SIZE);
    peer_socket_dial(&link->socket, &endpoint, cluster->settings.bus.uses_tls);
    return &link->link;
}

static void accepted(struct listener_owner *owner, int fd, bool in_reserve) {
    struct cluster_links *links = CONTAINER_OF(owner, struct cluster_links, owner);
    if (in_reserve || links->strangers >= STRANGERS_MAX) {
        close(fd);
        return;
    }
    links->strangers++;
    struct node_link *link = create_link(links);
    link->link.is_inbound = true;
    peer_socket_adopt(&link->socket, fd, links->cluster->settings.bus.uses_tls);
}

static void send_bytes(struct bus_host *host, struct bus_link *to, struct slice bytes) {
    const struct cluster_settings *settings = &CONTAINER_OF(host, struct cluster, host)->settings;
    struct node_link *link = link_of(to);
    size_t limit_bytes = settings->link_limit_bytes ? (size_t)settings->link_limit_bytes : DEFAULT_LIMIT_BYTES;
    link->has_overflowed |= output_size(&link->socket.output) > limit_bytes;
    if (!link->has_overflowed)
        output_append(&link->socket.output, bytes);
    if (!chain_is_linked(&link->unsent))
        chain_append(&link->links->unsent, &link->unsent);
}

void links_flush(struct cluster_links *links) {
    for (struct chain *next; (next = chain_pop(&links->unsent));) {
        struct node_link *link = CONTAINER_OF(next, struct node_link, unsent);
        if (!link->has_overflowed) {
            peer_socket_flush(&link->socket);
            continue;
        }
        log_write(links->cluster->instance->log, LOG_LEVEL_WARNING,
                  "Closing the cluster link with %s: what waits for it has passed cluster-link-sendbuf-limit",
                  link->link.peer_ip);
        links->overflows++;
        drop(link);
    }
    for (struct chain *next; (next = chain_pop(&links->closed));) {
        struct node_link *link = CONTAINER_OF(next, struct node_link, member);
        peer_socket_close(&link->socket);
        memory_free(links->cluster->instance->memory, link);
    }
}

/* A node that this one has forgotten, or has yet to learn of, dials again. */
void links_tick(struct cluster_links *links) {
    const struct bus *bus = links->cluster->bus;
    if (!links->strangers)
        return;
    links->strangers = 0;
    CHAIN_EACH (member, &links->open) {
        struct node_link *link = CONTAINER_OF(member, struct node_link, member);
        if (link->link.node)
            continue;
        if (bus_since(bus, link->link.created_ms) > 2 * MAX(bus->settings.node_timeout_ms, 1000))
            drop(link);
        else
            links->strangers++;
    }
}

size_t links_backlog_bytes(const struct bus_link *link) {
    return output_size(&link_of(link)->socket.output);
}

uint64_t links_overflow_count(const struct cluster_links *links) {
    return links->overflows;
}

static void stop_listening(struct cluster_links *links) {
    for (size_t i = 0; i < ADDRESSES_MAX; i++) {
        listener_close(links->listeners[i]);
        links->listeners[i] = NULL;
    }
    text_free(&links->addresses);
}

/* A leading '-' marks an address that the machine need not have. */
static bool listen_on(struct cluster_links *links, const char *address, struct listener **listener,
                      struct text *error) {
    bool is_optional = *address == '-';
    struct text cause = {0};
    *listener = listener_open_tcp(&links->owner, address + is_optional, links->port, BACKLOG, &cause);
    bool is_fine = *listener || (is_optional && errno != EADDRINUSE) ||
                   text_fail(error, "Failed to bind the cluster bus to %s port %d: %s", address + is_optional,
                             links->port, cause.data);
    text_free(&cause);
    return is_fine;
}

bool links_listen(struct cluster_links *links, const char *addresses, int port, struct text *error) {
    if (port == links->port && slice_equal(text_slice(&links->addresses), slice_of(addresses)))
        return true;
    struct words words;
    if (!words_split(&words, slice_of(addresses)))
        return text_fail(error, "unbalanced quotes in bind");
    stop_listening(links);
    links->port = port;
    text_append(&links->addresses, slice_of(addresses));
    bool is_listening = true;
    for (size_t i = 0; is_listening && i < MIN(words.count, ADDRESSES_MAX); i++)
        is_listening = listen_on(links, words.items[i].data, &links->listeners[i], error);
    words_free(&words);
    return is_listening;
}

struct cluster_links *links_create(struct cluster *cluster, void (*heard)(struct cluster *cluster)) {
    struct instance *instance = cluster->instance;
    struct cluster_links *links = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *links);
    *links = (struct cluster_links){
        .cluster = cluster, .heard = heard, .owner = {instance->memory, instance->loop, accepted}};
    chain_init(&links->open);
    chain_init(&links->closed);
    chain_init(&links->unsent);
    cluster->host.open = open_link;
    cluster->host.send = send_bytes;
    cluster->host.close = close_link;
    return links;
}

void links_destroy(struct cluster_links *links) {
    CHAIN_EACH (member, &links->open)
        close_link(NULL, &CONTAINER_OF(member, struct node_link, member)->link);
    links_flush(links);
    stop_listening(links);
    memory_free(links->cluster->instance->memory, links);
}
