#include "tool/trace/monitor.h"

#include <stdlib.h>

#include "base/number.h"
#include "base/words.h"
#include "commands/families.h"
#include "runtime/command.h"
#include "runtime/lifecycle.h"
#include "tool/trace/fields.h"

/* The server's own table says where a command's keys are, and whether it writes. */
struct monitor_parser {
    struct instance *instance;
};

struct event {
    struct trace_request request;
    const struct slice *argv;
    size_t argc;
    trace_visitor *visit;
    void *context;
};

/* The words that give a deadline, as commands or as options. */
static const struct deadline_word {
    const char *name;
    double unit_ms;
    bool is_absolute;
} deadline_options[] = {{"ex", 1000, false}, {"px", 1, false}, {"exat", 1000, true}, {"pxat", 1, true}},
  deadline_commands[] = {{"expire", 1000, false}, {"pexpire", 1, false},  {"expireat", 1000, true},
                         {"pexpireat", 1, true},  {"setex", 1000, false}, {"psetex", 1, false}};

struct monitor_parser *monitor_create(void) {
    struct instance *instance = instance_create(0);
    if (!instance)
        return NULL;
    families_install(instance);
    struct monitor_parser *monitor = malloc(sizeof *monitor);
    CHECK(monitor);
    monitor->instance = instance;
    return monitor;
}

void monitor_destroy(struct monitor_parser *monitor) {
    instance_destroy(monitor->instance);
    free(monitor);
}

static bool split_line(struct slice line, struct slice *time, struct slice *db, struct slice *arguments) {
    *time = slice_cut(&line, ' ');
    const char *end = memmem(line.data, line.length, "] \"", 3);
    double seconds;
    if (!end || line.data[0] != '[' || !number_parse_double(*time, &seconds))
        return false;
    *arguments = (struct slice){end + 2, line.length - (size_t)(end + 2 - line.data)};
    slice_cut(&line, '[');
    *db = slice_cut(&line, ' ');
    return true;
}

bool monitor_is_command(struct slice line) {
    struct slice time, db, arguments;
    return split_line(line, &time, &db, &arguments);
}

bool monitor_is_whole(struct slice line) {
    struct slice time, db, arguments;
    struct words words;
    if (!split_line(line, &time, &db, &arguments) || !words_split(&words, arguments))
        return false;
    words_free(&words);
    return true;
}

static void emit(struct event *event, enum trace_action action, struct slice key, int64_t size_bytes, int64_t ttl_ms) {
    struct trace_request *request = &event->request;
    *request = (struct trace_request){action, request->db, key, size_bytes, ttl_ms, request->time_ms};
    event->visit(event->context, request);
}

static const struct deadline_word *find_word(const struct deadline_word *words, size_t count, struct slice name) {
    for (size_t i = 0; i < count; i++) {
        if (slice_is(name, words[i].name))
            return &words[i];
    }
    return NULL;
}

/* A deadline that has passed gives the shortest TTL there is. */
static int64_t ttl_from(const struct event *event, const struct deadline_word *word, struct slice amount) {
    int64_t number;
    if (!number_parse_integer(amount, &number))
        return TRACE_UNKNOWN;
    double ttl_ms = (double)number * word->unit_ms - (word->is_absolute ? (double)event->request.time_ms : 0);
    return (int64_t)MAX(1, MIN(ttl_ms, 1e15));
}

static int64_t ttl_among_options(const struct event *event, size_t first) {
    for (size_t i = first; i + 1 < event->argc; i++) {
        const struct deadline_word *word = find_word(deadline_options, COUNT_OF(deadline_options), event->argv[i]);
        if (word)
            return ttl_from(event, word, event->argv[i + 1]);
    }
    return TRACE_UNKNOWN;
}

static bool has_option(const struct event *event, size_t first, const char *option) {
    for (size_t i = first; i < event->argc; i++) {
        if (slice_is(event->argv[i], option))
            return true;
    }
    return false;
}

/* The commands that replace a value or set a deadline. False for any other. */
static bool emit_lifecycle(struct event *event) {
    const struct slice *argv = event->argv;
    const struct deadline_word *word = find_word(deadline_commands, COUNT_OF(deadline_commands), argv[0]);
    if (slice_is(argv[0], "set") || slice_is(argv[0], "setnx") || slice_is(argv[0], "getset")) {
        emit(event, has_option(event, 3, "keepttl") ? TRACE_CHANGE : TRACE_WRITE, argv[1], (int64_t)argv[2].length,
             ttl_among_options(event, 3));
    } else if (slice_is(argv[0], "setex") || slice_is(argv[0], "psetex")) {
        emit(event, TRACE_WRITE, argv[1], (int64_t)argv[3].length, ttl_from(event, word, argv[2]));
    } else if (slice_is(argv[0], "mset") || slice_is(argv[0], "msetnx")) {
        for (size_t i = 1; i + 1 < event->argc; i += 2)
            emit(event, TRACE_WRITE, argv[i], (int64_t)argv[i + 1].length, 0);
    } else if (word || slice_is(argv[0], "persist")) {
        emit(event, TRACE_EXPIRE, argv[1], TRACE_UNKNOWN, word ? ttl_from(event, word, argv[2]) : 0);
    } else if (slice_is(argv[0], "getex")) {
        emit(event, TRACE_READ, argv[1], TRACE_UNKNOWN, TRACE_UNKNOWN);
        emit(event, TRACE_EXPIRE, argv[1], TRACE_UNKNOWN,
             has_option(event, 2, "persist") ? 0 : ttl_among_options(event, 2));
    } else if (slice_is(argv[0], "getdel")) {
        emit(event, TRACE_READ, argv[1], TRACE_UNKNOWN, TRACE_UNKNOWN);
        emit(event, TRACE_DELETE, argv[1], TRACE_UNKNOWN, TRACE_UNKNOWN);
    } else if (slice_is(argv[0], "flushdb") || slice_is(argv[0], "flushall")) {
        emit(event, slice_is(argv[0], "flushdb") ? TRACE_FLUSH : TRACE_FLUSH_ALL, SLICE(""), TRACE_UNKNOWN,
             TRACE_UNKNOWN);
    } else {
        return false;
    }
    return true;
}

static void emit_for_each_key(struct event *event, const struct command *command) {
    enum trace_action action = command->row.flags & COMMAND_WRITE ? TRACE_CHANGE : TRACE_READ;
    if (slice_is(event->argv[0], "del") || slice_is(event->argv[0], "unlink"))
        action = TRACE_DELETE;
    else if (action == TRACE_READ && strcmp(command->group, "generic") == 0)
        return; /* EXISTS, TTL and the like: no application stores a key because of them */
    int64_t size_bytes = action == TRACE_CHANGE ? 0 : TRACE_UNKNOWN;
    for (size_t i = 2; command->row.flags & COMMAND_GROWS && action == TRACE_CHANGE && i < event->argc; i++)
        size_bytes += (int64_t)event->argv[i].length;
    struct key_list keys;
    key_list_find(&keys, command->row.keys, event->argv, event->argc);
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        for (size_t i = 0; i < run->count && !(run->flags & KEY_NOT_KEY); i++)
            emit(event, action, key_run_at(run, event->argv, i), size_bytes, TRACE_UNKNOWN);
    }
}

bool monitor_read_line(struct monitor_parser *monitor, struct slice line, trace_visitor *visit, void *context,
                       struct text *cause) {
    struct slice time, db, arguments;
    if (!split_line(line, &time, &db, &arguments))
        return slice_is(line, "ok") || slice_is(line, "^c") ||
               text_fail(cause, "this is not a line of 'redis-cli monitor'");
    struct event event = {.visit = visit, .context = context};
    uint64_t db_number;
    if (!field_parse_time(time, 1000, false, &event.request.time_ms, cause))
        return false;
    if (!number_parse_unsigned(db, &db_number) || db_number >= TRACE_DATABASES)
        return field_fail(cause, "database", db, "is not from 0 to 1023");
    struct words words;
    if (!words_split(&words, arguments))
        return text_fail(cause, "a quotation mark is never closed");
    event.request.db = (uint32_t)db_number;
    event.argv = words.items;
    event.argc = words.count;
    const struct command *command = command_table_resolve(monitor->instance->commands, event.argv, event.argc);
    if (command && command_accepts(command, event.argc) && !emit_lifecycle(&event))
        emit_for_each_key(&event, command);
    words_free(&words);
    return true;
}
