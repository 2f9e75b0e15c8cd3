/*
 * Giving memory back. A slab is drained from its top down, into the holes of its class, so every page's worth of holes
 * frees a page: there is no need to empty a whole slab.
 */
#include "base/cache_line.h"
#include "memory/slab.h"

enum {
    MOVES_PER_STEP = 64,
    MOVED_BYTES_PER_STEP = 64 * KIB,
    SLABS_COMPARED = 8,
    WORTHWHILE_SHARE = 32, /* under traffic, a class keeps holes up to this fraction: they will be filled again */
    QUIET_FREES = 1000,    /* with fewer in a tick, holes are unlikely to be filled */
    /* The leaves of a growing collection outgrow each class together, and leave holes that nothing will fill. So these
       are looked at whenever the pages have grown by this much, and a class keeps fewer of them. */
    REVIEWED_GROWTH_BYTES = MIB,
    OUTGROWN_KEPT_BYTES = 96 * KIB,
};

void memory_set_mover(struct memory *memory, enum memory_kind kind, memory_mover *move, void *context) {
    memory->movers[kind].move = move;
    memory->movers[kind].context = context;
}

static size_t unused_top_bytes(const struct memory *memory, const struct size_class *class) {
    const struct span *slab = class->newest;
    return slab ? slab->resident_bytes - round_up(slab->used_bytes, memory->arena.page_bytes) : 0;
}

static struct size_class *most_wasteful_class(struct memory *memory, enum compaction_goal goal) {
    struct size_class *worst = NULL;
    size_t worst_bytes = memory->arena.page_bytes - 1;
    for (size_t kind = MEMORY_OBJECT; kind < MEMORY_KIND_COUNT; kind++) {
        for (size_t i = 0; memory->movers[kind].move && i < CLASS_COUNT; i++) {
            struct size_class *class = &memory->classes[kind][i];
            size_t waste_bytes = class->hole_bytes + unused_top_bytes(memory, class);
            if (goal == COMPACT_WORTHWHILE && waste_bytes < (class->slab_count / WORTHWHILE_SHARE + 1) * UNIT_BYTES)
                continue;
            if (goal == COMPACT_OUTGROWN_PAGES &&
                (kind != MEMORY_PAGE ||
                 waste_bytes < class->slab_count * (UNIT_BYTES / WORTHWHILE_SHARE) + OUTGROWN_KEPT_BYTES))
                continue;
            if (waste_bytes > worst_bytes) {
                worst = class;
                worst_bytes = waste_bytes;
            }
        }
    }
    return worst;
}

static struct span *emptiest_slab(struct size_class *class) {
    struct span *emptiest = CONTAINER_OF(class->open.previous, struct span, link);
    struct chain *link = class->open.next;
    for (size_t i = 0; i < SLABS_COMPARED && link != &class->open; i++, link = link->next) {
        struct span *slab = CONTAINER_OF(link, struct span, link);
        if (slab->live < emptiest->live)
            emptiest = slab;
    }
    return emptiest;
}

static bool is_hole(const struct drain *drain, uint32_t slot) {
    return drain->holes[slot / 64] >> (slot % 64) & 1;
}

static void begin_drain(struct memory *memory, struct span *slab) {
    struct drain *drain = &memory->drain;
    char *start = arena_address(&memory->arena, slab);
    /* The holes are linked in no order, and each miss would wait for the one before. */
    for (uint32_t offset = 0; offset < slab->used_bytes; offset += MAX(slab->slot_bytes, 64))
        cache_line_load(start + offset);
    memset(drain->holes, 0, sizeof drain->holes);
    for (uint32_t offset = slab->first_hole; offset != NO_HOLE; offset = slab_next_hole(start + offset)) {
        uint32_t slot = offset / slab->slot_bytes;
        drain->holes[slot / 64] |= UINT64_C(1) << (slot % 64);
    }
    slab_class(memory, slab)->hole_bytes -= slab->used_bytes - slab->live * slab->slot_bytes;
    slab->first_hole = NO_HOLE;
    chain_remove(&slab->link);
    drain->slab = slab;
    drain->lowest_hole = 0;
}

static void end_drain(struct memory *memory) {
    struct drain *drain = &memory->drain;
    struct span *slab = drain->slab;
    drain->slab = NULL;
    if (!slab->live) {
        slab_retire(memory, slab);
        return;
    }
    slab_set_resident(memory, slab, slab->used_bytes);
    if (slab_can_grow(slab))
        chain_append(&slab_class(memory, slab)->open, &slab->link);
    for (uint32_t slot = slab->used_bytes / slab->slot_bytes; slot-- > drain->lowest_hole;) {
        if (is_hole(drain, slot))
            slab_add_hole(memory, slab, slot * slab->slot_bytes);
    }
}

/* A hole in another slab, or else the lowest in this one, as an allocated block. NULL when there is none. */
static void *take_destination(struct memory *memory, uint32_t top_slot) {
    struct drain *drain = &memory->drain;
    struct span *slab = drain->slab;
    if (slab_class(memory, slab)->hole_bytes)
        return slab_allocate(memory, slab->kind, slab->class_index);
    while (drain->lowest_hole < top_slot && !is_hole(drain, drain->lowest_hole))
        drain->lowest_hole++;
    if (drain->lowest_hole >= top_slot)
        return NULL;
    drain->holes[drain->lowest_hole / 64] &= ~(UINT64_C(1) << (drain->lowest_hole % 64));
    slab->live++;
    memory->usage.block_bytes[slab->kind] += slab->slot_bytes;
    char *block = arena_address(&memory->arena, slab) + (size_t)drain->lowest_hole * slab->slot_bytes;
    UNPOISON(block, slab->slot_bytes);
    return block;
}

/* False when a block would not move. */
static bool continue_drain(struct memory *memory) {
    struct span *slab = memory->drain.slab;
    size_t moves = MIN(MOVES_PER_STEP, MOVED_BYTES_PER_STEP / slab->slot_bytes);
    uint32_t slots = slab->used_bytes / slab->slot_bytes;
    bool moved = true;
    for (; moved && moves > 0; moves--) {
        while (slots && is_hole(&memory->drain, slots - 1))
            slots--;
        slab->used_bytes = slots * slab->slot_bytes;
        void *to = slots ? take_destination(memory, slots - 1) : NULL;
        if (!to)
            break;
        char *from = arena_address(&memory->arena, slab) + slab->used_bytes - slab->slot_bytes;
        memcpy(to, from, slab->slot_bytes);
        moved = memory->movers[slab->kind].move(memory->movers[slab->kind].context, from, to);
        memory_free(memory, moved ? from : to);
        memory->frees_since_tick--;
        memory->usage.moved_blocks += moved;
    }
    if (moves > 0 || !moved)
        end_drain(memory);
    return moved;
}

static bool compact(struct memory *memory, enum compaction_goal goal) {
    if (!memory->drain.slab) {
        struct size_class *class = most_wasteful_class(memory, goal);
        if (!class)
            return false;
        if (unused_top_bytes(memory, class)) {
            slab_set_resident(memory, class->newest, class->newest->used_bytes);
            return true;
        }
        begin_drain(memory, emptiest_slab(class));
    }
    return continue_drain(memory);
}

bool memory_compact_step(struct memory *memory) {
    return compact(memory, COMPACT_ALL);
}

bool memory_release_step(struct memory *memory) {
    size_t released = arena_release(&memory->arena);
    memory->release_debt_bytes -= released ? MIN(released, memory->release_debt_bytes) : memory->release_debt_bytes;
    return released > 0;
}

bool memory_upkeep_step(struct memory *memory) {
    if (memory->release_debt_bytes && memory_release_step(memory))
        return true;
    size_t page_bytes = memory->usage.resident_bytes[MEMORY_PAGE];
    if (memory->goal == COMPACT_NOTHING && page_bytes > memory->reviewed_page_bytes + REVIEWED_GROWTH_BYTES) {
        memory->goal = COMPACT_OUTGROWN_PAGES;
        memory->reviewed_page_bytes = page_bytes;
    }
    memory->reviewed_page_bytes = MIN(memory->reviewed_page_bytes, page_bytes);
    if (memory->goal == COMPACT_NOTHING && !memory->drain.slab)
        return false;
    size_t spare_before = memory->usage.spare_bytes;
    if (!compact(memory, memory->goal)) {
        memory->goal = COMPACT_NOTHING;
        return false;
    }
    memory->release_debt_bytes += memory->usage.spare_bytes - spare_before;
    return true;
}

void memory_tidy(struct memory *memory) {
    memory->release_debt_bytes = memory->usage.spare_bytes;
    memory->goal = COMPACT_ALL;
}

void memory_tick(struct memory *memory) {
    memory->release_debt_bytes = MAX(memory->release_debt_bytes, memory->arena.least_spare_bytes);
    memory->arena.least_spare_bytes = memory->usage.spare_bytes;
    memory->goal = memory->frees_since_tick < QUIET_FREES ? COMPACT_ALL : COMPACT_WORTHWHILE;
    memory->frees_since_tick = 0;
}
