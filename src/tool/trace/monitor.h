/*
 * Traces from `redis-cli monitor`. Private to trace/.
 *
 *   1339518083.107412 [0 127.0.0.1:60866] "set" "name" "value"
 */
#pragma once

#include "tool/trace/request.h"

struct monitor_parser;

/* NULL when the kernel refuses memory. */
struct monitor_parser *monitor_create(void);
void monitor_destroy(struct monitor_parser *monitor);

/* Lines come trimmed. Whether this one starts as a command does, and whether it also ends as one. */
bool monitor_is_command(struct slice line);
bool monitor_is_whole(struct slice line);
/* Commands without keys, and those that Ebb does not have, give no request. */
bool monitor_read_line(struct monitor_parser *monitor, struct slice line, trace_visitor *visit, void *context,
                       struct text *cause);
