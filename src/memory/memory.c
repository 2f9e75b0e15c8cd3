#include "memory/memory.h"

#include <stdlib.h>

#include "memory/slab.h"

struct memory *memory_create(void) {
    struct memory *memory = calloc(1, sizeof *memory);
    if (!memory || !arena_open(&memory->arena, &memory->usage)) {
        free(memory);
        return NULL;
    }
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++) {
        for (size_t i = 0; i < CLASS_COUNT; i++)
            chain_init(&memory->classes[kind][i].open);
    }
    return memory;
}

void memory_destroy(struct memory *memory) {
    arena_close(&memory->arena);
    free(memory);
}

static bool needs_span(enum memory_kind kind, size_t size) {
    return size > MEMORY_SLAB_MAX_BYTES || kind == MEMORY_BLOB;
}

static ALWAYS_INLINE unsigned class_for(enum memory_kind kind, size_t size) {
    static const uint8_t alignment[MEMORY_KIND_COUNT] = {
        [MEMORY_FIXED] = 16, [MEMORY_BUFFER] = 16, [MEMORY_OBJECT] = 4, [MEMORY_PAGE] = 8, [MEMORY_SEGMENT] = 64,
    };
    return slab_class_index(round_up(MAX(size, 1), alignment[kind]));
}

static void resize_large(struct memory *memory, struct span *span, size_t size) {
    size_t before = span->resident_bytes;
    arena_set_resident(&memory->arena, span, MAX(size, 1));
    memory->usage.block_bytes[span->kind] += span->resident_bytes - before;
    memory->usage.resident_bytes[span->kind] += span->resident_bytes - before;
}

static void *allocate_large(struct memory *memory, enum memory_kind kind, size_t size, size_t capacity) {
    struct span *span = arena_take(&memory->arena, capacity, capacity);
    char *block = arena_address(&memory->arena, span);
    UNPOISON(block, span->resident_bytes);
    span->state = SPAN_LARGE;
    span->kind = (uint8_t)kind;
    memory->usage.block_bytes[kind] += span->resident_bytes;
    memory->usage.resident_bytes[kind] += span->resident_bytes;
    resize_large(memory, span, MAX(size, MIN(span->resident_bytes, capacity)));
    return block;
}

void *memory_allocate(struct memory *memory, enum memory_kind kind, size_t size) {
    if (UNLIKELY(needs_span(kind, size)))
        return allocate_large(memory, kind, size, size);
    return slab_allocate(memory, kind, class_for(kind, size));
}

void *memory_allocate_zeroed(struct memory *memory, size_t size) {
    return memset(memory_allocate(memory, MEMORY_FIXED, size), 0, size);
}

void *memory_reserve(struct memory *memory, enum memory_kind kind, size_t size, size_t capacity) {
    return arena_is_scarce(&memory->arena, capacity) ? NULL : allocate_large(memory, kind, size, capacity);
}

void memory_free(struct memory *memory, void *block) {
    if (!block)
        return;
    struct span *span = arena_span(&memory->arena, block);
    if (LIKELY(span->state == SPAN_SLAB)) {
        slab_free(memory, span, block);
        return;
    }
    CHECK(span->state == SPAN_LARGE);
    memory->usage.block_bytes[span->kind] -= span->resident_bytes;
    memory->usage.resident_bytes[span->kind] -= span->resident_bytes;
    arena_give_back(&memory->arena, span);
}

static void *move_huge(struct memory *memory, struct span *from, size_t size) {
    struct span *to = arena_move(&memory->arena, from, size);
    resize_large(memory, to, size);
    return arena_address(&memory->arena, to);
}

void *memory_resize(struct memory *memory, enum memory_kind kind, void *block, size_t size) {
    if (!block)
        return memory_allocate(memory, kind, size);
    struct span *span = arena_span(&memory->arena, block);
    if (!needs_span(kind, size)) {
        if (span->state == SPAN_SLAB && span->class_index == class_for(kind, size))
            return block;
    } else if (span->state == SPAN_LARGE && size <= span_capacity(span)) {
        resize_large(memory, span, size);
        return block;
    } else if (span->state == SPAN_LARGE && span->resident_bytes > MEMORY_COPIED_MAX_BYTES) {
        return move_huge(memory, span, size);
    }
    void *moved = memory_allocate(memory, kind, size);
    memcpy(moved, block, MIN(size, memory_block_size(memory, block)));
    memory_free(memory, block);
    return moved;
}

size_t memory_block_size(const struct memory *memory, const void *block) {
    const struct span *span = arena_span(&memory->arena, block);
    return span->state == SPAN_SLAB ? span->slot_bytes : span->resident_bytes;
}

size_t memory_round(enum memory_kind kind, size_t size) {
    return needs_span(kind, size) ? round_up(size, MEMORY_PAGE_BYTES) : slab_slot_bytes(class_for(kind, size));
}

bool memory_starts_span(const struct memory *memory, enum memory_kind kind, uintptr_t address) {
    uintptr_t offset = address - (uintptr_t)memory->arena.base;
    if (offset % UNIT_BYTES || offset >> UNIT_SHIFT >= memory->arena.highest_unit)
        return false;
    const struct span *span = &memory->arena.spans[offset >> UNIT_SHIFT];
    return span->state == SPAN_LARGE && span->kind == kind;
}

size_t memory_reserved_bytes(const struct memory *memory) {
    return (size_t)UNIT_BYTES << memory->arena.top_order;
}

bool memory_has_few_addresses(const struct memory *memory) {
    return memory->arena.top_order < ARENA_ORDER_PLENTY;
}

void memory_trim_reservation(struct memory *memory, size_t bytes) {
    while (memory_reserved_bytes(memory) / 2 >= bytes && arena_halve(&memory->arena)) {
    }
}

bool memory_can_allocate(const struct memory *memory, size_t size) {
    return LIKELY(size <= UNIT_BYTES / 2) || arena_has_vacancy(&memory->arena, size + MEMORY_PAGE_BYTES);
}

/* The lower half always holds something. */
bool memory_could_allocate(const struct memory *memory, size_t size) {
    return size <= memory_reserved_bytes(memory) / 2 - MEMORY_PAGE_BYTES;
}

char *memory_base(const struct memory *memory) {
    return memory->arena.base;
}

const struct memory_usage *memory_usage(const struct memory *memory) {
    return &memory->usage;
}

size_t memory_used(const struct memory *memory) {
    return memory->usage.arena_bytes + memory->usage.outside_bytes;
}

void memory_note_resident(struct memory *memory, size_t anonymous_bytes) {
    struct memory_usage *usage = &memory->usage;
    usage->outside_bytes = anonymous_bytes - MIN(anonymous_bytes, usage->arena_bytes);
    usage->peak_bytes = MAX(usage->peak_bytes, memory_used(memory));
}
