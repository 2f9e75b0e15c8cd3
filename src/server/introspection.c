/* COMMAND: the command table, as clients and proxies read it. */
#include <stdio.h>

#include "base/glob.h"
#include "runtime/module.h"
#include "server/modules.h"
#include "server/syntax.h"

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

static void reply_names(struct output *out, const char *const *names, size_t count) {
    reply_set(out, count);
    for (size_t i = 0; i < count; i++)
        reply_status(out, slice_of(names[i]));
}

/* Bit n of `bits` stands for names[n]. */
static void reply_bits(struct output *out, unsigned bits, const char *prefix, const char *const *names) {
    reply_set(out, (size_t)__builtin_popcount(bits));
    for (; bits; bits &= bits - 1) {
        char name[32];
        (void)snprintf(name, sizeof name, "%s%s", prefix, names[__builtin_ctz(bits)]);
        reply_status(out, slice_of(name));
    }
}

static void reply_key_flags(struct output *out, unsigned flags) {
    static const char *const names[] = {"RO",     "RW",     "OW",      "RM",         "access",        "update",
                                        "insert", "delete", "not_key", "incomplete", "variable_flags"};
    reply_bits(out, flags, "", names);
}

static size_t count_specs(const struct command *command) {
    size_t count = 0;
    while (count < KEY_SPECS_MAX && command->row.keys[count].flags)
        count++;
    return count;
}

/* What COMMAND said of keys before there were specifications. */
struct legacy_range {
    int first, last, step;
    bool is_partial;
};

static struct legacy_range legacy_range_of(const struct command *command) {
    struct legacy_range range = {0};
    for (const struct key_spec *spec = command->row.keys; spec < command->row.keys + count_specs(command); spec++) {
        int last = spec->last < 0 ? spec->last : spec->first + spec->last;
        if (!key_spec_is_fixed(spec) || (range.first && spec->first != range.last + 1))
            range.is_partial = true;
        else
            range = (struct legacy_range){range.first ? range.first : spec->first, last, spec->step, range.is_partial};
    }
    return range;
}

static void reply_flags(struct output *out, const struct command *command) {
    const char *names[COUNT_OF(flag_names) + 1];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(flag_names); i++) {
        if (command->row.flags & flag_names[i].flag)
            names[count++] = flag_names[i].name;
    }
    if (legacy_range_of(command).is_partial)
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

static void reply_key_spec(struct output *out, const struct key_spec *spec) {
    reply_map(out, 3);
    reply_bulk_text(out, "flags");
    reply_key_flags(out, spec->flags);
    if (!spec->first) {
        reply_spec_head(out, "begin_search", "unknown", 0);
        reply_spec_head(out, "find_keys", "unknown", 0);
        return;
    }
    reply_spec_head(out, "begin_search", spec->keyword ? "keyword" : "index", spec->keyword ? 2 : 1);
    if (spec->keyword) {
        reply_bulk_text(out, "keyword");
        reply_bulk_text(out, spec->keyword);
    }
    reply_pair(out, spec->keyword ? "startfrom" : "index", spec->first);
    reply_spec_head(out, "find_keys", spec->is_counted ? "keynum" : "range", 3);
    if (spec->is_counted) {
        reply_pair(out, "keynumidx", 0);
        reply_pair(out, "firstkey", 1);
        reply_pair(out, "keystep", spec->step);
    } else {
        reply_pair(out, "lastkey", spec->last);
        reply_pair(out, "keystep", spec->step);
        reply_pair(out, "limit", spec->share);
    }
}

static size_t count_from(const struct command *command) {
    size_t count = 0;
    for (; command; command = command->next)
        count++;
    return count;
}

static void reply_info(struct output *out, const struct command *command) {
    struct legacy_range range = legacy_range_of(command);
    reply_array(out, 10);
    reply_bulk_text(out, command->row.name);
    reply_integer(out, command->row.arity);
    reply_flags(out, command);
    reply_integer(out, range.first);
    reply_integer(out, range.last);
    reply_integer(out, range.step);
    reply_bits(out, command->categories, "@", command_category_names);
    reply_set(out, 0);
    reply_set(out, count_specs(command));
    for (size_t i = 0; i < count_specs(command); i++)
        reply_key_spec(out, &command->row.keys[i]);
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
    for (size_t i = 0; slice_is(kind, "aclcat") && command_category_names[i]; i++) {
        if (slice_is(value, command_category_names[i]))
            return command->categories >> i & 1;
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

static void reply_keys(struct call *call, const struct command *command, bool with_flags) {
    const struct slice *argv = call->argv + 2;
    struct key_list keys;
    key_list_find(&keys, command->row.keys, argv, call->argc - 2);
    /* A script need not have keys. */
    if ((keys.is_malformed || !keys.run_count) && !(command->categories & CATEGORY_SCRIPTING)) {
        call_error(call, "ERR Invalid arguments specified for command");
        return;
    }
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; count += run++->count) {
        for (size_t i = 0; i < run->count; i++) {
            if (with_flags)
                reply_array(call->out, 2);
            reply_bulk(call->out, key_run_at(run, argv, i));
            if (with_flags)
                reply_key_flags(call->out, run->flags);
        }
    }
    reply_array_at(call->out, mark, count);
}

static void find_keys(struct call *call, bool with_flags) {
    size_t argc = call->argc - 2;
    const struct command *command = command_table_resolve(call->instance->commands, call->argv + 2, argc);
    if (!command || (command->subcommands && argc > 1))
        call_error(call, "ERR Invalid command specified");
    else if (!count_specs(command) || command->row.keys->flags & KEY_NOT_KEY)
        call_error(call, "ERR The command has no key arguments");
    else if (!command_accepts(command, argc))
        call_error(call, "ERR Invalid number of arguments specified for command");
    else
        reply_keys(call, command, with_flags);
}

static void get_keys(struct call *call) {
    find_keys(call, false);
}

static void get_keys_and_flags(struct call *call) {
    find_keys(call, true);
}

static const struct command_row command_rows[] = {
    {"command", info, -1, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS, "", "Describes every command."},
    {"command|count", count_commands, 2, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS, "",
     "How many commands there are."},
    {"command|info", info, -2, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS, "[name ...]",
     "The arity, flags and keys of commands."},
    {"command|docs", docs, -2, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS, "[name ...]",
     "The summary and arguments of commands."},
    {"command|list", list, -2, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS,
     "[FILTERBY MODULE|ACLCAT|PATTERN value]", "The names of commands."},
    {"command|getkeys", get_keys, -3, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS, "command [arg ...]",
     "The keys among a command's arguments."},
    {"command|getkeysandflags", get_keys_and_flags, -3, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS,
     "command [arg ...]", "The same, with what the command does to each."},
};

void introspection_install(struct instance *instance) {
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), NULL);
}
