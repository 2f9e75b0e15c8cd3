#include "tool/subcommand.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/readable.h"

static void complain(const struct subcommand *subcommand, const char *format, va_list arguments) {
    fprintf(stderr, "ebb %s: ", subcommand->name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

int subcommand_fail(const struct subcommand *subcommand, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain(subcommand, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int subcommand_misused(const struct subcommand *subcommand, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain(subcommand, format, arguments);
    va_end(arguments);
    return subcommand_show_usage(subcommand);
}

int subcommand_show_usage(const struct subcommand *subcommand) {
    fprintf(stderr, "Usage: ebb %s %s\nSee 'ebb %s --help'.\n", subcommand->name, subcommand->usage, subcommand->name);
    return EXIT_USAGE;
}

int subcommand_refuse(const struct subcommand *subcommand, const struct text *error) {
    return error->length ? subcommand_misused(subcommand, "%s", error->data) : subcommand_show_usage(subcommand);
}

void subcommand_append_program(struct text *to) {
    struct slice program = slice_of(program_invocation_name);
    readable_append_for_shell(to, readable_is_whole(program) ? program : SLICE("ebb"));
}
