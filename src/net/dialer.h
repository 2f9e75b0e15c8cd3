/* Opens a TCP connection without stalling: a name is looked up on a thread, and each of its addresses is tried. */
#pragma once

#include <netinet/in.h>

#include "net/endpoint.h"
#include "net/loop.h"
#include "net/negotiation.h"

enum {
    DIALER_ADDRESSES_MAX = 8
};

struct dial_answer {
    int error, system_error; /* getaddrinfo's, and errno */
    size_t count;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } addresses[DIALER_ADDRESSES_MAX];
};

/* Start it zeroed but for the first two. */
struct dialer {
    struct network *network;
    /* Gets a transport that is ready for use, or one with no socket and the cause. It may be called from inside
     * dialer_start. */
    void (*done)(struct dialer *dialer, struct transport transport, const char *cause);
    struct watch watch;
    bool is_open, uses_tls;
    char host[HOST_SIZE];
    struct negotiation *negotiation;
    struct dial_answer answer;
    size_t tried;
};

void dialer_start(struct dialer *dialer, const struct endpoint *endpoint, bool uses_tls);
/* Does not wait for a lookup. */
void dialer_cancel(struct dialer *dialer);
