/* Reads the commands of a log's file, and tells a tail that a crash tore from damage. */
#pragma once

#include "persistence/rdb/input.h"

/* Open `input`, and leave the rest zero. */
struct aof_reader {
    struct rdb_input input;
    uint64_t command_offset; /* of the last command, or of what should have been one */
    struct buffer arguments, bytes;
    struct rdb_string string;
};

enum aof_reading {
    AOF_COMMAND,
    AOF_END,
    AOF_TORN,   /* from `command_offset` on there is only the start of a command, or zeros */
    AOF_DAMAGED /* or unreadable: the input's error says which, and where */
};

/* The arguments last until the next call. */
enum aof_reading aof_reader_next(struct aof_reader *reader, const struct slice **argv, size_t *argc);
/* Closes the input too. */
void aof_reader_close(struct aof_reader *reader);
