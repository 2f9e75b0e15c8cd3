#include "server/reference.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/option.h"

static const char usage[] =
    "Usage: ebb-server [FILE] [--name value...]\n"
    "       ebb-server --help | --version | --options-markdown | --commands-markdown\n\n"
    "An in-memory server that speaks Redis's protocol. FILE is in redis.conf's syntax, and - is\n"
    "standard input. Variables such as EBB_MAXMEMORY_POLICY override it, and flags override both.\n\n"
    "Example: ebb-server --port 6380 --maxmemory 75% --maxmemory-policy allkeys-lru\n\n"
    "Options, with their defaults:\n";

static const char options_introduction[] =
    "# Configuration\n\n"
    "<!-- Generated: ebb-server --options-markdown > docs/configuration.md -->\n\n"
    "    ebb-server [FILE] [--name value...]\n\n"
    "The file is in redis.conf's syntax: one `name value...` a line, `#` before a comment line, and quotes around a\n"
    "value with spaces. `include PATH` reads other files, and takes wildcards. Flags come after the file and override\n"
    "it. Sizes take units: `k`, `m` and `g` are powers of 1000; `kb`, `mb` and `gb` are powers of 1024.\n\n"
    "Each option can also come [from the environment](containers.md#options-from-the-environment), as in\n"
    "`EBB_MAXMEMORY=1gb`. That overrides the file, but not a flag.\n\n"
    "`CONFIG SET` changes options while the server runs, all that it names or none. `CONFIG REWRITE` writes them back "
    "to\n"
    "the file and keeps its comments. An option marked *at start* cannot be set that way; one marked *protected* only\n"
    "with `enable-protected-configs`.\n\n"
    "## Options\n\n| Option | Default | Meaning |\n| --- | --- | --- |\n";

static const char inert_introduction[] =
    "\n## Redis options without effect\n\n"
    "These tune parts of Redis that Ebb does not have. They are accepted and read back, and change nothing.\n\n";

static const char refused_options[] =
    "\n## Redis options that are refused\n\n"
    "The server does not start with an option that would leave it less protected than its file says:\n"
    "`loadmodule`. Nor does it start with an option that it does not know.\n";

static const char commands_introduction[] =
    "# Commands\n\n"
    "<!-- Generated: ebb-server --commands-markdown > docs/commands.md -->\n\n"
    "Replies and errors are Redis's; [compatibility](compatibility.md) lists the differences.\n";

static const char *default_of(const struct option_row *row) {
    return row->initial && *row->initial ? row->initial : "\"\"";
}

static void append_notes(struct text *page, const struct option_row *row) {
    for (size_t i = 0; row->choices && row->choices[i]; i++)
        text_printf(page, "%s`%s`%s", i ? ", " : " One of ", row->choices[i], row->choices[i + 1] ? "" : ".");
    if (row->most && row->most < INT32_MAX)
        text_printf(page, " From %" PRId64 " to %" PRId64 ".", row->least, row->most);
    if (row->alias)
        text_printf(page, " Also called `%s`.", row->alias);
}

static void print(struct text *page, FILE *to) {
    (void)fputs(page->data, to);
    text_free(page);
}

void reference_print_help(const struct instance *instance, FILE *to) {
    struct text page = {0};
    text_printf(&page, "%s", usage);
    for (size_t i = 0; i < options_count(instance->options); i++) {
        const struct option_row *row = options_at(instance->options, i)->row;
        if (row->flags & OPTION_NO_EFFECT)
            continue;
        text_printf(&page, "  --%s %s\n        %s", row->name, default_of(row), row->help);
        append_notes(&page, row);
        text_printf(&page, "\n");
    }
    print(&page, to);
}

/* A bar would end the cell, even inside backticks. */
static void append_cell(struct text *page, const char *text) {
    for (; *text; text++)
        text_printf(page, "%s%c", *text == '|' ? "\\" : "", *text);
}

void reference_print_options(const struct instance *instance, FILE *to) {
    struct text page = {0}, inert = {0};
    text_printf(&page, "%s", options_introduction);
    for (size_t i = 0; i < options_count(instance->options); i++) {
        const struct option_row *row = options_at(instance->options, i)->row;
        if (row->flags & OPTION_NO_EFFECT) {
            text_printf(&inert, "%s`%s`", inert.length ? ",\n" : "", row->name);
            if (row->alias)
                text_printf(&inert, " (`%s`)", row->alias);
            continue;
        }
        text_printf(&page, "| `%s` | `%s` | ", row->name, default_of(row));
        append_cell(&page, row->help);
        append_notes(&page, row);
        text_printf(&page, "%s%s |\n", row->flags & OPTION_AT_START ? " *At start.*" : "",
                    row->flags & OPTION_PROTECTED ? " *Protected.*" : "");
    }
    text_printf(&page, "%s%s.\n%s", inert_introduction, text_slice(&inert).data, refused_options);
    text_free(&inert);
    print(&page, to);
}

static void append_command(struct text *page, const struct command_row *row) {
    text_printf(page, "| `");
    for (const char *at = row->name; *at; at++)
        text_printf(page, "%c", *at == '|' ? ' ' : toupper((unsigned char)*at));
    if (row->syntax && *row->syntax) {
        text_printf(page, " ");
        append_cell(page, row->syntax);
    }
    text_printf(page, "` | ");
    append_cell(page, row->summary ? row->summary : "");
    text_printf(page, " |\n");
}

/* From `first`, the earliest of its group. */
static void append_group(struct text *page, const struct command *first) {
    text_printf(page, "\n## %c%s\n\n| Command | What it does |\n| --- | --- |\n", toupper(first->group[0]),
                first->group + 1);
    for (const struct command *command = first; command; command = command->next) {
        if (strcmp(command->group, first->group) != 0)
            continue;
        if (!command->subcommands)
            append_command(page, &command->row);
        for (const struct command *subcommand = command->subcommands; subcommand; subcommand = subcommand->next) {
            if (strcmp(strchr(subcommand->row.name, '|'), "|help") != 0)
                append_command(page, &subcommand->row);
        }
    }
}

void reference_print_commands(const struct instance *instance, FILE *to) {
    struct text page = {0};
    text_printf(&page, "%s", commands_introduction);
    const struct command *first = command_table_first(instance->commands);
    for (const struct command *command = first; command; command = command->next) {
        const struct command *earliest = first;
        while (strcmp(earliest->group, command->group) != 0)
            earliest = earliest->next;
        if (earliest == command)
            append_group(&page, command);
    }
    print(&page, to);
}
