/* Splits a line as redis.conf and inline commands do: on white space, with "double" and 'single' quotes.
   As in a shell and in Valkey, quoted and bare parts that touch make one word. */
#pragma once

#include "base/slice.h"

struct words {
    struct slice *items; /* each is also terminated */
    size_t count;
    char *storage;
};

/* False, with nothing to free, when quotes are unbalanced. */
bool words_split(struct words *words, struct slice line);
void words_free(struct words *words);
