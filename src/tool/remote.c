#include "tool/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "audit/wording.h"
#include "base/clock.h"
#include "base/duration.h"
#include "net/tls/layer.h"

enum {
    /* For the replies that say what a last batch did. */
    STOP_GRACE_MS = 2000,
    EXIT_SIGNAL_BASE = 128,
    READ_BYTES = 64 * KIB,
};

bool remote_fail(struct remote *remote, const char *format, ...) {
    if (remote->failed)
        return false;
    remote->failed = true;
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&remote->error, format, arguments);
    va_end(arguments);
    return false;
}

void remote_fail_with(struct remote *remote, const char *command, const redisReply *reply) {
    if (reply->type == REDIS_REPLY_ERROR)
        remote_fail(remote, "%s failed: %s", command, wording_name(remote_slice(reply)).text);
    else
        remote_fail(remote, "%s got an unexpected reply", command);
}

bool remote_is_ok(const struct remote *remote) {
    return !remote->failed && !remote->stop_signal;
}

int remote_status(const struct remote *remote, const struct subcommand *subcommand) {
    if (!remote_is_ok(remote))
        subcommand_fail(subcommand, "%s", remote->failed ? remote->error.data : "interrupted");
    if (remote->stop_signal)
        return EXIT_SIGNAL_BASE + remote->stop_signal;
    return remote->failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool shake_hands(const struct remote *remote, int64_t wait_ms, struct text *error) {
    for (int64_t end_ms = clock_monotonic_us() / 1000 + wait_ms;;) {
        enum transport_progress progress = remote->tls->operations->handshake(remote->tls, error);
        if (progress == TRANSPORT_ESTABLISHED || progress == TRANSPORT_FAILED)
            return progress == TRANSPORT_ESTABLISHED;
        struct pollfd watched = {remote->context->fd, progress == TRANSPORT_WANTS_READ ? POLLIN : POLLOUT, 0};
        if (poll(&watched, 1, (int)MAX(end_ms - clock_monotonic_us() / 1000, 0)) <= 0)
            return text_fail(error, "the server did not answer in time; is this its TLS port?");
    }
}

static bool start_tls(struct remote *remote, const struct server_address *endpoint, int64_t wait_ms) {
    struct tls_peer peer = {.verification = endpoint->is_insecure ? TLS_VERIFY_NONE : TLS_VERIFY_REQUIRED,
                            .host = endpoint->server_name ? endpoint->server_name : endpoint->host.data,
                            .checks_host = !endpoint->is_insecure};
    struct text error = {0};
    SSL_CTX *context = tls_context_for_client(&endpoint->tls, &error);
    if (context)
        remote->tls = tls_layer_create(context, remote->context->fd, peer);
    if (!context || !shake_hands(remote, wait_ms, &error))
        remote_fail(remote, "cannot set up TLS with %s: %s", peer.host, error.data);
    SSL_CTX_free(context);
    text_free(&error);
    return !remote->failed;
}

static bool connect_to(struct remote *remote, const struct server_address *endpoint) {
    int64_t wait_ms = endpoint->timeout_ms ? MIN(endpoint->timeout_ms, DAY_MS) : DAY_MS;
    struct timeval timeout = {wait_ms / SECOND_MS, wait_ms % SECOND_MS * 1000};
    const char *path = endpoint->socket_path.data, *host = endpoint->host.data;
    redisContext *context = remote->context =
        path ? redisConnectUnixWithTimeout(path, timeout) : redisConnectWithTimeout(host, (int)endpoint->port, timeout);
    CHECK(context);
    if (context->err && path)
        return remote_fail(remote, "cannot connect to %s: %s", path, context->errstr);
    if (context->err)
        return remote_fail(remote, "cannot connect to %s port %" PRId64 ": %s", host, endpoint->port, context->errstr);
    /* Connected as a blocking client, which tries each of a name's addresses; from here on, poll does the waiting. */
    context->flags &= ~REDIS_BLOCK;
    if (fcntl(context->fd, F_SETFL, O_NONBLOCK) != 0)
        return remote_fail(remote, "fcntl: %s", strerror(errno));
    return !endpoint->uses_tls || start_tls(remote, endpoint, wait_ms);
}

static bool watch_signals(struct remote *remote) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    (void)signal(SIGPIPE, SIG_IGN);
    remote->signal_fd = signalfd(-1, &stops, SFD_CLOEXEC);
    return (remote->signal_fd >= 0 && sigprocmask(SIG_BLOCK, &stops, NULL) == 0) ||
           remote_fail(remote, "cannot watch for signals: %s", strerror(errno));
}

bool remote_open(struct remote *remote, const struct server_address *endpoint) {
    *remote = (struct remote){.signal_fd = -1, .timeout_ms = endpoint->timeout_ms, .db = MAX(endpoint->db, 0)};
    if (!connect_to(remote, endpoint) || !watch_signals(remote))
        return false;
    struct slice user = text_slice(&endpoint->user), password = text_slice(&endpoint->password);
    if (user.length)
        remote_send(remote, "AUTH %b %b", user.data, user.length, password.data, password.length);
    else if (password.length)
        remote_send(remote, "AUTH %b", password.data, password.length);
    if (user.length || password.length)
        remote_expect(remote, REDIS_REPLY_STATUS, "AUTH");
    if (endpoint->db > 0) {
        remote_send(remote, "SELECT %d", (int)endpoint->db);
        remote_expect(remote, REDIS_REPLY_STATUS, "SELECT");
    }
    return !remote->failed;
}

bool remote_wants_password(const struct server_address *endpoint) {
    struct remote remote = {.signal_fd = -1, .timeout_ms = endpoint->timeout_ms};
    if (endpoint->user.length)
        return true;
    connect_to(&remote, endpoint);
    remote_send(&remote, "PING");
    const redisReply *reply = remote_read(&remote);
    bool is_wanted = reply && slice_starts_with(remote_slice(reply), SLICE("NOAUTH"));
    remote_close(&remote);
    return is_wanted;
}

void remote_close(struct remote *remote) {
    freeReplyObject(remote->reply);
    freeReplyObject(remote->awaited);
    if (remote->tls)
        remote->tls->operations->close(remote->tls);
    redisFree(remote->context);
    text_free(&remote->error);
    if (remote->signal_fd >= 0)
        close(remote->signal_fd);
}

void remote_send(struct remote *remote, const char *format, ...) {
    if (remote->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    CHECK(redisvAppendCommand(remote->context, format, arguments) == REDIS_OK);
    va_end(arguments);
}

void remote_send_words(struct remote *remote, const struct text *words, size_t count) {
    struct text request = {0};
    text_printf(&request, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++) {
        text_printf(&request, "$%zu\r\n", words[i].length);
        text_append(&request, text_slice(&words[i]));
        text_append(&request, SLICE("\r\n"));
    }
    CHECK(remote->failed || redisAppendFormattedCommand(remote->context, request.data, request.length) == REDIS_OK);
    text_free(&request);
}

/* Returns what happened to the socket. */
static int wait_for(struct remote *remote, short events, int64_t duration_us) {
    struct pollfd watched[] = {{remote->signal_fd, POLLIN, 0}, {events ? remote->context->fd : -1, events, 0}};
    struct timespec timeout = {duration_us / 1000000, duration_us % 1000000 * 1000};
    struct signalfd_siginfo signal;
    if (ppoll(watched, COUNT_OF(watched), &timeout, NULL) > 0 && watched[0].revents &&
        read(remote->signal_fd, &signal, sizeof signal) == sizeof signal)
        remote->stop_signal = (int)signal.ssi_signo;
    return watched[1].revents;
}

void remote_sleep(struct remote *remote, int64_t duration_us) {
    if (remote_is_ok(remote))
        wait_for(remote, 0, MAX(duration_us, 0));
}

static bool lose_connection(struct remote *remote) {
    return remote_fail(remote, "lost the connection: %s", wording_name(slice_of(remote->context->errstr)).text);
}

static bool lose_tls(struct remote *remote, int failure) {
    if (failure == EKEYREJECTED)
        return remote_fail(remote, "the server wants a client certificate that it can verify; see --cert and --key");
    return remote_fail(remote, "lost the connection: %s", failure ? strerror(failure) : "the server closed it");
}

/* This release of hiredis knows no TLS, so the bytes are carried between its buffers and the layer. A write that fails
   is left for the read to explain. */
static bool exchange_through_tls(struct remote *remote, int64_t wait_us) {
    redisContext *context = remote->context;
    struct transport transport = {context->fd, remote->tls};
    struct iovec requests = {context->obuf, sdslen(context->obuf)};
    bool is_full;
    ssize_t sent = transport_write(&transport, &requests, 1, INT_MAX, &is_full);
    if (sent > 0)
        sdsrange(context->obuf, (int)sent, -1);
    if (!transport_holds_input(&transport))
        wait_for(remote, is_full ? POLLIN | POLLOUT : POLLIN, wait_us);
    char bytes[READ_BYTES];
    ssize_t got = transport_read(&transport, &(struct iovec){bytes, sizeof bytes}, 1);
    if (got <= 0)
        return (got && errno == EAGAIN) || lose_tls(remote, got ? errno : 0);
    return redisReaderFeed(context->reader, bytes, (size_t)got) == REDIS_OK || lose_tls(remote, ENOMEM);
}

static bool exchange(struct remote *remote, int64_t wait_us) {
    int is_sent;
    if (redisBufferWrite(remote->context, &is_sent) != REDIS_OK ||
        (wait_for(remote, is_sent ? POLLIN : POLLIN | POLLOUT, wait_us) & ~POLLOUT &&
         redisBufferRead(remote->context) != REDIS_OK))
        return lose_connection(remote);
    return true;
}

bool remote_await(struct remote *remote, int64_t wait_ms) {
    int64_t end_us = clock_monotonic_us() + wait_ms * 1000;
    int stop_signal = remote->stop_signal;
    while (!remote->failed && !remote->awaited) {
        if (redisGetReplyFromReader(remote->context, (void **)&remote->awaited) != REDIS_OK)
            return lose_connection(remote);
        int64_t left_us = end_us - clock_monotonic_us();
        if (remote->awaited || left_us <= 0 || remote->stop_signal != stop_signal)
            break;
        if (!(remote->tls ? exchange_through_tls(remote, left_us) : exchange(remote, left_us)))
            return false;
    }
    return !remote->failed && remote->awaited;
}

redisReply *remote_read(struct remote *remote) {
    freeReplyObject(remote_keep(remote));
    bool has_come =
        !remote->stop_signal && remote_await(remote, remote->timeout_ms ? remote->timeout_ms : DURATION_MAX_MS);
    if (!has_come && !(remote->stop_signal && remote_await(remote, STOP_GRACE_MS))) {
        remote_fail(remote, "the server did not answer%s", remote->stop_signal ? " the last request" : " in time");
        return NULL;
    }
    remote->reply = remote->awaited;
    remote->awaited = NULL;
    return remote->reply;
}

redisReply *remote_expect(struct remote *remote, int type, const char *command) {
    redisReply *reply = remote_read(remote);
    if (!reply || reply->type == type)
        return reply;
    remote_fail_with(remote, command, reply);
    return NULL;
}

redisReply *remote_keep(struct remote *remote) {
    redisReply *reply = remote->reply;
    remote->reply = NULL;
    return reply;
}
