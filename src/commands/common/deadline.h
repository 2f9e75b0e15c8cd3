/* How commands turn their arguments into deadlines. */
#pragma once

#include "runtime/call.h"

enum deadline_unit {
    DEADLINE_EX,
    DEADLINE_PX,
    DEADLINE_EXAT,
    DEADLINE_PXAT
};

/* Whether the word is EX, PX, EXAT or PXAT, and which. */
bool deadline_parse_unit(struct slice word, enum deadline_unit *unit);
/* A deadline on the keyspace's clock, never NO_DEADLINE, from an amount that is at least `least`. Replies with "invalid
   expire time in '...' command" to a smaller one, and to one that would overflow. */
bool deadline_parse(struct call *call, struct slice text, enum deadline_unit unit, int64_t least, int64_t *deadline_ms);
/* For a deadline that is about to be given to a key: puts it off by the jitter of its rule, if `unit` is relative. */
int64_t deadline_jitter(const struct call *call, struct entry *entry, enum deadline_unit unit, int64_t deadline_ms);
/* Whether setting this deadline means deleting now. Never while replaying. */
bool deadline_has_passed(const struct call *call, int64_t deadline_ms);
/* The deadline as Unix milliseconds, for call_propagate. `to` has NUMBER_INTEGER_SIZE bytes. */
struct slice deadline_format(const struct call *call, int64_t deadline_ms, char *to);
