#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/option.h"

enum {
    MESSAGE_MAX = 1024,
    PREFIX_MAX = 64
};

struct log {
    int level;
    bool to_syslog;
    int facility;
    char *wanted_path, *wanted_identity;
    /* Copies, made by log_open, that outlive the options. No path means standard output. */
    char *path, *identity;
};

static const struct option_row option_rows[] = {
    {"loglevel", .type = OPTION_CHOICE, .offset = offsetof(struct log, level),
     .choices = (const char *const[]){"debug", "verbose", "notice", "warning", "nothing", NULL}, .initial = "notice",
     .help = "The least important messages that are logged."},
    {"logfile", .type = OPTION_TEXT, .flags = OPTION_AT_START, .offset = offsetof(struct log, wanted_path),
     .initial = "", .help = "The file that the log is appended to; empty for standard output."},
    {"syslog-enabled", .type = OPTION_BOOL, .flags = OPTION_AT_START, .offset = offsetof(struct log, to_syslog),
     .initial = "no", .help = "Whether the log also goes to syslog."},
    {"syslog-ident", .type = OPTION_TEXT, .flags = OPTION_AT_START, .offset = offsetof(struct log, wanted_identity),
     .initial = "ebb", .help = "The program's name in syslog."},
    {"syslog-facility", .type = OPTION_CHOICE, .flags = OPTION_AT_START, .offset = offsetof(struct log, facility),
     .choices = (const char *const[]){"user", "local0", "local1", "local2", "local3", "local4", "local5", "local6",
                                      "local7", NULL},
     .initial = "local0", .help = "The syslog facility."},
};

struct log *log_create(struct options *options) {
    struct log *log = calloc(1, sizeof *log);
    CHECK(log);
    options_declare(options, option_rows, COUNT_OF(option_rows), log);
    return log;
}

static int open_file(const char *path) {
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0644);
}

bool log_open(struct log *log, struct text *error) {
    static const int facilities[] = {LOG_USER,   LOG_LOCAL0, LOG_LOCAL1, LOG_LOCAL2, LOG_LOCAL3,
                                     LOG_LOCAL4, LOG_LOCAL5, LOG_LOCAL6, LOG_LOCAL7};
    tzset();
    if (*log->wanted_path) {
        int fd = open_file(log->wanted_path);
        if (fd < 0)
            return text_fail(error, "Can't open the log file %s: %s", log->wanted_path, strerror(errno));
        close(fd);
        log->path = strdup(log->wanted_path);
        CHECK(log->path);
    }
    if (log->to_syslog) {
        log->identity = strdup(log->wanted_identity);
        CHECK(log->identity);
        openlog(log->identity, LOG_PID | LOG_NDELAY, facilities[log->facility]);
    }
    return true;
}

void log_destroy(struct log *log) {
    if (log->identity)
        closelog();
    free(log->path);
    free(log->identity);
    free(log);
}

/* Redis's layout, which log parsers know. */
static size_t write_prefix(char to[PREFIX_MAX], enum log_level level) {
    int64_t now_us = clock_wall_us();
    time_t seconds = now_us / 1000000;
    struct tm local;
    char date[32] = "";
    if (localtime_r(&seconds, &local))
        (void)strftime(date, sizeof date, "%d %b %Y %H:%M:%S", &local);
    return (size_t)snprintf(to, PREFIX_MAX, "%d:M %s.%03d %c ", getpid(), date, (int)(now_us / 1000 % 1000),
                            ".-*##"[level]);
}

/* The file is opened for each line, so that it can be rotated without a signal. */
static void write_line(const struct log *log, struct slice line) {
    int fd = log->path ? open_file(log->path) : STDOUT_FILENO;
    if (fd < 0)
        return;
    while (write(fd, line.data, line.length) < 0 && errno == EINTR)
        continue;
    if (log->path)
        close(fd);
}

void log_write(struct log *log, enum log_level level, const char *format, ...) {
    static const int priorities[] = {LOG_DEBUG, LOG_INFO, LOG_NOTICE, LOG_WARNING, LOG_WARNING};
    if ((int)level < __atomic_load_n(&log->level, __ATOMIC_RELAXED))
        return;
    int saved_errno = errno;
    char message[MESSAGE_MAX], line[PREFIX_MAX + MESSAGE_MAX * TEXT_ESCAPE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    size_t start = write_prefix(line, level), length = start;
    for (const char *at = message; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            length += text_escape_byte(line + length, *at);
        else
            line[length++] = *at;
    }
    if (log->identity)
        syslog(priorities[level], "%.*s", (int)(length - start), line + start);
    line[length++] = '\n';
    write_line(log, (struct slice){line, length});
    errno = saved_errno;
}
