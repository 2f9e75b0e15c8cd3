/* SLOWLOG: the latest commands that took long. */
#include <stdio.h>

#include "base/option.h"
#include "runtime/execution.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    ARGUMENTS_MAX = 32,
    ARGUMENT_MAX_BYTES = 128,
    REMARK_MAX_BYTES = 48,
    DEFAULT_COUNT = 10
};

struct slow_entry {
    struct chain link;
    int64_t id, time_s, duration_us;
    struct request *words; /* the arguments, then the client's address and its name */
};

struct slowlog {
    struct module module;
    struct observer observer;
    struct chain entries; /* the newest first */
    int64_t count, count_max, next_id;
};

static void trim(struct slowlog *slowlog, int64_t count) {
    struct memory *memory = slowlog->module.instance->memory;
    for (; slowlog->count > count; slowlog->count--) {
        struct slow_entry *oldest = CONTAINER_OF(slowlog->entries.previous, struct slow_entry, link);
        chain_remove(&oldest->link);
        request_free(memory, oldest->words);
        memory_free(memory, oldest);
    }
}

static struct slice shorten(const struct call *call, size_t index, char room[ARGUMENT_MAX_BYTES + REMARK_MAX_BYTES]) {
    struct slice argument = call->argv[index];
    if (index == ARGUMENTS_MAX - 1 && call->argc > ARGUMENTS_MAX)
        return (struct slice){room,
                              (size_t)snprintf(room, REMARK_MAX_BYTES, "... (%zu more arguments)", call->argc - index)};
    if (call->secret_from && index >= call->secret_from)
        return SLICE("(redacted)");
    if (argument.length <= ARGUMENT_MAX_BYTES)
        return argument;
    char *remark = mempcpy(room, argument.data, ARGUMENT_MAX_BYTES);
    int length = snprintf(remark, REMARK_MAX_BYTES, "... (%zu more bytes)", argument.length - ARGUMENT_MAX_BYTES);
    return (struct slice){room, ARGUMENT_MAX_BYTES + (size_t)length};
}

static void record(struct observer *observer, const struct call *call) {
    struct slowlog *slowlog = CONTAINER_OF(observer, struct slowlog, observer);
    /* A script's command is put down to the client that runs the script. */
    const struct client *client =
        call->nested && call->instance->execution ? call->instance->execution->caller : call->client;
    if (call->flags & COMMAND_SKIP_SLOWLOG || !client->connection)
        return;
    char rooms[ARGUMENTS_MAX][ARGUMENT_MAX_BYTES + REMARK_MAX_BYTES], address[CONNECTION_ADDRESS_SIZE];
    struct slice words[ARGUMENTS_MAX + 2];
    size_t count = MIN(call->argc, ARGUMENTS_MAX);
    for (size_t i = 0; i < count; i++)
        words[i] = shorten(call, i, rooms[i]);
    connection_peer_address(client->connection, address);
    words[count++] = slice_of(address);
    words[count++] = slice_of(client->name ? client->name : "");

    struct slow_entry *entry = memory_allocate(call->memory, MEMORY_FIXED, sizeof *entry);
    *entry = (struct slow_entry){.id = slowlog->next_id++,
                                 .time_s = call->instance->wall_us / 1000000,
                                 .duration_us = call->duration_us,
                                 .words = request_copy(call->memory, words, count)};
    chain_insert_after(&slowlog->entries, &entry->link);
    slowlog->count++;
    trim(slowlog, slowlog->count_max);
}

static void reply_entry(struct output *out, const struct slow_entry *entry) {
    reply_array(out, 6);
    reply_integer(out, entry->id);
    reply_integer(out, entry->time_s);
    reply_integer(out, entry->duration_us);
    reply_array(out, entry->words->argc - 2);
    for (size_t i = 0; i < entry->words->argc; i++)
        reply_bulk(out, entry->words->argv[i]);
}

static void get(struct call *call) {
    const struct slowlog *slowlog = call->module;
    int64_t count = DEFAULT_COUNT;
    if (call->argc > 3) {
        call_subcommand_error(call);
        return;
    }
    if (call->argc == 3 && !call_integer_between(call, call->argv[2], -1, INT64_MAX, &count,
                                                 "ERR count should be greater than or equal to -1"))
        return;
    count = count < 0 ? slowlog->count : MIN(count, slowlog->count);
    reply_array(call->out, (size_t)count);
    for (struct chain *link = slowlog->entries.next; count--; link = link->next)
        reply_entry(call->out, CONTAINER_OF(link, struct slow_entry, link));
}

static void length(struct call *call) {
    reply_integer(call->out, ((struct slowlog *)call->module)->count);
}

static void reset(struct call *call) {
    trim(call->module, 0);
    reply_ok(call->out);
}

static bool apply_count_max(void *owner, struct text *error) {
    (void)error;
    trim(owner, ((struct slowlog *)owner)->count_max);
    return true;
}

static void destroy(struct service *service) {
    struct slowlog *slowlog = module_of(service);
    slowlog->module.instance->slow_observer = NULL;
    trim(slowlog, 0);
    module_free(service);
}

#define FLAGS (COMMAND_ADMIN | COMMAND_ANY_TIME)

static const struct command_row command_rows[] = {
    {"slowlog|get", get, -2, FLAGS, NO_KEYS, "[count]", "The latest slow commands: 10, or all for -1."},
    {"slowlog|len", length, 2, FLAGS, NO_KEYS, "", "How many the slow log holds."},
    {"slowlog|reset", reset, 2, FLAGS, NO_KEYS, "", "Empties the slow log."},
};

static const struct option_row threshold_row = {
    "slowlog-log-slower-than",
    "commandlog-execution-slower-than",
    .type = OPTION_INTEGER,
    .offset = offsetof(struct instance, slow_us),
    .least = -1,
    .initial = "10000",
    .help = "Microseconds from which a command goes into the slow log; -1 for none."};

static const struct option_row count_row = {"slowlog-max-len",
                                            "commandlog-slow-execution-max-len",
                                            .type = OPTION_INTEGER,
                                            .offset = offsetof(struct slowlog, count_max),
                                            .initial = "128",
                                            .apply = apply_count_max,
                                            .help = "Commands that the slow log keeps."};

void slowlog_install(struct instance *instance) {
    struct slowlog *slowlog = module_create(instance, sizeof *slowlog, (struct service){.destroy = destroy});
    chain_init(&slowlog->entries);
    slowlog->observer.ran = record;
    instance->slow_observer = &slowlog->observer;
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), slowlog);
    options_declare(instance->options, &threshold_row, 1, instance);
    options_declare(instance->options, &count_row, 1, slowlog);
}
