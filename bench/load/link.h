/* A connection to a server on loopback, which counts replies without keeping them. Any failure ends the program. */
#pragma once

#include <openssl/types.h>
#include <stdint.h>

#include "base/check.h"
#include "net/transport.h"

enum outcome {
    OUTCOME_NONE, /* no whole reply has been received */
    OUTCOME_VALUE,
    OUTCOME_MISS,
    OUTCOME_ERROR,
};

struct link {
    struct transport transport;
    bool memcached;
    /* The reply being read: RESP2, or memcached's text protocol. */
    enum outcome outcome;
    int64_t lines_left, skip_bytes;
    size_t start, end;
    char input[64 * KIB];
};

void link_open(struct link *link, uint16_t port, bool memcached);
/* Shakes hands, and verifies nothing. The caller must then heed transport_holds_input and transport_holds_output. */
void link_secure(struct link *link, SSL_CTX *context);
/* Sends as much as the socket takes without waiting, and cuts that off `unsent`. */
void link_send(struct link *link, struct slice *unsent);
/* Reads once, without waiting. Call it when link_next has returned OUTCOME_NONE. */
void link_receive(struct link *link);
enum outcome link_next(struct link *link);
/* Waits until there is something to read, or room if `sending`; or for `timeout_us`, unless that is negative. */
void link_wait(const struct link *link, bool sending, int64_t timeout_us);
