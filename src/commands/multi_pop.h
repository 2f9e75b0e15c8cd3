/* The arguments that LMPOP, ZMPOP and their blocking forms share: "numkeys key [key ...] WHERE [COUNT count]". */
#pragma once

#include "commands/call.h"

struct multi_pop {
    const struct slice *keys;
    size_t key_count;
    int side; /* which of the two words came */
    size_t count;
};

/* `sides` are the two words for WHERE, in lower case. */
bool multi_pop_parse(struct call *call, size_t numkeys_at, const char *const sides[2], struct multi_pop *pop);
