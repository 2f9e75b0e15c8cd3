/* One request of an access trace, whatever its format. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum {
    TRACE_LINE_MAX_BYTES = 64 * MIB,
    TRACE_SIZE_MAX_BYTES = 512 * MIB,
    TRACE_DATABASES = 1024,
    TRACE_UNKNOWN = -1,
};

enum trace_action {
    TRACE_READ,   /* after a miss, the application stores the key */
    TRACE_WRITE,  /* replaces the value and the TTL */
    TRACE_CHANGE, /* keeps the TTL, and the size where that is larger */
    TRACE_EXPIRE, /* sets only the TTL */
    TRACE_DELETE,
    TRACE_FLUSH,     /* of one database */
    TRACE_FLUSH_ALL, /* these two have no key */
};

struct trace_request {
    enum trace_action action;
    uint32_t db;
    struct slice key;
    /* Each may be TRACE_UNKNOWN, and is otherwise from 0 to 10^15. A TTL of 0 is none. */
    int64_t size_bytes, ttl_ms, time_ms;
};

typedef void trace_visitor(void *context, const struct trace_request *request);
