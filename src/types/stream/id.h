/* The ID of a stream's entry: a time in Unix milliseconds, and a sequence number within it. */
#pragma once

#include "base/number.h"

struct stream_id {
    uint64_t ms, sequence;
};

#define STREAM_ID_MIN ((struct stream_id){0, 0})
#define STREAM_ID_MAX ((struct stream_id){UINT64_MAX, UINT64_MAX})

enum {
    STREAM_ID_TEXT_SIZE = 2 * NUMBER_INTEGER_SIZE
};

static inline bool stream_id_before(struct stream_id a, struct stream_id b) {
    return a.ms != b.ms ? a.ms < b.ms : a.sequence < b.sequence;
}

static inline bool stream_id_equal(struct stream_id a, struct stream_id b) {
    return a.ms == b.ms && a.sequence == b.sequence;
}

/* Both return false, and change nothing, when there is no such ID. */
static inline bool stream_id_increment(struct stream_id *id) {
    if (stream_id_equal(*id, STREAM_ID_MAX))
        return false;
    id->ms += ++id->sequence == 0;
    return true;
}

static inline bool stream_id_decrement(struct stream_id *id) {
    if (stream_id_equal(*id, STREAM_ID_MIN))
        return false;
    id->ms -= id->sequence-- == 0;
    return true;
}

/* The ID of an entry that is added now, after `last`, which is not the highest possible. */
static inline struct stream_id stream_id_after(struct stream_id last, uint64_t now_ms) {
    stream_id_increment(&last);
    return last.ms < now_ms ? (struct stream_id){now_ms, 0} : last;
}

/* Writes "ms-sequence" from the start of `to`, without a terminator. */
struct slice stream_id_format(char to[STREAM_ID_TEXT_SIZE], struct stream_id id);
/* "ms-sequence", or "ms" alone, which gets `default_sequence`. */
bool stream_id_parse(struct slice text, uint64_t default_sequence, struct stream_id *id);
