#include "keyspace/eviction/ghost.h"

#include <string.h>

#include "base/check.h"

enum {
    GROWTH_BYTES = 64
};

void ghost_trim(struct ghost *ghost, struct memory *memory, uint64_t keys) {
    if (ghost->planned > 2 * keys)
        ghost_free(ghost, memory);
}

void ghost_plan(struct ghost *ghost, struct memory *memory, uint64_t keys) {
    if (ghost->planned >= keys && ghost->planned <= 2 * keys)
        return;
    ghost_free(ghost, memory);
    /* The margin lets the number of keys waver, and covers the allocator's rounding. */
    size_t planned = keys * 7 / 4;
    if (planned <= MEMORY_SLAB_MAX_BYTES) {
        *ghost = (struct ghost){memory_allocate_zeroed(memory, planned), planned, planned};
        return;
    }
    uint8_t *slots = memory_reserve(memory, MEMORY_FIXED, MEMORY_SLAB_MAX_BYTES, planned);
    if (slots)
        *ghost = (struct ghost){memset(slots, 0, MEMORY_SLAB_MAX_BYTES), planned, MEMORY_SLAB_MAX_BYTES};
}

void ghost_grow(struct ghost *ghost, struct memory *memory) {
    size_t length = MIN(ghost->length + GROWTH_BYTES, ghost->planned);
    if (length > memory_block_size(memory, ghost->slots))
        ghost->slots = memory_resize(memory, MEMORY_FIXED, ghost->slots, length);
    memset(ghost->slots + ghost->length, 0, length - ghost->length);
    ghost->length = length;
}

void ghost_free(struct ghost *ghost, struct memory *memory) {
    memory_free(memory, ghost->slots);
    *ghost = (struct ghost){0};
}
