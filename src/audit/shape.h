/* Which group a key belongs to, judged by its name alone. Parts of a name end with ':', or in a name that has none with
   one of "_-./|#". */
#pragma once

#include <stdint.h>

#include "base/slice.h"

/* Both are parts of the key, and fit a struct audit_prefix. */
struct key_shape {
    struct slice prefix, tag;
};

/* Up to three leading parts of the key, without the last part and any that looks like an identifier: "app:page:" of
   "app:page:17:en". */
struct slice prefix_of_key(struct slice key);
/* The same with its tag, which tells "user:17:token" from "user:17". The first `within_length` bytes, and the part that
   follows them, are taken into the prefix whatever they look like. */
struct key_shape shape_of_key(struct slice key, size_t within_length);
struct slice prefix_first_part(struct slice prefix);
struct slice prefix_without_last_part(struct slice prefix);
/* False for "key", the prefix of "key123". */
bool prefix_ends_with_separator(struct slice prefix);

/* What the names of some keys look like, as sets of bits that can be joined. It tells "user:ann" from "user:ann:token",
   which share a group because "ann" does not look like an identifier. */
struct name_forms {
    uint64_t part_counts;
    uint64_t last_words; /* by their hash; one bit stands for all last parts that are no words */
};

struct name_forms name_forms_of(struct slice key);

static inline void name_forms_join(struct name_forms *to, struct name_forms more) {
    to->part_counts |= more.part_counts;
    to->last_words |= more.last_words;
}

/* Whether some of the `other_count` keys are of a kind that the `count` keys are not. Both counts are above 0. */
bool name_forms_differ(struct name_forms forms, uint64_t count, struct name_forms others, uint64_t other_count);
/* Whether all of the first keys, and some of the others, are `prefix` and one identifier, as "user:17" is. */
bool name_forms_share_numbered(struct name_forms forms, struct name_forms others, struct slice prefix);
