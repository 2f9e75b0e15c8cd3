/* The slot of a key in a cluster: CRC-16 (XMODEM) of its hash tag, or of all of it, modulo 16,384. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    HASH_SLOT_BITS = 14,
    HASH_SLOT_COUNT = 1 << HASH_SLOT_BITS,
    HASH_SLOT_TAG_SIZE = 14,
};

/* What lies between the first '{' and the next '}', unless that is empty or absent: then the key itself. */
struct slice hash_slot_tag(struct slice key);
unsigned hash_slot_of(struct slice key);
/* A tag of lower-case letters with this slot: one of 26^8, as `salt` chooses. Writes no terminator. */
struct slice hash_slot_find_tag(char to[HASH_SLOT_TAG_SIZE], unsigned slot, uint64_t salt);
