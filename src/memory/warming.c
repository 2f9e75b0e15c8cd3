/* Pages that are touched ahead of the write that will fill them. */
#include "memory/slab.h"

enum {
    STEP_BYTES = 128 * KIB,
    HEADER_BYTES = MEMORY_PAGE_BYTES /* what the block may need beyond the size that is foreseen */
};

bool memory_warm_step(struct memory *memory, size_t size) {
    struct arena *arena = &memory->arena;
    size += HEADER_BYTES;
    if (arena->warm && (arena->offers_warm || span_capacity(arena->warm) < size))
        arena_drop_warm(arena);
    if (!arena->warm && (memory_has_few_addresses(memory) || arena_is_scarce(arena, size)))
        return false;
    if (!arena->warm) {
        arena->warm = arena_take(arena, size, size);
        arena->warm->state = SPAN_SPARE;
    }
    struct span *span = arena->warm;
    size_t start = span->resident_bytes;
    if (start >= size)
        return false;
    arena_set_resident(arena, span, MIN(start + STEP_BYTES, size));
    volatile char *bytes = arena_address(arena, span);
    for (size_t at = start; at < span->resident_bytes; at += arena->page_bytes)
        bytes[at] = 0;
    return true;
}

size_t memory_warm_bytes(const struct memory *memory) {
    return memory->arena.warm ? memory->arena.warm->resident_bytes : 0;
}

void memory_offer_warm(struct memory *memory) {
    memory->arena.offers_warm = memory->arena.warm;
}

size_t memory_offered_bytes(const struct memory *memory) {
    return memory->arena.offers_warm ? memory_warm_bytes(memory) : 0;
}

void memory_drop_warm(struct memory *memory) {
    arena_drop_warm(&memory->arena);
}
