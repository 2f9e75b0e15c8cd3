#include "dashboard/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/chain.h"
#include "base/clock.h"

enum {
    CONNECTIONS_MAX = 24,
    CLOSING_MAX = 8,              /* further ones that have been shut, and that the library has yet to notice */
    CONNECTION_BYTES = 32 * 1024, /* for the headers of a request and of its reply */
    /* To take a reply and send the whole of the next request. The library's own timeout starts again at each byte. */
    REQUEST_TIMEOUT_US = 10 * 1000000,
    DEFERRAL_US = 4 * 1000000,
};

struct http_client {
    struct chain link, queue_link;
    struct MHD_Connection *connection;
    int64_t deadline_us;
    int64_t deferred_until_us; /* 0 unless its request has been deferred */
    bool is_untrusted, has_turn;
};

struct http {
    struct memory *memory;
    struct loop *loop;
    http_handler *handle;
    void *context;
    struct MHD_Daemon *daemon;
    struct watch sockets;  /* the library's epoll descriptor */
    struct watch again;    /* always writable, and watched while work is left. A timer would not fire during a load. */
    struct chain clients;  /* in order of deadline */
    struct chain deferred; /* those that are suspended until the next tick */
    struct chain queue;    /* those that are suspended until their turn */
    size_t client_count;
    bool adopts_untrusted;
};

static const char *const common_headers[][2] = {
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                                "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                                "require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
};

static struct http_client *client_of(struct chain *link) {
    return CONTAINER_OF(link, struct http_client, link);
}

static void restart_timeout(struct http *http, struct http_client *client) {
    client->deadline_us = clock_monotonic_us() + REQUEST_TIMEOUT_US;
    chain_remove(&client->link);
    chain_append(&http->clients, &client->link);
}

static void forget(struct http *http, struct http_client *client) {
    http->client_count -= chain_is_linked(&client->link);
    chain_remove(&client->link);
}

static void resume(struct http_client *client) {
    if (!chain_is_linked(&client->queue_link))
        return;
    chain_remove(&client->queue_link);
    MHD_resume_connection(client->connection);
}

/* The library then finds the socket dead, and closes it. */
static void disconnect(struct http *http, struct http_client *client) {
    shutdown(MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
    forget(http, client);
    resume(client);
}

static void note_connection(void *context, struct MHD_Connection *connection, void **place,
                            enum MHD_ConnectionNotificationCode event) {
    struct http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget(http, *place);
        memory_free(http->memory, *place);
        return;
    }
    struct http_client *client = *place = memory_allocate(http->memory, MEMORY_FIXED, sizeof *client);
    *client = (struct http_client){.connection = connection, .is_untrusted = http->adopts_untrusted};
    http->client_count++;
    restart_timeout(http, client);
}

/* Takes the body. */
static enum MHD_Result send_reply(struct MHD_Connection *connection, struct http_reply *reply) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(reply->body.length, reply->body.data, free);
    if (!response) {
        text_free(&reply->body);
        return MHD_NO;
    }
    bool is_whole = MHD_add_response_header(response, "Content-Type", reply->type);
    for (size_t i = 0; i < COUNT_OF(common_headers); i++)
        is_whole &= MHD_add_response_header(response, common_headers[i][0], common_headers[i][1]);
    /* A challenge would make the browser prompt over the open page, at each of its polls. */
    if (reply->status == HTTP_UNAUTHORIZED &&
        !MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "X-Requested-With"))
        is_whole &= MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"Ebb\", charset=\"UTF-8\"");
    if (reply->status == HTTP_METHOD_NOT_ALLOWED)
        is_whole &= MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result = is_whole ? MHD_queue_response(connection, reply->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static void make_reply(struct http *http, const struct http_client *client, const char *path,
                       struct http_reply *reply) {
    char *password = NULL, *user = MHD_basic_auth_get_username_password(client->connection, &password);
    struct http_request request = {.path = path,
                                   .host = MHD_lookup_connection_value(client->connection, MHD_HEADER_KIND, "Host"),
                                   .user = user,
                                   .password = password,
                                   .after =
                                       MHD_lookup_connection_value(client->connection, MHD_GET_ARGUMENT_KIND, "after"),
                                   .is_untrusted = client->is_untrusted};
    http->handle(http->context, &request, reply);
    MHD_free(user);
    MHD_free(password);
}

/* False when the reply is to be sent. */
static bool defer(struct http *http, struct http_client *client, struct http_reply *reply) {
    int64_t now_us = clock_monotonic_us();
    if (!client->deferred_until_us)
        client->deferred_until_us = now_us + DEFERRAL_US;
    if (!reply->is_deferred || now_us >= client->deferred_until_us) {
        client->deferred_until_us = 0;
        return false;
    }
    text_free(&reply->body);
    chain_append(&http->deferred, &client->queue_link);
    MHD_suspend_connection(client->connection);
    return true;
}

/* Called when the headers have come, for each piece of a body, when the request is whole, and after a suspension. */
static enum MHD_Result take_request(void *context, struct MHD_Connection *connection, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_bytes, // NOLINT(readability-non-const-parameter): the library's type
                                    void **request_state) {
    (void)version, (void)upload;
    struct http *http = context;
    struct http_client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct http_reply reply = {.status = HTTP_OK, .type = "text/plain; charset=utf-8"};
    if (*upload_bytes || !chain_is_linked(&client->link))
        return MHD_NO;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        reply.status = HTTP_METHOD_NOT_ALLOWED;
        text_printf(&reply.body, "Everything here is read-only: use GET.\n");
        return send_reply(connection, &reply);
    }
    if (!*request_state) {
        *request_state = client;
        return MHD_YES;
    }
    if (!client->has_turn) {
        chain_append(&http->queue, &client->queue_link);
        MHD_suspend_connection(connection);
        return MHD_YES;
    }
    client->has_turn = false;
    restart_timeout(http, client);
    make_reply(http, client, path, &reply);
    return defer(http, client, &reply) ? MHD_YES : send_reply(connection, &reply);
}

static void plan_next_run(struct http *http, bool is_needed) {
    CHECK(loop_watch(http->loop, &http->again, is_needed ? EPOLLOUT : 0));
}

static void run_library(struct http *http) {
    MHD_UNSIGNED_LONG_LONG wait_ms;
    MHD_run(http->daemon);
    plan_next_run(http, !chain_is_empty(&http->queue) || MHD_get_timeout(http->daemon, &wait_ms));
}

static void serve_sockets(struct watch *watch, uint32_t events) {
    (void)events;
    run_library(CONTAINER_OF(watch, struct http, sockets));
}

static void serve_queue(struct watch *watch, uint32_t events) {
    (void)events;
    struct http *http = CONTAINER_OF(watch, struct http, again);
    if (!chain_is_empty(&http->queue)) {
        struct http_client *client = CONTAINER_OF(http->queue.next, struct http_client, queue_link);
        client->has_turn = true;
        resume(client);
    }
    run_library(http);
}

static bool start(struct http *http) {
    /* With these flags the library runs only when it is called, and on the sockets that it is given. */
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
                                    take_request, http, MHD_OPTION_NOTIFY_CONNECTION, note_connection, http,
                                    MHD_OPTION_CONNECTION_LIMIT, (unsigned)(CONNECTIONS_MAX + CLOSING_MAX),
                                    MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_END);
    if (!http->daemon)
        return false;
    http->sockets.fd = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    http->again.fd = eventfd(0, EFD_CLOEXEC);
    return http->again.fd >= 0 && loop_watch(http->loop, &http->sockets, EPOLLIN) &&
           loop_watch(http->loop, &http->again, 0);
}

struct http *http_open(struct memory *memory, struct loop *loop, http_handler *handle, void *context) {
    struct http *http = memory_allocate(memory, MEMORY_FIXED, sizeof *http);
    *http = (struct http){.memory = memory,
                          .loop = loop,
                          .handle = handle,
                          .context = context,
                          .sockets = {.fd = -1, .ready = serve_sockets, .while_busy = true},
                          .again = {.fd = -1, .ready = serve_queue, .while_busy = true}};
    chain_init(&http->clients);
    chain_init(&http->queue);
    chain_init(&http->deferred);
    if (start(http))
        return http;
    int cause = errno;
    http_close(http);
    errno = cause;
    return NULL;
}

void http_close(struct http *http) {
    if (!http)
        return;
    CHAIN_EACH (link, &http->clients)
        disconnect(http, client_of(link));
    loop_unwatch(http->loop, &http->sockets);
    loop_unwatch(http->loop, &http->again);
    if (http->again.fd >= 0)
        close(http->again.fd);
    if (http->daemon) {
        /* The library stops only once no connection is suspended, and resumes them in a run. */
        MHD_run(http->daemon);
        MHD_stop_daemon(http->daemon);
    }
    memory_free(http->memory, http);
}

void http_adopt(struct http *http, int fd, bool is_untrusted) {
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (getpeername(fd, (struct sockaddr *)&peer, &size) != 0) {
        close(fd);
        return;
    }
    if (http->client_count >= CONNECTIONS_MAX) {
        disconnect(http, client_of(http->clients.next));
        run_library(http);
    }
    /* Without a thread of its own, the library calls note_connection at once. It closes the socket if it fails. */
    http->adopts_untrusted = is_untrusted;
    MHD_add_connection(http->daemon, fd, (struct sockaddr *)&peer, size);
    plan_next_run(http, true);
}

void http_tick(struct http *http) {
    int64_t now_us = clock_monotonic_us();
    for (struct chain *link; (link = chain_pop(&http->deferred));) {
        chain_append(&http->queue, link);
        plan_next_run(http, true);
    }
    while (!chain_is_empty(&http->clients) && client_of(http->clients.next)->deadline_us <= now_us) {
        disconnect(http, client_of(http->clients.next));
        plan_next_run(http, true);
    }
}
