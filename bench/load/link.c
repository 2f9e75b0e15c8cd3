#include "link.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>

#include "net/tls/layer.h"

void link_open(struct link *link, uint16_t port, bool memcached) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    *link = (struct link){.transport.fd = fd, .memcached = memcached};
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        err(1, "connecting to port %d", port);
}

void link_secure(struct link *link, SSL_CTX *context) {
    struct transport_layer *layer = link->transport.layer =
        tls_layer_create(context, link->transport.fd, (struct tls_peer){TLS_VERIFY_NONE, .host = "127.0.0.1"});
    struct text error = {0};
    for (enum transport_progress step; (step = layer->operations->handshake(layer, &error)) != TRANSPORT_ESTABLISHED;) {
        if (step == TRANSPORT_FAILED)
            errx(1, "the TLS handshake failed: %s", text_slice(&error).data);
        link_wait(link, step == TRANSPORT_WANTS_WRITE, -1);
    }
}

void link_send(struct link *link, struct slice *unsent) {
    if (!unsent->length && !transport_holds_output(&link->transport))
        return;
    bool is_full;
    ssize_t sent =
        transport_write(&link->transport, &(struct iovec){(void *)unsent->data, unsent->length}, 1, SIZE_MAX, &is_full);
    if (sent < 0 && errno != EAGAIN)
        err(1, "sending");
    if (sent > 0)
        *unsent = (struct slice){unsent->data + sent, unsent->length - (size_t)sent};
}

void link_receive(struct link *link) {
    link->end -= link->start;
    memmove(link->input, link->input + link->start, link->end);
    link->start = 0;
    if (link->end == sizeof link->input)
        errx(1, "a line of a reply is too long");
    ssize_t received =
        transport_read(&link->transport, &(struct iovec){link->input + link->end, sizeof link->input - link->end}, 1);
    if (received == 0)
        errx(1, "the server closed the connection");
    if (received < 0 && errno != EAGAIN)
        err(1, "receiving");
    if (received > 0)
        link->end += (size_t)received;
}

/* Each of these two reads a line, which ends in CRLF, and says what a reply that starts with it is. */
static enum outcome read_resp_line(struct link *link, const char *line) {
    if (*line != '$' && *line != '*')
        return *line == '-' ? OUTCOME_ERROR : OUTCOME_VALUE;
    int64_t length = strtoll(line + 1, NULL, 10);
    if (length < 0)
        return OUTCOME_MISS;
    if (*line == '$')
        link->skip_bytes = length + 2;
    else
        link->lines_left += length;
    return OUTCOME_VALUE;
}

static enum outcome read_memcached_line(struct link *link, const char *line, size_t length) {
    if (strncmp(line, "VALUE ", 6) == 0) {
        link->skip_bytes = strtoll(memrchr(line, ' ', length), NULL, 10) + 2;
        link->lines_left++;
        return OUTCOME_VALUE;
    }
    if (strncmp(line, "END\r", 4) == 0)
        return OUTCOME_MISS;
    return memmem(line, length, "ERROR", 5) ? OUTCOME_ERROR : OUTCOME_VALUE;
}

enum outcome link_next(struct link *link) {
    for (;;) {
        size_t skipped = MIN((size_t)link->skip_bytes, link->end - link->start);
        link->start += skipped;
        link->skip_bytes -= (int64_t)skipped;
        if (link->outcome != OUTCOME_NONE && !link->lines_left && !link->skip_bytes) {
            enum outcome whole = link->outcome;
            link->outcome = OUTCOME_NONE;
            return whole;
        }
        const char *line = link->input + link->start, *end = memchr(line, '\n', link->end - link->start);
        if (!end)
            return OUTCOME_NONE;
        size_t length = (size_t)(end + 1 - line);
        link->start += length;
        enum outcome outcome = link->memcached ? read_memcached_line(link, line, length) : read_resp_line(link, line);
        if (link->outcome == OUTCOME_NONE)
            link->outcome = outcome;
        else
            link->lines_left--;
    }
}

void link_wait(const struct link *link, bool sending, int64_t timeout_us) {
    struct pollfd wanted = {link->transport.fd, sending ? POLLIN | POLLOUT : POLLIN, 0};
    struct timespec timeout = {timeout_us / 1000000, timeout_us % 1000000 * 1000};
    if (ppoll(&wanted, 1, timeout_us < 0 ? NULL : &timeout, NULL) < 0 && errno != EINTR)
        err(1, "waiting");
}
