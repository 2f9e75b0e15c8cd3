/* Looks after the expiry streams that exist: trims what has been acknowledged, keeps the bound, and reports on them. */
#pragma once

#include "commands/streams/node_streams.h"
#include "commands/streams/state.h"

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
    struct node_streams of_node; /* in cluster mode */
    struct chain *next_of_node;  /* there, in the round under way; NULL between rounds */
    uint64_t cursor;             /* of the round under way, outside cluster mode */
    uint64_t held_bytes;         /* by all the streams, as far as is known */
    uint64_t dropped_total;
    int64_t next_round_us, dropped_at_us, next_warning_us;
};

/* The key of the stream for a rule's `name`, outside cluster mode. */
struct slice expiry_stream_key(struct expiry_key *to, struct slice name, bool is_diverted);

/* Ends an edit of an expiry stream that took `bytes_before`. Returns how many entries the bound has cost it. */
uint64_t expiry_keeper_commit(struct expiry_keeper *keeper, struct entry *entry, size_t bytes_before);
void expiry_keeper_count_dropped(struct expiry_keeper *keeper, struct slice key, uint64_t count);
size_t expiry_keeper_limit(const struct expiry_keeper *keeper);
bool expiry_keeper_step(struct expiry_keeper *keeper);
/* Replies with the keys of the streams that exist for a rule's `name`, and that the caller may use. */
void expiry_keeper_list(struct expiry_keeper *keeper, struct call *call, struct slice name);
void expiry_keeper_add_findings(const struct expiry_keeper *keeper, struct finding_list *findings);
