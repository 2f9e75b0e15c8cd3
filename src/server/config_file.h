/* The text of configuration files, ACL files and secrets. */
#pragma once

#include "base/text.h"

enum {
    CONFIG_FILE_MAX_BYTES = 16 * MIB
};

/* Reads a file as text whose lines end in '\n', whatever ended them, and without a byte order mark. Leaves errno. */
bool config_file_read(const char *path, struct text *contents, struct text *error);
/* Whether a line is blank or a comment. */
bool config_file_is_remark(struct slice line);
