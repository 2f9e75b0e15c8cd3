#include "link.h"

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

void link_open(struct link *link, uint16_t port, bool memcached) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *link = (struct link){.descriptor = socket(AF_INET, SOCK_STREAM, 0), .memcached = memcached};
    if (link->descriptor < 0 || connect(link->descriptor, (struct sockaddr *)&address, sizeof address) < 0 ||
        setsockopt(link->descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
        err(1, "connecting to port %d", port);
}

void link_send(struct link *link, struct slice *unsent) {
    if (!unsent->length)
        return;
    ssize_t sent = send(link->descriptor, unsent->data, unsent->length, MSG_DONTWAIT | MSG_NOSIGNAL);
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
    ssize_t received = recv(link->descriptor, link->input + link->end, sizeof link->input - link->end, MSG_DONTWAIT);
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
    struct pollfd wanted = {link->descriptor, sending ? POLLIN | POLLOUT : POLLIN, 0};
    struct timespec timeout = {timeout_us / 1000000, timeout_us % 1000000 * 1000};
    if (ppoll(&wanted, 1, timeout_us < 0 ? NULL : &timeout, NULL) < 0 && errno != EINTR)
        err(1, "waiting");
}
