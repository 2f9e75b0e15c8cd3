/* What is kept for the keys of one rule. It lies inside the rule, and is the keyspace's own. */
#pragma once

#include <stdint.h>

#include "base/chain.h"

struct table;

enum {
    TENANT_VICTIMS_MAX = 8
};

struct tenant {
    struct tenant_share *shares; /* one for each table in which it has had keys */
    uint64_t timed_keys;         /* of the rule's counts, those that have a deadline */
    size_t timed_bytes;

    /* From the terms and the settings. */
    size_t quota_bytes; /* SIZE_MAX for none */
    size_t reserve_bytes;
    int policy; /* enum eviction_policy */
    bool is_tracked, is_indexed;
    bool uses_clock;  /* its keys note their last use in time, though the server's policy is adaptive */
    bool is_counting; /* its counts cover only what the tables' `count_cursor` has passed */

    struct chain over_link; /* while it is over its quota */
    size_t debt_bytes;      /* of that, what the running command has added */
    size_t awaited_bytes;   /* by a large write */
    size_t asked_bytes;     /* by the request that is being admitted */
    int64_t refused_ms;     /* when a write last got an OOM error */
    uint64_t newest_hash;   /* of the key that grew last */

    /* What it adds to the totals in struct tenants. */
    uint64_t offered_keys;
    size_t offered_bytes, available_bytes;

    uint64_t hand;
    size_t victim_count;
    struct tenant_victim {
        struct table *table;
        uint64_t hash;
        uint32_t use;
    } victims[TENANT_VICTIMS_MAX]; /* the last goes first */
};
