#include "net/dialer.h"

#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/number.h"
#include "base/thread.h"
#include "net/state.h"

/* The thread's own, as it may outlive the dialer. */
struct lookup {
    struct endpoint endpoint;
    int fd;
};

static void look_up(const struct endpoint *endpoint, int flags, struct dial_answer *answer) {
    char port[NUMBER_INTEGER_SIZE];
    snprintf(port, sizeof port, "%" PRId64, endpoint->port);
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    memset(answer, 0, sizeof *answer);
    answer->error = getaddrinfo(endpoint->host, port, &hints, &found);
    answer->system_error = errno;
    if (answer->error)
        return;
    for (const struct addrinfo *at = found; at && answer->count < DIALER_ADDRESSES_MAX; at = at->ai_next) {
        if (at->ai_addrlen <= sizeof *answer->addresses)
            memcpy(&answer->addresses[answer->count++], at->ai_addr, at->ai_addrlen);
    }
    freeaddrinfo(found);
}

static void *run_lookup(void *argument) {
    struct lookup lookup = *(struct lookup *)argument;
    struct dial_answer answer;
    free(argument);
    look_up(&lookup.endpoint, 0, &answer);
    (void)send(lookup.fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(lookup.fd);
    return NULL;
}

void dialer_cancel(struct dialer *dialer) {
    if (dialer->negotiation)
        negotiation_cancel(dialer->negotiation);
    dialer->negotiation = NULL;
    if (!dialer->is_open)
        return;
    loop_unwatch(dialer->network->loop, &dialer->watch);
    close(dialer->watch.fd);
    dialer->is_open = false;
}

static bool await(struct dialer *dialer, int fd, uint32_t events, void (*ready)(struct watch *, uint32_t)) {
    dialer->watch = (struct watch){.fd = fd, .ready = ready};
    dialer->is_open = true;
    return loop_watch(dialer->network->loop, &dialer->watch, events);
}

static void connected(struct watch *watch, uint32_t events);

/* `cause` is the errno of the last try. */
static void try_next(struct dialer *dialer, int cause) {
    for (dialer_cancel(dialer); dialer->tried < dialer->answer.count; dialer_cancel(dialer)) {
        const struct sockaddr *address = &dialer->answer.addresses[dialer->tried++].any;
        socklen_t size = address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd >= 0 && await(dialer, fd, EPOLLOUT, connected) &&
            (connect(fd, address, size) == 0 || errno == EINPROGRESS))
            return;
        cause = errno;
    }
    dialer->done(dialer, (struct transport){.fd = -1}, strerror(cause));
}

static void negotiated(void *context, struct transport transport, const char *peer, const char *cause) {
    (void)peer;
    struct dialer *dialer = context;
    dialer->negotiation = NULL;
    dialer->done(dialer, transport, cause);
}

static void connected(struct watch *watch, uint32_t events) {
    (void)events;
    struct dialer *dialer = CONTAINER_OF(watch, struct dialer, watch);
    int cause = 0;
    if (getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) != 0 || cause) {
        try_next(dialer, cause ? cause : errno);
        return;
    }
    setsockopt(watch->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    loop_unwatch(dialer->network->loop, watch);
    dialer->is_open = false;
    if (dialer->uses_tls)
        dialer->negotiation = negotiation_start(dialer->network, watch->fd, dialer->host, negotiated, dialer);
    else
        dialer->done(dialer, (struct transport){.fd = watch->fd}, NULL);
}

static void answered(struct watch *watch, uint32_t events) {
    (void)events;
    struct dialer *dialer = CONTAINER_OF(watch, struct dialer, watch);
    struct dial_answer *answer = &dialer->answer;
    if (recv(watch->fd, answer, sizeof *answer, MSG_DONTWAIT) != sizeof *answer)
        *answer = (struct dial_answer){.error = EAI_FAIL};
    dialer_cancel(dialer);
    if (answer->error)
        dialer->done(dialer, (struct transport){.fd = -1},
                     answer->error == EAI_SYSTEM ? strerror(answer->system_error) : gai_strerror(answer->error));
    else
        try_next(dialer, EADDRNOTAVAIL);
}

/* Takes over `fd`. Returns 0 or an errno. */
static int start_thread(const struct endpoint *endpoint, int fd) {
    struct lookup *lookup = malloc(sizeof *lookup);
    CHECK(lookup);
    *lookup = (struct lookup){*endpoint, fd};
    pthread_t thread;
    /* The resolver's modules expect a stack of the usual size. */
    int cause = thread_start(&thread, "ebb-lookup", 8 * MIB, run_lookup, lookup);
    if (cause) {
        free(lookup);
        close(fd);
    } else {
        pthread_detach(thread);
    }
    return cause;
}

void dialer_start(struct dialer *dialer, const struct endpoint *endpoint, bool uses_tls) {
    dialer->tried = 0;
    dialer->uses_tls = uses_tls;
    memcpy(dialer->host, endpoint->host, sizeof dialer->host);
    look_up(endpoint, AI_NUMERICHOST, &dialer->answer);
    if (!dialer->answer.error) {
        try_next(dialer, EADDRNOTAVAIL);
        return;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        try_next(dialer, errno);
        return;
    }
    int cause = await(dialer, ends[0], EPOLLIN, answered) ? 0 : errno;
    if (cause)
        close(ends[1]);
    else
        cause = start_thread(endpoint, ends[1]);
    if (cause)
        try_next(dialer, cause);
}
