/* Estimates what value-compression would save under each prefix, from a sample of its values. Start from zeros. */
#pragma once

#include "audit/report.h"

enum {
    SAVINGS_SAMPLE_MAX_BYTES = 2048, /* of one value */
    SAVINGS_POOL_BYTES = 32768,
};

struct savings {
    struct savings_group {
        struct audit_prefix prefix;
        int64_t weight;
        uint64_t bytes; /* of its keys that could be compressed */
        size_t sample_count, sample_bytes, name_bytes;
        bool is_judged;
        float share; /* of `bytes`, that would be saved */
    } groups[AUDIT_SAVINGS];
    size_t hand;
};

/* Counts a key that is a string or a small collection. Returns its group if that wants the value, or else NULL. */
struct savings_group *savings_note_key(struct savings *savings, struct slice name, size_t within, uint64_t bytes);
/* `pools` is AUDIT_SAVINGS times SAVINGS_POOL_BYTES, and need not be initialised. */
void savings_add_sample(struct savings *savings, char *pools, struct savings_group *group, size_t name_bytes,
                        struct slice value);
/* The largest saving first. Returns how many. */
size_t savings_list(struct savings *savings, char *pools, struct saving_row rows[AUDIT_SAVINGS]);
