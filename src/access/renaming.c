#include "access/renaming.h"

#include "access/selector.h"
#include "base/option.h"
#include "runtime/module.h"
#include "runtime/unsupported.h"

enum {
    NAME_MAX_BYTES = 256
};

struct renaming {
    struct module module;
    struct text lines; /* as they were given */
};

/* Stands in for the handler of a renamed command, so that the log and the replicas get its real name. */
static void run_renamed(struct call *call) {
    const struct slice *typed = call->argv;
    const struct command *command = call->command;
    struct slice *argv = memory_allocate(call->memory, MEMORY_FIXED, call->argc * sizeof *argv);
    memcpy(argv, typed, call->argc * sizeof *argv);
    argv[0] = command->parent ? command->parent->word : command->word;
    call->argv = argv;
    command->real_run(call);
    if (call->changed && !call->propagated && call_has_followers(call))
        call_propagate(call, argv, call->argc);
    call->argv = typed;
    memory_free(call->memory, argv);
}

static void intercept(struct command *command) {
    if (command->real_run || !command->row.run)
        return;
    command->real_run = command->row.run;
    command->row.run = run_renamed;
}

/* The errors show neither name: a new one is a secret. */
static bool parse(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct renaming *renaming = owner;
    struct command_table *table = renaming->module.instance->commands;
    if (count != 2)
        return text_fail(error, "it takes a command and its new name, or \"\" to disable it");
    struct command *command = command_table_find(table, words[0]);
    if (!command && !unsupported_feature(words[0]))
        return text_fail(error, "there is no such command, or it has been renamed already");
    if (words[1].length > NAME_MAX_BYTES || acl_has_space(words[1]))
        return text_fail(error, "the new name must be one word of at most %d bytes", NAME_MAX_BYTES);
    const struct command *namesake = command_table_find(table, words[1]);
    if (namesake && namesake != command)
        return text_fail(error, "another command has the new name");
    text_append(&renaming->lines, renaming->lines.length ? SLICE("\n") : SLICE(""));
    text_append_quoted(&renaming->lines, words[0]);
    text_append(&renaming->lines, SLICE(" "));
    text_append_quoted(&renaming->lines, words[1]);
    if (!command)
        return true;
    command_table_rename(table, command, words[1]);
    intercept(command);
    for (struct command *subcommand = command->subcommands; subcommand; subcommand = subcommand->next)
        intercept(subcommand);
    return true;
}

static void format(void *owner, struct text *to) {
    text_append(to, text_slice(&((struct renaming *)owner)->lines));
}

static void clear(void *owner) {
    struct renaming *renaming = owner;
    command_table_restore_names(renaming->module.instance->commands);
    text_free(&renaming->lines);
}

static const struct option_row option_rows[] = {
    {"rename-command", .type = OPTION_CUSTOM, .flags = OPTION_AT_START | OPTION_REPEATS | OPTION_HIDDEN, .initial = "",
     .parse = parse, .format = format, .clear = clear,
     .help = "A command and the name by which clients are to call it, or \"\" to disable it."},
};

static void destroy(struct service *service) {
    text_free(&((struct renaming *)module_of(service))->lines);
    module_free(service);
}

void renaming_install(struct instance *instance) {
    struct renaming *renaming = module_create(instance, sizeof *renaming, (struct service){.destroy = destroy});
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), renaming);
}
