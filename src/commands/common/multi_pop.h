/* What the pops of lists and sorted sets share when they choose among several keys. */
#pragma once

#include "runtime/call.h"

enum {
    NEVER_BLOCKS = -1 /* in place of a timeout */
};

/* "numkeys key [key ...] WHERE [COUNT count]" */
struct multi_pop {
    const struct slice *keys;
    size_t key_count;
    int side; /* which of the two words came */
    size_t count;
};

/* Finds the first of the keys that exists. On false the client has its reply, or waits. */
bool multi_pop_find(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                    int64_t timeout_ms, struct entry *entry);
/* Parses LMPOP, ZMPOP or a blocking form, finds the key as above, and replies with all but the array of elements.
   `sides` are the two words for WHERE, in lower case. */
bool multi_pop_begin(struct call *call, bool blocks, const char *const sides[2], enum object_type type,
                     struct multi_pop *pop, struct entry *entry);
/* As "command key count". */
void multi_pop_propagate(struct call *call, struct slice command, struct slice key, size_t count);
