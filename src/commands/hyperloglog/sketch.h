/*
 * A HyperLogLog in Redis's bytes, so that a value moves between servers as a string and counts the same on each.
 *
 *   | "HYLL" | encoding 1 | unused 3 | cached count 8, whose top bit says that it is stale | registers |
 *
 * Dense registers take 6 bits each, low bits first. Sparse ones are runs:
 *
 *   00nnnnnn           n + 1 zeros
 *   01nnnnnn nnnnnnnn  n + 1 zeros
 *   1vvvvvnn           n + 1 registers of value v + 1
 *
 * Any string can be stored under a key, so sparse runs are never trusted.
 */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum {
    SKETCH_REGISTERS = 1 << 14,
    SKETCH_HEADER_BYTES = 16,
    SKETCH_DENSE_BYTES = SKETCH_HEADER_BYTES + SKETCH_REGISTERS * 6 / 8,
    SKETCH_MAX_BYTES = SKETCH_HEADER_BYTES + 2 * SKETCH_REGISTERS,
};

/* A working copy. */
struct sketch {
    size_t length;
    uint8_t bytes[SKETCH_MAX_BYTES];
};

/* One byte for each register. */
struct registers {
    uint8_t values[SKETCH_REGISTERS];
};

/* What an element asks of a sketch: that one register be at least `value`. */
struct observation {
    unsigned index, value;
};

enum sketch_outcome {
    SKETCH_UNCHANGED,
    SKETCH_CHANGED,
    SKETCH_CORRUPT
};

struct observation sketch_observe(struct slice element);

/* The calls below need a string that passes this. */
bool sketch_has_header(struct slice string);
bool sketch_is_dense(struct slice string);
/* False when the count is stale. */
bool sketch_cached_count(struct slice string, uint64_t *count);
void sketch_cache_count(uint8_t *bytes, uint64_t count);
void sketch_mark_stale(uint8_t *bytes);

/* Raises each register to the string's. False when that is corrupt. */
bool sketch_merge_into(struct slice string, struct registers *registers);
uint64_t sketch_estimate(const struct registers *registers);
/* Appends the runs of a sparse one, as PFDEBUG DECODE shows them. */
void sketch_describe_runs(struct slice string, struct text *to);

unsigned sketch_dense_get(const uint8_t *bytes, unsigned index);
void sketch_dense_set(uint8_t *bytes, unsigned index, unsigned value);

void sketch_init(struct sketch *sketch);
/* These two return false when it is corrupt. */
bool sketch_copy(struct sketch *sketch, struct slice string);
bool sketch_make_dense(struct sketch *sketch);
/* Makes it dense rather than let it grow past `sparse_max_bytes`. */
enum sketch_outcome sketch_raise(struct sketch *sketch, struct observation observation, size_t sparse_max_bytes);

static inline struct slice sketch_slice(const struct sketch *sketch) {
    return (struct slice){(const char *)sketch->bytes, sketch->length};
}
