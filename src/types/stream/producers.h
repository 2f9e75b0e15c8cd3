/*
 * Idempotent adding. A stream remembers, for each producer, which entry each of its latest idempotent IDs (IIDs)
 * became. One is forgotten once its entry's time is before `cutoff_ms`, or when the producer has more than the stream's
 * limit.
 */
#pragma once

#include "types/stream/names.h"

enum {
    STREAM_IDMP_DEFAULT = 100 /* Redis's, in seconds and in IIDs */
};

struct stream_producer {
    struct stream_named named;
    struct stream_tree iids, by_id;
};

/* A record of `by_id`. */
struct stream_iid_link {
    struct stream_id id;
    uint64_t page;
};

bool stream_producers_find(const struct pages *stream, struct slice producer, struct slice iid, uint64_t cutoff_ms,
                           struct stream_id *id);
/* The stream's limit must be set. */
void stream_producers_record(struct pages *stream, struct slice name, struct slice iid, struct stream_id id);
/* Frees some forgotten IIDs, of one producer after another from call to call. */
void stream_producers_tidy(struct pages *stream, uint64_t cutoff_ms);
void stream_producers_clear(struct pages *stream);
/* Those that are remembered. */
void stream_producers_count(const struct pages *stream, uint64_t cutoff_ms, uint64_t *producers, uint64_t *iids);
