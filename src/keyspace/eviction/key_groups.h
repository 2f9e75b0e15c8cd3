/*
 * Keys of different prefixes are reused differently, and so are those with a short TTL. The adaptive policies therefore
 * put each new key in a group, and learn a forecast for each group. The most common prefixes have groups of their own.
 * Private to keyspace/.
 */
#pragma once

#include "base/slice.h"
#include "keyspace/eviction/forecast.h"
#include "memory/memory.h"

enum {
    KEY_GROUPS = 8,
    GROUP_GENERAL = 0,
    GROUP_SHORT_LIVED = 1,
    FIRST_PREFIX_GROUP = 2,
    GROUP_CHALLENGERS = 32,
};

enum lifetime {
    LIFETIME_LONG,
    LIFETIME_MINUTE,
    LIFETIME_SECONDS,
    LIFETIME_PLACES = 4,
};

struct prefix_weight {
    uint64_t name; /* the prefix's hash, with an enum lifetime in its lowest bits */
    float weight;  /* keys that arrived or were held in the last few turns */
};

struct key_groups {
    struct forecast *forecasts[KEY_GROUPS]; /* `general`, for a group that is not in use yet */
    struct prefix_weight prefixes[KEY_GROUPS], challengers[GROUP_CHALLENGERS];
    struct forecast general;
};

void key_groups_init(struct key_groups *groups);
void key_groups_free(struct key_groups *groups, struct memory *memory);
/* The group of a new key, which has this long to live. */
unsigned key_groups_assign(struct key_groups *groups, struct memory *memory, struct slice key, int64_t ttl_ms);

/* These three are forecast.h's, for all groups. */
void key_groups_learn(struct key_groups *groups);
void key_groups_discount_filling(struct key_groups *groups);
void key_groups_predict(struct key_groups *groups, float keys, float ghosts);
