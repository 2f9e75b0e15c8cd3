#include "memory/slab.h"

void slab_set_resident(struct memory *memory, struct span *slab, size_t size) {
    size_t before = slab->resident_bytes;
    arena_set_resident(&memory->arena, slab, size);
    memory->usage.resident_bytes[slab->kind] += slab->resident_bytes - before;
    if (slab->resident_bytes > before)
        POISON(arena_address(&memory->arena, slab) + before, slab->resident_bytes - before);
}

static void add_slab(struct memory *memory, enum memory_kind kind, unsigned class_index) {
    struct size_class *class = &memory->classes[kind][class_index];
    uint32_t slot_bytes = slab_slot_bytes(class_index), full_bytes = UNIT_BYTES - UNIT_BYTES % slot_bytes;
    struct span *slab = arena_take(&memory->arena, UNIT_BYTES, class->slab_count ? full_bytes : slot_bytes);
    slab->state = SPAN_SLAB;
    slab->kind = (uint8_t)kind;
    slab->class_index = (uint8_t)class_index;
    slab->slot_bytes = slot_bytes;
    slab->first_hole = NO_HOLE;
    slab->used_bytes = 0;
    slab->live = 0;
    memory->usage.resident_bytes[kind] += slab->resident_bytes;
    /* Compaction trims the unused pages of movable blocks, but a few small fixed ones would keep them for good. */
    bool stays_small = kind == MEMORY_FIXED && !class->slab_count && slot_bytes <= KIB;
    size_t useful_bytes = stays_small ? 4 * (size_t)MEMORY_PAGE_BYTES : full_bytes;
    if (slab->resident_bytes > useful_bytes)
        slab_set_resident(memory, slab, useful_bytes);
    memory->usage.classes_in_use += class->slab_count++ == 0;
    class->newest = slab;
    chain_append(&class->open, &slab->link);
}

void slab_retire(struct memory *memory, struct span *slab) {
    struct size_class *class = slab_class(memory, slab);
    chain_remove(&slab->link);
    if (class->newest == slab)
        class->newest = NULL;
    memory->usage.classes_in_use -= --class->slab_count == 0;
    memory->usage.resident_bytes[slab->kind] -= slab->resident_bytes;
    arena_give_back(&memory->arena, slab);
}

void *slab_allocate(struct memory *memory, enum memory_kind kind, unsigned class_index) {
    struct size_class *class = &memory->classes[kind][class_index];
    if (UNLIKELY(chain_is_empty(&class->open)))
        add_slab(memory, kind, class_index);
    struct span *slab = CONTAINER_OF(class->open.next, struct span, link);
    char *block = arena_address(&memory->arena, slab);
    if (slab->first_hole != NO_HOLE) {
        block += slab->first_hole;
        slab->first_hole = slab_next_hole(block);
        class->hole_bytes -= slab->slot_bytes;
        if (slab->first_hole == NO_HOLE) {
            chain_remove(&slab->link);
            if (slab_can_grow(slab))
                chain_append(&class->open, &slab->link);
        }
    } else {
        block += slab->used_bytes;
        slab->used_bytes += slab->slot_bytes;
        if (slab->used_bytes > slab->resident_bytes)
            slab_set_resident(memory, slab, slab->used_bytes);
        if (!slab_can_grow(slab))
            chain_remove(&slab->link);
    }
    slab->live++;
    memory->usage.block_bytes[kind] += slab->slot_bytes;
    UNPOISON(block, slab->slot_bytes);
    return block;
}

void slab_add_hole(struct memory *memory, struct span *slab, uint32_t offset) {
    struct size_class *class = slab_class(memory, slab);
    char *hole = arena_address(&memory->arena, slab) + offset;
    UNPOISON(hole, sizeof slab->first_hole);
    memcpy(hole, &slab->first_hole, sizeof slab->first_hole);
    POISON(hole, slab->slot_bytes);
    if (slab->first_hole == NO_HOLE) {
        chain_remove(&slab->link);
        chain_insert_after(&class->open, &slab->link);
    }
    slab->first_hole = offset;
    class->hole_bytes += slab->slot_bytes;
}

void slab_free(struct memory *memory, struct span *slab, void *block) {
    uint32_t offset = (uint32_t)((char *)block - memory->arena.base) & (UNIT_BYTES - 1);
    memory->usage.block_bytes[slab->kind] -= slab->slot_bytes;
    memory->frees_since_tick++;
    slab->live--;
    if (UNLIKELY(slab == memory->drain.slab)) {
        uint32_t slot = offset / slab->slot_bytes;
        memory->drain.holes[slot / 64] |= UINT64_C(1) << (slot % 64);
        memory->drain.lowest_hole = MIN(memory->drain.lowest_hole, slot);
        POISON(block, slab->slot_bytes);
    } else if (UNLIKELY(!slab->live)) {
        slab_class(memory, slab)->hole_bytes -= slab->used_bytes - slab->slot_bytes;
        slab_retire(memory, slab);
    } else {
        slab_add_hole(memory, slab, offset);
    }
}
