/* Looks after the expiry streams that exist: trims what has been acknowledged, keeps the bound, and reports on them. */
#pragma once

#include "base/hash_slot.h"
#include "commands/streams/state.h"
#include "keyspace/rules/departures.h"

enum {
    EXPIRY_KEY_SIZE = RULE_STREAM_NAME_MAX_BYTES + HASH_SLOT_TAG_SIZE + 2 + sizeof DIVERTED_SUFFIX
};

struct expiry_key {
    size_t length;
    char bytes[EXPIRY_KEY_SIZE];
};

/* What one round over all the streams has found. */
struct expiry_survey {
    uint64_t bytes, entries;
    uint64_t largest_bytes, oldest_ms; /* the time of the oldest entry, or 0 */
    struct expiry_key largest, oldest, wrong_type, diverted;
    bool oldest_has_groups;
};

struct expiry_keeper {
    struct streams *streams;
    int64_t max_bytes; /* 0: a share of maxmemory */
    struct expiry_survey last, next;
    uint64_t cursor;     /* of the round under way */
    uint64_t held_bytes; /* by all the streams, as far as is known */
    uint64_t dropped_total;
    int64_t next_round_us, dropped_at_us, next_warning_us;
};

/* The key of the stream for a rule's `name`. In a cluster there is one for each slot, which lies in that slot. */
struct slice expiry_stream_key(struct expiry_key *to, const struct instance *instance, struct slice name, unsigned slot,
                               bool is_diverted);

/* Ends an edit of an expiry stream that took `bytes_before`. Returns how many entries the bound has cost it. */
uint64_t expiry_keeper_commit(struct expiry_keeper *keeper, struct entry *entry, size_t bytes_before);
void expiry_keeper_count_dropped(struct expiry_keeper *keeper, struct slice key, uint64_t count);
size_t expiry_keeper_limit(const struct expiry_keeper *keeper);
bool expiry_keeper_step(struct expiry_keeper *keeper);
void expiry_keeper_add_findings(const struct expiry_keeper *keeper, struct finding_list *findings);
