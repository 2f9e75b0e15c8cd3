/* Writes the present options back to the configuration file. */
#pragma once

#include "base/option.h"

/* Keeps comments, includes and the order of lines. On failure the file is as it was. `path` is absolute. */
bool config_rewrite(const char *path, const struct options *options, struct text *error);
/* In one step, and with the old file's owner and permissions. */
bool config_replace_file(const char *path, struct slice contents, struct text *error);
