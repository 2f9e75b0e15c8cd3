/* Reads replies in RESP2. Each call takes one item off the front, and fails if that is not what was expected. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

struct reply {
    struct slice rest;
};

bool reply_is_error(const struct reply *reply, const char *code);
bool reply_is_null(const struct reply *reply);
int64_t take_integer(struct reply *reply);
size_t take_array(struct reply *reply);
struct slice take_bulk(struct reply *reply);

void expect_status(struct reply *reply, const char *status);
void expect_error(struct reply *reply, const char *code);
void expect_integer(struct reply *reply, int64_t expected);
void expect_count(struct reply *reply, size_t expected);
void expect_array(struct reply *reply, size_t expected);
void expect_bulk(struct reply *reply, struct slice expected);
void expect_bulk_integer(struct reply *reply, int64_t expected);
/* Either of RESP2's. */
void expect_null(struct reply *reply);
void expect_end(const struct reply *reply);
