/* Another server's host and port. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    HOST_SIZE = 256
};

struct endpoint {
    char host[HOST_SIZE]; /* empty for none */
    int64_t port;
};

/* Fills in `to` from a user's or a peer's words. False when they are no host and port. */
bool endpoint_parse(struct endpoint *to, struct slice host, struct slice port);
bool endpoint_equal(const struct endpoint *first, const struct endpoint *second);
/* Whether it can stand for a host in INFO and in the configuration. */
bool host_is_plain(struct slice host);
