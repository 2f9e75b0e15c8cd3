#include "net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    ACCEPTS_PER_TURN = 32,
    RETRY_MS = 100,
    SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC
};

struct listener {
    struct watch watch;
    struct timer retry;
    struct listener_owner *owner;
    int reserve_fd; /* given up when no other is left, so that a newcomer can be told */
    /* A Unix socket's file. The working directory may change while it exists. */
    int directory_fd;
    struct sockaddr_un address;
};

static int open_reserve(void) {
    return open("/", O_PATH | O_CLOEXEC);
}

static void resume(struct timer *timer) {
    struct listener *listener = CONTAINER_OF(timer, struct listener, retry);
    if (listener->reserve_fd < 0)
        listener->reserve_fd = open_reserve();
    if (!loop_watch(listener->owner->loop, &listener->watch, EPOLLIN))
        loop_start_timer(listener->owner->loop, timer, RETRY_MS);
}

/* Returns 0, or the reason why nobody was accepted. */
static int accept_one(struct listener *listener, bool in_reserve) {
    int fd = accept4(listener->watch.fd, NULL, NULL, SOCKET_FLAGS);
    if (fd < 0)
        return errno;
    listener->owner->accepted(listener->owner, fd, in_reserve);
    return 0;
}

static void accept_some(struct watch *watch, uint32_t events) {
    (void)events;
    struct listener *listener = CONTAINER_OF(watch, struct listener, watch);
    int failure = 0;
    for (int i = 0; i < ACCEPTS_PER_TURN && !failure; i++) {
        failure = accept_one(listener, false);
        if ((failure == EMFILE || failure == ENFILE) && listener->reserve_fd >= 0) {
            close(listener->reserve_fd);
            failure = accept_one(listener, true);
            listener->reserve_fd = open_reserve();
        }
    }
    /* After these the newcomer is still queued, and would wake the loop again at once. */
    if (failure == EMFILE || failure == ENFILE || failure == ENOBUFS || failure == ENOMEM) {
        loop_unwatch(listener->owner->loop, watch);
        loop_start_timer(listener->owner->loop, &listener->retry, RETRY_MS);
    }
}

static struct listener *create(struct listener_owner *owner, int family) {
    struct listener *listener = memory_allocate_zeroed(owner->memory, sizeof *listener);
    listener->owner = owner;
    listener->retry.fire = resume;
    listener->reserve_fd = open_reserve();
    listener->directory_fd = -1;
    listener->watch =
        (struct watch){.fd = socket(family, SOCK_STREAM | SOCKET_FLAGS, 0), .ready = accept_some, .while_busy = true};
    return listener;
}

static bool start_listening(struct listener *listener, int backlog) {
    return listen(listener->watch.fd, backlog) == 0 && loop_watch(listener->owner->loop, &listener->watch, EPOLLIN);
}

static struct listener *give_up(struct listener *listener, struct text *error) {
    int failure = errno;
    text_printf(error, "%s", strerror(failure));
    listener_close(listener);
    errno = failure;
    return NULL;
}

static bool bind_tcp(int fd, const struct addrinfo *address) {
    const int on = 1;
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           (address->ai_family != AF_INET6 || setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on) == 0) &&
           bind(fd, address->ai_addr, address->ai_addrlen) == 0;
}

struct listener *listener_open_tcp(struct listener_owner *owner, const char *address, int port, int backlog,
                                   struct text *error) {
    struct addrinfo *found, hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV,
                                     .ai_family = strchr(address, ':') ? AF_INET6 : AF_INET,
                                     .ai_socktype = SOCK_STREAM};
    char service[16];
    (void)snprintf(service, sizeof service, "%d", port);
    bool everywhere = strcmp(address, "*") == 0 || strcmp(address, "::*") == 0;
    int status = getaddrinfo(everywhere ? NULL : address, service, &hints, &found);
    if (status != 0) {
        text_printf(error, "%s", gai_strerror(status));
        errno = EADDRNOTAVAIL;
        return NULL;
    }
    struct listener *listener = create(owner, found->ai_family);
    bool listening = bind_tcp(listener->watch.fd, found) && start_listening(listener, backlog);
    int failure = errno;
    freeaddrinfo(found);
    errno = failure;
    return listening ? listener : give_up(listener, error);
}

static void remove_if_abandoned(const struct sockaddr_un *address) {
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

struct listener *listener_open_unix(struct listener_owner *owner, const char *path, mode_t mode, int backlog,
                                    struct text *error) {
    struct listener *listener = create(owner, AF_UNIX);
    if (listener->watch.fd < 0)
        return give_up(listener, error);
    struct sockaddr_un *address = &listener->address;
    if (strlen(path) >= sizeof address->sun_path) {
        errno = ENAMETOOLONG;
        return give_up(listener, error);
    }
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, path, strlen(path));
    remove_if_abandoned(address);
    if (bind(listener->watch.fd, (const struct sockaddr *)address, sizeof *address) != 0)
        return give_up(listener, error);
    listener->directory_fd = open(".", O_PATH | O_CLOEXEC);
    /* Nobody can connect before listen, so the permissions are in time. */
    if ((mode && chmod(path, mode) != 0) || !start_listening(listener, backlog))
        return give_up(listener, error);
    return listener;
}

void listener_close(struct listener *listener) {
    if (!listener)
        return;
    loop_stop_timer(listener->owner->loop, &listener->retry);
    if (listener->watch.registered)
        loop_unwatch(listener->owner->loop, &listener->watch);
    if (listener->directory_fd >= 0)
        unlinkat(listener->directory_fd, listener->address.sun_path, 0);
    const int fds[] = {listener->watch.fd, listener->reserve_fd, listener->directory_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    memory_free(listener->owner->memory, listener);
}
