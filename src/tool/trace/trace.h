/* Turns the text of an access trace into requests, as it arrives. It does no I/O. */
#pragma once

#include "tool/trace/request.h"

enum trace_format {
    TRACE_DETECT,
    TRACE_KEYS,
    TRACE_CSV,
    TRACE_MONITOR
};

struct trace_reader;

struct trace_reader *trace_reader_create(enum trace_format format, trace_visitor *visit, void *context);
void trace_reader_destroy(struct trace_reader *reader);
/* Takes UTF-8 or any bytes but NUL, cut anywhere. On false, `error` names the line and the cause: feed it no more. */
bool trace_reader_feed(struct trace_reader *reader, struct slice bytes, struct text *error);
bool trace_reader_finish(struct trace_reader *reader, struct text *error);
