/* A listening socket. When descriptors run out it turns newcomers away, and never spins. */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "net/loop.h"

struct listener;

struct listener_owner {
    struct memory *memory;
    struct loop *loop;
    /* Takes over a non-blocking socket. When `in_reserve`, it is the process's last descriptor: close it at once. */
    void (*accepted)(struct listener_owner *owner, int fd, bool in_reserve);
};

/* `address` may be "*" or "::*" for all of IPv4 or IPv6. Both return NULL, with errno and a message, on failure. */
struct listener *listener_open_tcp(struct listener_owner *owner, const char *address, int port, int backlog,
                                   struct text *error);
/* Replaces a socket file that nobody listens on, and no other file. `mode` 0 leaves the permissions to the umask. */
struct listener *listener_open_unix(struct listener_owner *owner, const char *path, mode_t mode, int backlog,
                                    struct text *error);
/* Also removes a Unix socket's file. `listener` may be NULL. */
void listener_close(struct listener *listener);
