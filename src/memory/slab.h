/* The allocator's state: size classes, their slabs, and the slab that is being drained. Private to memory/. */
#pragma once

#include <string.h>

#include "memory/arena.h"

#define NO_HOLE UINT32_MAX

/* Sizes are 4 bytes apart up to 128, and a sixteenth of each power of two apart above. */
enum {
    SLOT_MIN_BYTES = 8,
    CLASS_COUNT = 33 + 8 * 16
};

struct size_class {
    struct chain open;   /* slabs with room: those with holes first, the others last */
    struct span *newest; /* the only slab that may have unused pages resident above its slots */
    size_t hole_bytes;
    size_t slab_count;
};

/* While a slab is drained it is in no list, and its holes are bits here. */
struct drain {
    struct span *slab;
    uint32_t lowest_hole; /* no slot below is one */
    uint64_t holes[UNIT_BYTES / SLOT_MIN_BYTES / 64];
};

enum compaction_goal {
    COMPACT_NOTHING,
    COMPACT_WORTHWHILE,
    COMPACT_OUTGROWN_PAGES,
    COMPACT_ALL
};

struct memory {
    struct memory_usage usage;
    struct arena arena;
    struct size_class classes[MEMORY_KIND_COUNT][CLASS_COUNT];
    struct {
        memory_mover *move;
        void *context;
    } movers[MEMORY_KIND_COUNT];
    uint64_t frees_since_tick;
    size_t release_debt_bytes;
    size_t reviewed_page_bytes; /* the least that pages have taken since the last look at what they have outgrown */
    enum compaction_goal goal;
    struct drain drain;
};

void *slab_allocate(struct memory *memory, enum memory_kind kind, unsigned class_index);
void slab_free(struct memory *memory, struct span *slab, void *block);
/* Makes the slot at `offset` a hole, and lists the slab among the open ones. */
void slab_add_hole(struct memory *memory, struct span *slab, uint32_t offset);
void slab_set_resident(struct memory *memory, struct span *slab, size_t size);
/* For a slab that is empty and has no holes listed. */
void slab_retire(struct memory *memory, struct span *slab);

static inline unsigned slab_class_index(size_t size) {
    if (size <= 128)
        return (unsigned)(MAX(size, SLOT_MIN_BYTES) + 3) / 4;
    unsigned power = 63 - (unsigned)__builtin_clzl(size - 1);
    return 33 + (power - 7) * 16 + (unsigned)(((size - 1) >> (power - 4)) & 15);
}

static inline uint32_t slab_slot_bytes(unsigned class_index) {
    if (class_index <= 32)
        return class_index * 4;
    return (17 + (class_index - 33) % 16) << (3 + (class_index - 33) / 16);
}

static inline struct size_class *slab_class(struct memory *memory, const struct span *slab) {
    return &memory->classes[slab->kind][slab->class_index];
}

static inline bool slab_can_grow(const struct span *slab) {
    return slab->used_bytes + slab->slot_bytes <= UNIT_BYTES;
}

/* Leaves the hole readable. */
static inline uint32_t slab_next_hole(const char *hole) {
    uint32_t next;
    UNPOISON(hole, sizeof next);
    memcpy(&next, hole, sizeof next);
    return next;
}
