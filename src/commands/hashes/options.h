/* The arguments of the commands that take `FIELDS numfields field ...`. */
#pragma once

#include "commands/common/deadline.h"
#include "commands/hashes/hashes.h"

enum hash_option {
    /* Conditions on a field's deadline. */
    IF_NO_DEADLINE = 1 << 0,
    IF_DEADLINE = 1 << 1,
    IF_LATER = 1 << 2,
    IF_EARLIER = 1 << 3,
    /* In HSETEX the words NX and XX are about the key, as in Valkey. */
    IF_NO_KEY = IF_NO_DEADLINE,
    IF_KEY = IF_DEADLINE,
    /* Conditions on all the fields together. */
    IF_NO_FIELD = 1 << 4,
    IF_ALL_FIELDS = 1 << 5,
    /* What becomes of the deadline. */
    DEADLINE_GIVEN = 1 << 6,
    DEADLINE_KEPT = 1 << 7,
    DEADLINE_DROPPED = 1 << 8,
    /* Not a word: each field is followed by a value. */
    FIELDS_HAVE_VALUES = 1 << 9,
    /* Nor this: the list starts with MEMBERS. */
    FIELDS_ARE_MEMBERS = 1 << 10
};

struct hash_options {
    unsigned given;
    int64_t deadline_ms; /* NO_DEADLINE unless given */
    struct field_list fields;
};

/* Reads the arguments from `first` on, in any order. */
bool hash_options_parse(struct call *call, size_t first, unsigned allowed, struct hash_options *options);
bool hash_options_parse_deadline(struct call *call, struct slice text, enum deadline_unit unit, int64_t *deadline_ms);
