/* The three kinds of load. Each prints its result as JSON. */
#pragma once

#include "template.h"

struct plan {
    uint16_t port;
    bool memcached, uses_tls;
    uint64_t connections, depth, rate;
    uint64_t count, duration_ms; /* 0 is no limit */
    struct names names;
    struct template template;
};

void flood(struct plan *plan);
void probe(struct plan *plan);
void replay(const struct plan *plan);
