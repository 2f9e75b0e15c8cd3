/* Turns the text of an access trace into requests, as it arrives. It does no I/O. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum {
    TRACE_LINE_MAX_BYTES = 64 * MIB,
    TRACE_SIZE_MAX_BYTES = 512 * MIB,
    TRACE_DATABASES = 1024,
    TRACE_UNKNOWN = -1,
};

enum trace_format {
    TRACE_DETECT,
    TRACE_KEYS,
    TRACE_CSV,
    TRACE_MONITOR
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

struct trace_reader;

struct trace_reader *trace_reader_create(enum trace_format format, trace_visitor *visit, void *context);
void trace_reader_destroy(struct trace_reader *reader);
/* Takes UTF-8 or any bytes but NUL, cut anywhere. On false, `error` names the line and the cause: feed it no more. */
bool trace_reader_feed(struct trace_reader *reader, struct slice bytes, struct text *error);
bool trace_reader_finish(struct trace_reader *reader, struct text *error);
