/* What a subcommand of `ebb` declares. Each has a line in main.c's table. */
#pragma once

#include "base/text.h"

enum {
    EXIT_USAGE = 2
};

struct subcommand {
    const char *name;
    const char *summary; /* one line, for `ebb --help` */
    const char *usage;   /* what follows "ebb NAME" */
    const char *help;    /* the rest of `ebb NAME --help`, which main answers itself */
    /* `argv[0]` is "ebb NAME", so getopt_long's own messages name it. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

/* Both write "ebb NAME: message" to standard error. This one returns EXIT_FAILURE. */
int subcommand_fail(const struct subcommand *subcommand, const char *format, ...) PRINTF_LIKE(2);
/* This one adds the usage, and returns EXIT_USAGE. */
int subcommand_misused(const struct subcommand *subcommand, const char *format, ...) PRINTF_LIKE(2);
/* The usage alone, for when getopt_long has said what is wrong. Returns EXIT_USAGE. */
int subcommand_show_usage(const struct subcommand *subcommand);
/* One of the two above, by whether there is an error. */
int subcommand_refuse(const struct subcommand *subcommand, const struct text *error);
/* This program as it was run, for a shell. */
void subcommand_append_program(struct text *to);
