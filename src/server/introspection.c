/* COMMAND: the command table, as clients and proxies read it. */
#include "base/glob.h"
#include "base/number.h"
#include "server/module.h"
#include "server/modules.h"
#include "server/syntax.h"

enum {
    CATEGORIES_MAX = 8
};

struct flag_name {
    unsigned flag;
    const char *name;
};

static const struct flag_name flag_names[] = {
    {COMMAND_WRITE, "write"},
    {COMMAND_READONLY, "readonly"},
    {COMMAND_GROWS, "denyoom"},
    {COMMAND_ADMIN, "admin"},
    {COMMAND_PUBSUB, "pubsub"},
    {COMMAND_NO_SCRIPT, "noscript"},
    {COMMAND_BLOCKING, "blocking"},
    {COMMAND_WHILE_LOADING, "loading"},
    {COMMAND_WHILE_STALE, "stale"},
    {COMMAND_SKIP_MONITOR, "skip_monitor"},
    {COMMAND_SKIP_SLOWLOG, "skip_slowlog"},
    {COMMAND_FAST, "fast"},
    {COMMAND_NO_AUTH, "no_auth"},
    {COMMAND_NO_MULTI, "no_multi"},
    {COMMAND_WHILE_BUSY, "allow_busy"},
};

static const struct flag_name flag_categories[] = {
    {COMMAND_READONLY, "@read"},     {COMMAND_WRITE, "@write"},     {COMMAND_ADMIN, "@admin"},
    {COMMAND_BLOCKING, "@blocking"}, {COMMAND_ADMIN, "@dangerous"},
};

static const char *const group_categories[][2] = {
    {"generic", "@keyspace"},
    {"string", "@string"},
    {"bitmap", "@bitmap"},
    {"hash", "@hash"},
    {"list", "@list"},
    {"set", "@set"},
    {"sorted-set", "@sortedset"},
    {"pubsub", "@pubsub"},
    {"connection", "@connection"},
    {"transactions", "@transaction"},
    {"scripting", "@scripting"},
};

static size_t find_categories(const struct command *command, const char *categories[CATEGORIES_MAX]) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(flag_categories); i++) {
        if (command->row.flags & flag_categories[i].flag)
            categories[count++] = flag_categories[i].name;
    }
    for (size_t i = 0; i < COUNT_OF(group_categories); i++) {
        if (strcmp(command->group, group_categories[i][0]) == 0)
            categories[count++] = group_categories[i][1];
    }
    categories[count++] = command->row.flags & COMMAND_FAST ? "@fast" : "@slow";
    return count;
}

static void reply_names(struct output *out, const char *const *names, size_t count) {
    reply_set(out, count);
    for (size_t i = 0; i < count; i++)
        reply_status(out, slice_of(names[i]));
}

/* Its destination follows a keyword, which no row can say. */
static bool is_sort(const struct command *command) {
    return strcmp(command->row.name, "sort") == 0;
}

static void reply_flags(struct output *out, const struct command *command) {
    const char *names[COUNT_OF(flag_names) + 1];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(flag_names); i++) {
        if (command->row.flags & flag_names[i].flag)
            names[count++] = flag_names[i].name;
    }
    if (command->row.keys.count_at || is_sort(command))
        names[count++] = "movablekeys";
    reply_names(out, names, count);
}

static void reply_pair(struct output *out, const char *name, int64_t value) {
    reply_bulk_text(out, name);
    reply_integer(out, value);
}

static void reply_spec_head(struct output *out, const char *name, const char *type, size_t pairs) {
    reply_bulk_text(out, name);
    reply_map(out, 2);
    reply_bulk_text(out, "type");
    reply_bulk_text(out, type);
    reply_bulk_text(out, "spec");
    reply_map(out, pairs);
}

/* Rows do not say what becomes of each key, so the flags claim the most that the command might do. */
static void reply_key_spec(struct output *out, const struct command *command, bool counted) {
    static const char *const reading[] = {"RO", "access"}, *const writing[] = {"RW", "access", "update"};
    const struct command_keys *keys = &command->row.keys;
    reply_map(out, 3);
    reply_bulk_text(out, "flags");
    if (command->row.flags & COMMAND_PUBSUB)
        reply_names(out, &(const char *){"not_key"}, 1);
    else if (command->row.flags & COMMAND_READONLY)
        reply_names(out, reading, COUNT_OF(reading));
    else
        reply_names(out, writing, COUNT_OF(writing));
    reply_spec_head(out, "begin_search", "index", 1);
    reply_pair(out, "index", counted ? keys->count_at : keys->first);
    reply_spec_head(out, "find_keys", counted ? "keynum" : "range", 3);
    if (counted) {
        reply_pair(out, "keynumidx", 0);
        reply_pair(out, "firstkey", 1);
        reply_pair(out, "keystep", MAX(keys->step, 1));
    } else {
        reply_pair(out, "lastkey", keys->last < 0 ? keys->last : keys->last - keys->first);
        reply_pair(out, "keystep", keys->step);
        reply_pair(out, "limit", 0);
    }
}

static size_t count_from(const struct command *command) {
    size_t count = 0;
    for (; command; command = command->next)
        count++;
    return count;
}

static void reply_info(struct output *out, const struct command *command) {
    const struct command_keys *keys = &command->row.keys;
    const char *categories[CATEGORIES_MAX];
    reply_array(out, 10);
    reply_bulk_text(out, command->row.name);
    reply_integer(out, command->row.arity);
    reply_flags(out, command);
    reply_integer(out, keys->first);
    reply_integer(out, keys->last);
    reply_integer(out, keys->first ? keys->step : 0);
    reply_names(out, categories, find_categories(command, categories));
    reply_set(out, 0);
    reply_set(out, (size_t)(keys->first != 0) + (keys->count_at != 0));
    if (keys->first)
        reply_key_spec(out, command, false);
    if (keys->count_at)
        reply_key_spec(out, command, true);
    reply_array(out, count_from(command->subcommands));
    for (const struct command *subcommand = command->subcommands; subcommand; subcommand = subcommand->next)
        reply_info(out, subcommand);
}

/* "get" or "config|get". */
static struct command *find(const struct call *call, struct slice name) {
    struct slice rest = name, head = slice_cut(&rest, '|');
    struct command *command = command_table_find(call->instance->commands, head);
    return command && head.length < name.length ? command_find_subcommand(command, rest) : command;
}

static void info(struct call *call) {
    const struct command *first = command_table_first(call->instance->commands);
    reply_array(call->out, call->argc > 2 ? call->argc - 2 : count_from(first));
    for (const struct command *command = first; command && call->argc <= 2; command = command->next)
        reply_info(call->out, command);
    for (size_t i = 2; i < call->argc; i++) {
        const struct command *command = find(call, call->argv[i]);
        if (command)
            reply_info(call->out, command);
        else
            reply_null(call->out);
    }
}

/* Its name and its description: one pair of a map. */
static void reply_docs(struct output *out, const struct command *command) {
    const struct command_row *row = &command->row;
    reply_bulk_text(out, row->name);
    reply_map(out, 2 + (size_t)(*row->syntax != '\0') + (command->subcommands != NULL));
    reply_bulk_text(out, "summary");
    reply_bulk_text(out, row->summary);
    reply_bulk_text(out, "group");
    reply_bulk_text(out, command->group);
    if (*row->syntax) {
        reply_bulk_text(out, "arguments");
        syntax_reply(out, slice_of(row->syntax));
    }
    if (command->subcommands) {
        reply_bulk_text(out, "subcommands");
        reply_map(out, count_from(command->subcommands));
    }
    for (const struct command *subcommand = command->subcommands; subcommand; subcommand = subcommand->next)
        reply_docs(out, subcommand);
}

static void docs(struct call *call) {
    struct output_mark mark = output_leave_mark(call->out);
    const struct command *command = command_table_first(call->instance->commands);
    size_t count = 0;
    for (; command && call->argc == 2; command = command->next, count++)
        reply_docs(call->out, command);
    for (size_t i = 2; i < call->argc; i++) {
        command = find(call, call->argv[i]);
        if (command)
            reply_docs(call->out, command);
        count += command != NULL;
    }
    reply_map_at(call->out, mark, count);
}

static void count_commands(struct call *call) {
    reply_integer(call->out, (int64_t)count_from(command_table_first(call->instance->commands)));
}

static bool passes_filter(const struct command *command, struct slice kind, struct slice value) {
    if (slice_is(kind, "pattern"))
        return glob_match(value, slice_of(command->row.name), true);
    const char *categories[CATEGORIES_MAX];
    for (size_t i = slice_is(kind, "aclcat") ? find_categories(command, categories) : 0; i--;) {
        if (slice_is(value, categories[i] + 1))
            return true;
    }
    return false;
}

static void list(struct call *call) {
    const struct slice *argv = call->argv;
    bool filtered = call->argc == 5 && slice_is(argv[2], "filterby") &&
                    (slice_is(argv[3], "module") || slice_is(argv[3], "aclcat") || slice_is(argv[3], "pattern"));
    if (call->argc > 2 && !filtered) {
        call_syntax_error(call);
        return;
    }
    if (filtered && !call_check_patterns(call, argv + 4, 1))
        return;
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (struct command *command = command_table_first(call->instance->commands); command;
         command = command_after(command)) {
        if (filtered && !passes_filter(command, argv[3], argv[4]))
            continue;
        reply_bulk_text(call->out, command->row.name);
        count++;
    }
    reply_array_at(call->out, mark, count);
}

/* The arguments from `first`, `step` apart. */
struct key_run {
    size_t first, count, step;
};

static struct key_run fixed_keys(const struct command_keys *keys, size_t argc) {
    if (!keys->first || (size_t)keys->first >= argc)
        return (struct key_run){0};
    size_t last = keys->last < 0 ? argc - (size_t)-keys->last : MIN((size_t)keys->last, argc - 1);
    size_t first = (size_t)keys->first, step = (size_t)keys->step;
    return (struct key_run){first, (last + step - first) / step, step};
}

static bool find_counted_keys(const struct command_keys *keys, const struct slice *argv, size_t argc,
                              struct key_run *run) {
    uint64_t count;
    size_t at = (size_t)keys->count_at, step = (size_t)MAX(keys->step, 1);
    if (at >= argc || !number_parse_unsigned(argv[at], &count) || count > (argc - at - 1) / step)
        return false;
    *run = (struct key_run){at + 1, count, step};
    return true;
}

static struct key_run sort_destination(const struct slice *argv, size_t argc) {
    struct key_run run = {0};
    for (size_t i = 2; i + 1 < argc; i++) {
        if (slice_is(argv[i], "store"))
            run = (struct key_run){++i, 1, 1};
        else if (slice_is(argv[i], "limit"))
            i += 2;
        else if (slice_is(argv[i], "get") || slice_is(argv[i], "by"))
            i++;
    }
    return run;
}

static void reply_keys(struct call *call, const struct command *command, const struct slice *argv, size_t argc) {
    const struct command_keys *keys = &command->row.keys;
    struct key_run runs[2] = {fixed_keys(keys, argc)};
    if (is_sort(command))
        runs[1] = sort_destination(argv, argc);
    bool is_valid = !keys->count_at || (find_counted_keys(keys, argv, argc, &runs[1]) && runs[1].count);
    if (!is_valid && strcmp(command->group, "scripting") != 0) {
        call_error(call, "ERR Invalid arguments specified for command");
        return;
    }
    reply_array(call->out, runs[0].count + runs[1].count);
    for (const struct key_run *run = runs; run < runs + COUNT_OF(runs); run++) {
        for (size_t i = 0; i < run->count; i++)
            reply_bulk(call->out, argv[run->first + i * run->step]);
    }
}

static void get_keys(struct call *call) {
    const struct slice *argv = call->argv + 2;
    size_t argc = call->argc - 2;
    const struct command *command = command_table_resolve(call->instance->commands, argv, argc);
    if (!command || (command->subcommands && argc > 1))
        call_error(call, "ERR Invalid command specified");
    else if ((!command->row.keys.first && !command->row.keys.count_at) || command->row.flags & COMMAND_PUBSUB)
        call_error(call, "ERR The command has no key arguments");
    else if (!command_accepts(command, argc))
        call_error(call, "ERR Invalid number of arguments specified for command");
    else
        reply_keys(call, command, argv, argc);
}

static const struct command_row command_rows[] = {
    {"command", info, -1, COMMAND_ANY_TIME, {0}, "", "Describes every command."},
    {"command|count", count_commands, 2, COMMAND_ANY_TIME, {0}, "", "How many commands there are."},
    {"command|info", info, -2, COMMAND_ANY_TIME, {0}, "[name ...]", "The arity, flags and keys of commands."},
    {"command|docs", docs, -2, COMMAND_ANY_TIME, {0}, "[name ...]", "The summary and arguments of commands."},
    {"command|list",
     list,
     -2,
     COMMAND_ANY_TIME,
     {0},
     "[FILTERBY MODULE|ACLCAT|PATTERN value]",
     "The names of commands."},
    {"command|getkeys",
     get_keys,
     -3,
     COMMAND_ANY_TIME,
     {0},
     "command [arg ...]",
     "The keys among a command's arguments."},
};

void introspection_install(struct instance *instance) {
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), NULL);
}
