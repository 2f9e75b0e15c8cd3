/* What an entry remembers of the index. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A slot. It stays valid while its table's `layout` is the same. */
struct position {
    struct segment *segment;
    uint32_t bucket, slot;
};

/* What the index counts of an object. */
struct footprint {
    size_t bytes;
    int64_t deadline_ms, next_deadline_ms;
    bool timed_fields, timed_members, pinned, newer_stream;
};
