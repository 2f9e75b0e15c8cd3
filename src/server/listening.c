/* Where the server listens, and whom it lets in. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/metric.h"
#include "base/option.h"
#include "base/words.h"
#include "dashboard/dashboard.h"
#include "net/listener.h"
#include "net/negotiation.h"
#include "net/relay.h"
#include "runtime/module.h"
#include "server/modules.h"
#include "server/tls.h"

enum {
    ADDRESSES_MAX = 16,
    OWN_DESCRIPTORS = 64, /* listeners, files, the dashboard's clients */
    HTTPS_CONNECTIONS_MAX = 32,
    KEEPALIVE_PROBES = 3,
    KEEPALIVE_MAX_S = 32767, /* the kernel's limit */
};

/* A TCP port, on each of the addresses. */
struct door {
    struct listener_owner owner;
    const char *name; /* its option's */
    int64_t port;
    struct listener *listeners[ADDRESSES_MAX];
};

struct listening {
    struct module module;
    struct door main, secure, http;
    struct tls *tls;
    struct relays relays; /* between HTTPS clients and the dashboard */
    struct dashboard *dashboard;
    char *addresses, *socket_path, *zone;
    int64_t backlog, keepalive_s, clients_max;
    mode_t socket_mode;
    bool protected_mode;
    struct listener *local;
    uint64_t rejected;
};

/* A new socket has room for a short reply, and nothing more is owed if it has not. */
static void turn_away(struct listening *listening, int fd, const char *reply) {
    (void)send(fd, reply, strlen(reply), MSG_NOSIGNAL);
    close(fd);
    listening->rejected++;
}

/* These all fail, harmlessly, on a Unix socket. */
static void tune(const struct listening *listening, int fd) {
    const int on = 1, probes = KEEPALIVE_PROBES, idle_s = (int)MIN(listening->keepalive_s, KEEPALIVE_MAX_S);
    const int interval_s = MAX(idle_s / probes, 1);
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 || !idle_s)
        return;
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_s, sizeof idle_s);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval_s, sizeof interval_s);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
}

static bool is_full(const struct listening *listening) {
    const struct instance *instance = listening->module.instance;
    return instance->client_count + negotiation_count(instance->network) >= (size_t)listening->clients_max;
}

static void enforce_protected_mode(struct listening *listening, struct client *client) {
    if (!listening->protected_mode || client->instance->needs_login || connection_is_local(client->connection))
        return;
    reply_error(client->out, SLICE("DENIED Ebb is running in protected mode: no password is set, so it serves only "
                                   "clients on its own machine. Set requirepass, or, if only trusted machines can "
                                   "reach it, set protected-mode to no."));
    connection_close_after_replies(client->connection);
    connection_send_soon(client->connection);
    listening->rejected++;
}

static void accepted(struct listener_owner *owner, int fd, bool in_reserve) {
    struct listening *listening = CONTAINER_OF(owner, struct listening, main.owner);
    struct instance *instance = listening->module.instance;
    if (in_reserve || is_full(listening)) {
        turn_away(listening, fd, "-ERR max number of clients reached\r\n");
        return;
    }
    tune(listening, fd);
    struct client *client = client_accept(instance, fd);
    if (client)
        enforce_protected_mode(listening, client);
}

static void negotiated(void *context, struct transport transport, const char *peer, const char *cause) {
    struct listening *listening = context;
    if (cause) {
        tls_report_failure(listening->tls, peer, cause);
        return;
    }
    struct client *client = client_accept(listening->module.instance, transport.fd);
    if (!client) {
        transport.layer->operations->close(transport.layer);
        return;
    }
    connection_set_layer(client->connection, transport.layer);
    tls_log_in(listening->tls, client);
    enforce_protected_mode(listening, client);
}

/* A client that is one too many gets no reason: that would take a handshake. */
static void accepted_secure(struct listener_owner *owner, int fd, bool in_reserve) {
    struct listening *listening = CONTAINER_OF(owner, struct listening, secure.owner);
    if (in_reserve || is_full(listening)) {
        turn_away(listening, fd, "");
        return;
    }
    tune(listening, fd);
    negotiation_start(listening->module.instance->network, fd, NULL, negotiated, listening);
}

static bool is_untrusted(const struct listening *listening, int fd) {
    return listening->protected_mode && !socket_is_local(fd);
}

static void negotiated_http(void *context, struct transport transport, const char *peer, const char *cause) {
    struct listening *listening = context;
    if (cause) {
        tls_report_failure(listening->tls, peer, cause);
    } else if (!listening->http.port) {
        transport_close(&transport);
    } else {
        bool is_refused = is_untrusted(listening, transport.fd);
        int fd = relays_open(&listening->relays, transport);
        if (fd >= 0)
            dashboard_accept(listening->dashboard, fd, is_refused);
    }
}

static void accepted_http(struct listener_owner *owner, int fd, bool in_reserve) {
    struct listening *listening = CONTAINER_OF(owner, struct listening, http.owner);
    struct instance *instance = listening->module.instance;
    /* A probe must get through while the clients are at their limit. */
    size_t handshakes_max = HTTPS_CONNECTIONS_MAX + (size_t)listening->clients_max;
    if (in_reserve ||
        (instance->tls.for_http && instance->client_count + negotiation_count(instance->network) >= handshakes_max)) {
        close(fd);
    } else if (instance->tls.for_http) {
        tune(listening, fd);
        negotiation_start_with(instance->network, tls_http_provider(listening->tls), fd, NULL, negotiated_http,
                               listening);
    } else {
        dashboard_accept(listening->dashboard, fd, is_untrusted(listening, fd));
    }
}

static void close_door(struct door *door) {
    for (size_t i = 0; i < ADDRESSES_MAX; i++) {
        listener_close(door->listeners[i]);
        door->listeners[i] = NULL;
    }
}

static void announce(const struct listening *listening, const struct door *door, const char *address) {
    struct log *log = listening->module.instance->log;
    bool is_v6 = strchr(address, ':'), is_any = strchr(address, '*') || !address[strspn(address, "0.:")];
    const char *scheme = listening->module.instance->tls.for_http ? "https" : "http";
    if (door != &listening->http)
        log_write(log, LOG_LEVEL_NOTICE, "Listening on %s port %" PRId64 "%s", address, door->port,
                  door == &listening->secure ? " for TLS" : "");
    else if (is_any)
        log_write(log, LOG_LEVEL_NOTICE, "The dashboard is at %s://%s:%" PRId64 "/, and on every other %s address",
                  scheme, is_v6 ? "[::1]" : "127.0.0.1", door->port, is_v6 ? "IPv6" : "IPv4");
    else
        log_write(log, LOG_LEVEL_NOTICE, "The dashboard is at %s://%s%s%s:%" PRId64 "/", scheme, is_v6 ? "[" : "",
                  address, is_v6 ? "]" : "", door->port);
}

/* A leading '-' marks an address that the machine need not have. */
static bool open_address(struct listening *listening, struct door *door, const char *address,
                         struct listener **listener, struct text *error) {
    bool optional = *address == '-';
    address += optional;
    struct text cause = {0};
    *listener = listener_open_tcp(&door->owner, address, (int)door->port, (int)listening->backlog, &cause);
    bool absent = !*listener && (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT || errno == EPROTONOSUPPORT);
    bool acceptable = *listener || (optional && absent);
    if (*listener)
        announce(listening, door, address);
    if (!acceptable)
        text_printf(error, "Failed to bind to %s %s %" PRId64 ": %s", address, door->name, door->port, cause.data);
    text_free(&cause);
    return acceptable;
}

static bool open_door(struct listening *listening, struct door *door, struct text *error) {
    struct words addresses;
    if (!words_split(&addresses, slice_of(listening->addresses)))
        return text_fail(error, "unbalanced quotes in bind");
    close_door(door);
    bool opened = addresses.count <= ADDRESSES_MAX || text_fail(error, "Too many bind addresses specified.");
    for (size_t i = 0; opened && door->port && i < addresses.count; i++)
        opened = open_address(listening, door, addresses.items[i].data, &door->listeners[i], error);
    words_free(&addresses);
    return opened;
}

static bool open_main(void *owner, struct text *error) {
    struct listening *listening = owner;
    return open_door(listening, &listening->main, error);
}

static bool open_secure(void *owner, struct text *error) {
    struct listening *listening = owner;
    listening->module.instance->tls.port = listening->secure.port;
    return tls_prepare(listening->tls, error) && open_door(listening, &listening->secure, error);
}

static bool open_http(void *owner, struct text *error) {
    struct listening *listening = owner;
    return open_door(listening, &listening->http, error) &&
           dashboard_switch(listening->dashboard, listening->http.port != 0, error);
}

static bool open_tcp(void *owner, struct text *error) {
    return open_main(owner, error) && open_secure(owner, error) && open_http(owner, error);
}

static bool open_local(struct listening *listening, struct text *error) {
    struct text cause = {0};
    listening->local = listener_open_unix(&listening->main.owner, listening->socket_path, listening->socket_mode,
                                          (int)listening->backlog, &cause);
    if (listening->local)
        log_write(listening->module.instance->log, LOG_LEVEL_NOTICE, "Listening on %s", listening->socket_path);
    else
        text_printf(error, "Failed opening Unix socket %s: %s", listening->socket_path, cause.data);
    text_free(&cause);
    return listening->local;
}

/* Raises the limit on descriptors as far as is needed and allowed. Returns how many clients then fit. */
static int64_t make_room_for_clients(int64_t wanted) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    struct rlimit raised = {MIN((rlim_t)wanted + OWN_DESCRIPTORS, limit.rlim_max), limit.rlim_max};
    if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return (int64_t)MIN((rlim_t)wanted, limit.rlim_cur - MIN(OWN_DESCRIPTORS, limit.rlim_cur / 2));
}

static bool apply_clients_max(void *owner, struct text *error) {
    struct listening *listening = owner;
    int64_t fitting = make_room_for_clients(listening->clients_max);
    return fitting == listening->clients_max ||
           text_fail(error,
                     "The operating system is not able to handle the specified number of clients, try with %" PRId64,
                     fitting);
}

static bool start(struct service *service, struct text *error) {
    struct listening *listening = module_of(service);
    int64_t fitting = make_room_for_clients(listening->clients_max);
    if (fitting < listening->clients_max)
        log_write(listening->module.instance->log, LOG_LEVEL_WARNING,
                  "maxclients has been reduced to %" PRId64 " to fit the limit on open files (ulimit -n)", fitting);
    listening->clients_max = fitting;
    if (!open_tcp(listening, error))
        return false;
    if (*listening->socket_path)
        return open_local(listening, error);
    for (size_t i = 0; i < ADDRESSES_MAX; i++) {
        if (listening->main.listeners[i] || listening->secure.listeners[i])
            return true;
    }
    return text_fail(error, "Configured to not listen anywhere: check port, tls-port, bind and unixsocket");
}

static void destroy(struct service *service) {
    struct listening *listening = module_of(service);
    close_door(&listening->main);
    close_door(&listening->secure);
    close_door(&listening->http);
    relays_close_all(&listening->relays);
    listener_close(listening->local);
    module_free(service);
}

static bool parse_mode(void *owner, const struct slice *words, size_t count, struct text *error) {
    (void)count;
    mode_t mode = 0;
    bool valid = words[0].length > 0;
    for (size_t i = 0; valid && i < words[0].length; i++) {
        unsigned digit = (unsigned char)words[0].data[i] - (unsigned)'0';
        mode = mode * 8 + digit;
        valid = digit < 8 && mode <= 0777;
    }
    if (!valid)
        return text_fail(error, "argument must be an octal number up to 777");
    ((struct listening *)owner)->socket_mode = mode;
    return true;
}

static void format_mode(void *owner, struct text *to) {
    text_printf(to, "%o", ((struct listening *)owner)->socket_mode);
}

#define FIELD(name) .offset = offsetof(struct listening, name)

static const struct option_row option_rows[] = {
    {"bind", .type = OPTION_TEXT, .flags = OPTION_WORDS, FIELD(addresses), .initial = "127.0.0.1 -::1",
     .apply = open_tcp,
     .help = "Up to 16 addresses to listen on; `*` and `::*` mean all, and `-` marks one as optional."},
    {"port", .type = OPTION_INTEGER, FIELD(main.port), .most = 65535, .initial = "6379", .apply = open_main,
     .help = "The TCP port; 0 for none."},
    {"tls-port", .type = OPTION_INTEGER, FIELD(secure.port), .most = 65535, .initial = "0", .apply = open_secure,
     .help = "The TCP port for clients with TLS; 0 for none."},
    {"http-port", .type = OPTION_INTEGER, FIELD(http.port), .most = 65535, .initial = "0", .apply = open_http,
     .help = "The port of the dashboard, /metrics and /healthz, on the same addresses; 0 for none."},
    {"unixsocket", .type = OPTION_TEXT, .flags = OPTION_AT_START, FIELD(socket_path), .initial = "",
     .help = "The path of a Unix socket to listen on."},
    {"unixsocketperm", .type = OPTION_CUSTOM, .flags = OPTION_AT_START, .parse = parse_mode, .format = format_mode,
     .initial = "0", .help = "The Unix socket's permissions, in octal; 0 leaves them to the umask."},
    {"tcp-backlog", .type = OPTION_INTEGER, .flags = OPTION_AT_START, FIELD(backlog), .most = INT32_MAX,
     .initial = "511", .help = "Connections that may wait to be accepted."},
    {"tcp-keepalive", .type = OPTION_INTEGER, FIELD(keepalive_s), .most = INT32_MAX, .initial = "300",
     .help = "Seconds of silence after which a new client's machine is probed; 0 for never."},
    {"availability-zone", .type = OPTION_TEXT, FIELD(zone), .initial = "",
     .help = "Where the server runs; HELLO tells clients, so that they can choose a near replica."},
    {"protected-mode", .type = OPTION_BOOL, FIELD(protected_mode), .initial = "yes",
     .help = "Whether clients on other machines are refused while there is no password."},
    {"maxclients", .type = OPTION_INTEGER, FIELD(clients_max), .least = 1, .most = UINT32_MAX, .initial = "10000",
     .apply = apply_clients_max, .help = "Clients that may be connected at once."},
};

static double read_port(void *owner) {
    const struct listening *listening = owner;
    return (double)(listening->main.port ? listening->main.port : listening->secure.port);
}

static const struct metric_row metric_rows[] = {
    {"server", "tcp_port", METRIC_GAUGE, .read = read_port, .help = "The TCP port, or without one the TLS port."},
    {"clients", "maxclients", METRIC_GAUGE, FIELD(clients_max), .help = "Clients that may be connected at once."},
    {"stats", "rejected_connections", METRIC_COUNTER, FIELD(rejected),
     .help = "Clients turned away by maxclients or protected mode."},
};

void listening_install(struct instance *instance, struct dashboard *dashboard) {
    struct listening *listening =
        module_create(instance, sizeof *listening, (struct service){.start = start, .destroy = destroy});
    listening->main = (struct door){{instance->memory, instance->loop, accepted}, .name = "port"};
    listening->http = (struct door){{instance->memory, instance->loop, accepted_http}, .name = "http-port"};
    listening->secure = (struct door){{instance->memory, instance->loop, accepted_secure}, .name = "tls-port"};
    listening->dashboard = dashboard;
    listening->tls = tls_install(instance);
    relays_init(&listening->relays, instance->memory, instance->loop, HTTPS_CONNECTIONS_MAX);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), listening);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), listening);
}
