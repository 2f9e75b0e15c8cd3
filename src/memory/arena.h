/*
 * The reserved address range, handed out as spans of a power of two of 128 KiB units. Addresses are plentiful, so that
 * rounding costs nothing: only a span's first `resident_bytes` are touched and charged. Private to memory/.
 */
#pragma once

#include "base/chain.h"
#include "memory/memory.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define ARENA_POISONS
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(ARENA_POISONS)
#include <sanitizer/asan_interface.h>
#define POISON(address, size) ASAN_POISON_MEMORY_REGION(address, size)
#define UNPOISON(address, size) ASAN_UNPOISON_MEMORY_REGION(address, size)
#else
#define POISON(address, size) ((void)(address), (void)(size))
#define UNPOISON(address, size) ((void)(address), (void)(size))
#endif

enum {
    UNIT_SHIFT = 17,
    UNIT_BYTES = 1 << UNIT_SHIFT,
    ARENA_ORDER_MAX = 40 - UNIT_SHIFT,
    ARENA_ORDER_PLENTY = ARENA_ORDER_MAX - 2,
};

enum span_state {
    SPAN_INNER,  /* not the first unit of a span */
    SPAN_VACANT, /* nothing is resident */
    SPAN_SPARE,  /* unused but resident, so cheap to use again */
    SPAN_SLAB,
    SPAN_LARGE, /* one block */
};

/* One for each unit, in a table beside the arena. */
struct span {
    struct chain link;
    size_t resident_bytes;
    /* For a slab. */
    uint32_t first_hole; /* an offset, or NO_HOLE; each hole starts with the offset of the next */
    uint32_t used_bytes; /* nothing above has been handed out */
    uint32_t slot_bytes;
    uint16_t live;
    uint8_t class_index;

    uint8_t state, order, kind;
};

struct arena {
    char *base;
    struct span *spans;
    struct memory_usage *usage;
    size_t page_bytes;
    unsigned top_order;
    size_t highest_unit;
    size_t table_bytes;       /* of `spans` */
    size_t least_spare_bytes; /* since its reader last reset it */
    struct chain vacant[ARENA_ORDER_MAX + 1];
    struct chain spare[ARENA_ORDER_MAX + 1];
    struct chain thin_spare; /* single units of which little is resident */
    struct span *warm;       /* see memory_warm_step; it is in no list */
    bool offers_warm;
};

bool arena_open(struct arena *arena, struct memory_usage *usage);
void arena_close(struct arena *arena);
/* A span that can hold `capacity`, of which about `expected` will be used. A spare one may have more resident. */
struct span *arena_take(struct arena *arena, size_t capacity, size_t expected);
/* Hands the contents, kind and state of `from` to a span that can hold `capacity`, and frees it. */
struct span *arena_move(struct arena *arena, struct span *from, size_t capacity);
/* False when the upper half of the range has been used. */
bool arena_halve(struct arena *arena);
bool arena_has_vacancy(const struct arena *arena, size_t capacity);
bool arena_is_scarce(const struct arena *arena, size_t capacity);
void arena_give_back(struct arena *arena, struct span *span);
/* Charges more of the span, or returns its end to the kernel, so that just the pages under `size` are resident. */
void arena_set_resident(struct arena *arena, struct span *span, size_t size);
/* Makes the warm span, if there is one, an ordinary spare one. */
void arena_drop_warm(struct arena *arena);
/* Returns a little spare memory to the kernel, and says how much. */
size_t arena_release(struct arena *arena);

static inline char *arena_address(const struct arena *arena, const struct span *span) {
    return arena->base + ((size_t)(span - arena->spans) << UNIT_SHIFT);
}

static inline struct span *arena_span(const struct arena *arena, const void *block) {
    return &arena->spans[(size_t)((const char *)block - arena->base) >> UNIT_SHIFT];
}

static inline size_t span_capacity(const struct span *span) {
    return (size_t)UNIT_BYTES << span->order;
}
