/* Reads redis.conf's syntax, from files, the environment and the command line. */
#pragma once

#include "base/option.h"

/* Start from {0}. */
struct configuration {
    char *path;               /* of the main file, absolute; NULL without one */
    char *const *environment; /* optional; its options count after the file's, and before the flags */
    struct text warnings;     /* lines for the log, which is not open yet */
};

/* `arguments` is "[FILE] [--name value...]" and ends with NULL. An error names its file, line and cause. */
bool configuration_load(struct configuration *configuration, struct options *options, char **arguments,
                        struct text *error);
void configuration_free(struct configuration *configuration);

/* For `ebb check`: loads a file to its end, and tells of each line that is refused. False when it cannot be read. */
typedef void objection_handler(void *context, const char *message);
bool configuration_check_file(struct options *options, const char *path, objection_handler *handle, void *context,
                              struct text *error);
/* The words are terminated. */
bool configuration_check_directive(struct options *options, const struct slice *words, size_t count,
                                   struct text *error);
