#include "runtime/help.h"

static void reply_line(struct output *out, struct text *line) {
    reply_status(out, text_slice(line));
    text_free(line);
}

void help_run(struct call *call) {
    const struct command *container = call->command->parent;
    struct output_mark mark = output_leave_mark(call->out);
    struct text line = {0};
    size_t lines = 1;
    command_append_capitals(container, &line);
    text_printf(&line, " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
    reply_line(call->out, &line);
    for (const struct command *command = container->subcommands; command; command = command->next, lines += 2) {
        command_append_capitals(command, &line);
        text_printf(&line, "%s%s", *command->row.syntax ? " " : "", command->row.syntax);
        reply_line(call->out, &line);
        text_printf(&line, "    %s", command->row.summary);
        reply_line(call->out, &line);
    }
    reply_array_at(call->out, mark, lines);
}
