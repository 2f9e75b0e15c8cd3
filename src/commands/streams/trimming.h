/* The trimming of XADD and XTRIM. */
#pragma once

#include "commands/streams/arguments.h"
#include "commands/streams/edit.h"

/* Start from {0}. */
struct stream_trim {
    enum {
        TRIM_NOTHING,
        TRIM_TO_LENGTH,
        TRIM_TO_ID
    } kind;
    int64_t length, limit;
    struct stream_id first_id;
    bool is_approximate, has_limit;
    enum reference_policy policy;
    /* What trim_run did. */
    uint64_t removed_count;
    bool left_gaps;                /* it removed entries after one that it kept, */
    struct stream_id last_removed; /* up to this one */
};

/* Reads an option at argv[*at] and moves past it. Returns false after an error; `at` stays if it is none of these. */
bool trim_parse_option(struct call *call, size_t *at, struct stream_trim *trim);
/* After the last option. */
bool trim_check(struct call *call, struct stream_trim *trim);
/* Has effects only for pending entries, until trim_propagate. */
void trim_run(struct stream_edit *edit, struct stream_trim *trim);
void trim_propagate(struct stream_edit *edit, const struct stream_trim *trim);
