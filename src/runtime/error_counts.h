/* Error replies by their code, and unknown commands by their name, for INFO errorstats. */
#pragma once

#include "base/metric.h"
#include "memory/memory.h"

enum {
    UNKNOWN_NAME_BYTES = 47
};

struct unknown_command {
    char name[UNKNOWN_NAME_BYTES + 1]; /* in lower case; a subcommand as "client|foo" */
    uint64_t calls;
};

struct error_counts *error_counts_create(struct memory *memory, struct metrics *metrics);
void error_counts_destroy(struct error_counts *counts);
/* The message starts with its code. */
void error_counts_note(struct error_counts *counts, struct slice message);
double error_counts_read(const struct error_counts *counts, struct slice code);
/* `subcommand` is empty unless the command exists. Names that are odd, or too many, count together as "other". */
void error_counts_note_unknown(struct error_counts *counts, struct slice command, struct slice subcommand);
/* The most called first; NULL past the last. */
const struct unknown_command *error_counts_unknown_at(const struct error_counts *counts, size_t index);
