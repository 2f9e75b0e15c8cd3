#include "tool/subcommand.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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
