/* The server's log. Any thread may write. A message is always one line: control characters in it are escaped. */
#pragma once

#include "base/text.h"

struct log;
struct options;

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_VERBOSE,
    LOG_LEVEL_NOTICE,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_NOTHING
};

/* Declares its options (loglevel, logfile and so on), and writes to standard output until they say otherwise. */
struct log *log_create(struct options *options);
/* Call once the configuration is read. False when the log file cannot be written. */
bool log_open(struct log *log, struct text *error);
void log_destroy(struct log *log);
void log_write(struct log *log, enum log_level level, const char *format, ...) PRINTF_LIKE(3);
