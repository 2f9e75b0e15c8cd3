#include "memory/arena.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"

enum {
    ARENA_ORDER_MIN = 28 - UNIT_SHIFT,
    THIN_BYTES = 32 * KIB,
    DUMPED_BYTES = 256 * MIB,
    MOVED_PIECE_BYTES = 2 * MEMORY_COPIED_MAX_BYTES,
    RELEASE_STEP_BYTES = 256 * KIB, /* some tens of microseconds in the kernel */
};

/* LuaJIT's heap is in the arena and must lie below 2^47. On arm64 the kernel would choose addresses above that. */
static void *preferred_address(void) {
#if defined(__aarch64__)
    const uintptr_t lowest = (uintptr_t)1 << 45;
    return (void *)round_up(lowest + random_seed() % lowest, UNIT_BYTES);
#else
    return NULL;
#endif
}

static void *reserve_addresses(size_t size) {
    void *start =
        mmap(preferred_address(), size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    /* A huge page that the kernel chose would be charged whole. This fails only on a kernel that has none. */
    (void)madvise(start, size, MADV_NOHUGEPAGE);
    /* A core dump that is piped to a collector spells out untouched pages too, and a restart would wait for it. */
    if (size > DUMPED_BYTES)
        (void)madvise((char *)start + DUMPED_BYTES, size - DUMPED_BYTES, MADV_DONTDUMP);
    return start;
}

static void make_vacant(struct arena *arena, struct span *span, unsigned order) {
    span->state = SPAN_VACANT;
    span->order = (uint8_t)order;
    chain_insert_after(&arena->vacant[order], &span->link);
}

/* A page more than the units, so that the lines just past any block can be loaded ahead. */
static size_t mapped_bytes(const struct arena *arena, unsigned order) {
    return ((size_t)UNIT_BYTES << order) + arena->page_bytes;
}

bool arena_open(struct arena *arena, struct memory_usage *usage) {
    *arena = (struct arena){.usage = usage, .page_bytes = (size_t)sysconf(_SC_PAGESIZE)};
    /* `ulimit -v` and strict overcommit allow less than the terabyte that the index can address. */
    unsigned order = ARENA_ORDER_MAX;
    while (!(arena->base = reserve_addresses(mapped_bytes(arena, order)))) {
        if (order-- == ARENA_ORDER_MIN)
            return false;
    }
    arena->top_order = order;
    arena->table_bytes = sizeof(struct span) << order;
    arena->spans = reserve_addresses(arena->table_bytes);
    if (!arena->spans) {
        munmap(arena->base, mapped_bytes(arena, order));
        return false;
    }
    for (size_t i = 0; i <= ARENA_ORDER_MAX; i++) {
        chain_init(&arena->vacant[i]);
        chain_init(&arena->spare[i]);
    }
    chain_init(&arena->thin_spare);
    make_vacant(arena, arena->spans, order);
    return true;
}

void arena_close(struct arena *arena) {
    UNPOISON(arena->base, arena->highest_unit << UNIT_SHIFT);
    munmap(arena->base, mapped_bytes(arena, arena->top_order));
    munmap(arena->spans, arena->table_bytes);
}

static unsigned order_for(size_t capacity) {
    return capacity <= UNIT_BYTES ? 0 : 64 - (unsigned)__builtin_clzl(capacity - 1) - UNIT_SHIFT;
}

static struct span *take_vacant(struct arena *arena, unsigned order) {
    unsigned found = order;
    while (found <= arena->top_order && chain_is_empty(&arena->vacant[found]))
        found++;
    bool addresses_are_left = found <= arena->top_order;
    CHECK(addresses_are_left);
    struct span *span = CONTAINER_OF(chain_pop(&arena->vacant[found]), struct span, link);
    while (found > order) {
        found--;
        make_vacant(arena, span + ((size_t)1 << found), found);
    }
    span->order = (uint8_t)order;
    span->resident_bytes = 0;
    arena->usage->address_bytes += span_capacity(span);
    arena->highest_unit = MAX(arena->highest_unit, (size_t)(span - arena->spans) + ((size_t)1 << order));
    return span;
}

static void join_buddies(struct arena *arena, struct span *span) {
    unsigned order = span->order;
    size_t unit = (size_t)(span - arena->spans);
    arena->usage->address_bytes -= span_capacity(span);
    span->state = SPAN_INNER;
    for (; order < arena->top_order; order++) {
        struct span *buddy = &arena->spans[unit ^ ((size_t)1 << order)];
        if (buddy->state != SPAN_VACANT || buddy->order != order)
            break;
        chain_remove(&buddy->link);
        buddy->state = SPAN_INNER;
        unit &= ~((size_t)1 << order);
    }
    make_vacant(arena, &arena->spans[unit], order);
}

static void reduce_spare(struct arena *arena, size_t size) {
    arena->usage->spare_bytes -= size;
    arena->least_spare_bytes = MIN(arena->least_spare_bytes, arena->usage->spare_bytes);
}

static struct chain *spare_list_for(struct arena *arena, unsigned order, size_t expected) {
    struct chain *full = &arena->spare[order], *thin = &arena->thin_spare;
    if (order > 0 || chain_is_empty(thin))
        return full;
    return expected <= THIN_BYTES || chain_is_empty(full) ? thin : full;
}

/* The taker trims the excess at once, which must not take long. */
static bool has_much_excess(const struct span *span, size_t expected) {
    return span->resident_bytes > expected + 2 * (size_t)RELEASE_STEP_BYTES;
}

struct span *arena_take(struct arena *arena, size_t capacity, size_t expected) {
    unsigned order = order_for(capacity);
    CHECK(order <= arena->top_order);
    struct span *warm = arena->warm;
    if (UNLIKELY(arena->offers_warm) && order && order <= warm->order && !has_much_excess(warm, expected)) {
        arena->warm = NULL;
        arena->offers_warm = false;
        return warm;
    }
    struct chain *spares = spare_list_for(arena, order, expected);
    if (chain_is_empty(spares))
        return take_vacant(arena, order);
    struct span *span = CONTAINER_OF(spares->next, struct span, link);
    if (has_much_excess(span, expected))
        return take_vacant(arena, order);
    chain_remove(&span->link);
    reduce_spare(arena, span->resident_bytes);
    return span;
}

bool arena_has_vacancy(const struct arena *arena, size_t capacity) {
    unsigned order = order_for(capacity);
    while (order <= arena->top_order && chain_is_empty(&arena->vacant[order]))
        order++;
    return order <= arena->top_order;
}

bool arena_is_scarce(const struct arena *arena, size_t capacity) {
    size_t reserved_bytes = (size_t)UNIT_BYTES << arena->top_order;
    return capacity > reserved_bytes / 2 || !arena_has_vacancy(arena, capacity) ||
           arena->usage->address_bytes + ((size_t)UNIT_BYTES << order_for(capacity)) > reserved_bytes / 16 * 15;
}

bool arena_halve(struct arena *arena) {
    unsigned order = arena->top_order - 1;
    struct span *upper = arena->spans + ((size_t)1 << order);
    if (order < ARENA_ORDER_MIN || !arena->highest_unit || arena->highest_unit > (size_t)1 << order)
        return false;
    chain_remove(&upper->link);
    upper->state = SPAN_INNER;
    munmap(arena->base + mapped_bytes(arena, order), (size_t)UNIT_BYTES << order);
    arena->top_order = order;
    return true;
}

/* mremap takes one mapping at a time, and each move may split them, so all moves use pieces of the same size. It fails
   before Linux 5.7, and when the process has too many mappings. */
static void move_pages(char *from, char *to, size_t size) {
    for (size_t at = 0; at < size; at += MOVED_PIECE_BYTES) {
        size_t piece_bytes = MOVED_PIECE_BYTES;
        if (mremap(from + at, piece_bytes, piece_bytes, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to + at) !=
            MAP_FAILED)
            continue;
        memcpy(to + at, from + at, MIN(piece_bytes, size - at));
        CHECK(madvise(from + at, piece_bytes, MADV_DONTNEED) == 0);
    }
}

struct span *arena_move(struct arena *arena, struct span *from, size_t capacity) {
    struct span *to = take_vacant(arena, order_for(capacity));
    move_pages(arena_address(arena, from), arena_address(arena, to), from->resident_bytes);
    to->resident_bytes = from->resident_bytes;
    to->state = from->state;
    to->kind = from->kind;
    from->resident_bytes = 0;
    join_buddies(arena, from);
    return to;
}

void arena_give_back(struct arena *arena, struct span *span) {
    POISON(arena_address(arena, span), span->resident_bytes);
    span->state = SPAN_SPARE;
    arena->usage->spare_bytes += span->resident_bytes;
    bool thin = span->order == 0 && span->resident_bytes <= THIN_BYTES;
    chain_insert_after(thin ? &arena->thin_spare : &arena->spare[span->order], &span->link);
}

void arena_drop_warm(struct arena *arena) {
    if (arena->warm)
        (arena->warm->resident_bytes ? arena_give_back : join_buddies)(arena, arena->warm);
    arena->warm = NULL;
    arena->offers_warm = false;
}

static void set_resident(struct arena *arena, struct span *span, size_t size) {
    struct memory_usage *usage = arena->usage;
    size = round_up(size, arena->page_bytes);
    if (size < span->resident_bytes) {
        char *end = arena_address(arena, span) + size;
        CHECK(madvise(end, span->resident_bytes - size, MADV_DONTNEED) == 0);
        UNPOISON(end, span->resident_bytes - size);
    }
    usage->arena_bytes += size - span->resident_bytes;
    usage->peak_bytes = MAX(usage->peak_bytes, usage->arena_bytes + usage->outside_bytes);
    span->resident_bytes = size;
}

void arena_set_resident(struct arena *arena, struct span *span, size_t size) {
    if (UNLIKELY(arena->offers_warm) && size > span->resident_bytes) {
        size_t warm_bytes = arena->warm->resident_bytes;
        set_resident(arena, arena->warm, warm_bytes - MIN(warm_bytes, size - span->resident_bytes));
    }
    set_resident(arena, span, size);
}

/* The largest, and of those the one that has been unused the longest. */
static struct span *spare_to_release(struct arena *arena) {
    for (unsigned order = arena->top_order + 1; order-- > 0;) {
        if (!chain_is_empty(&arena->spare[order]))
            return CONTAINER_OF(arena->spare[order].previous, struct span, link);
    }
    return CONTAINER_OF(arena->thin_spare.previous, struct span, link);
}

size_t arena_release(struct arena *arena) {
    if (!arena->usage->spare_bytes)
        return 0;
    struct span *span = spare_to_release(arena);
    size_t released = MIN(span->resident_bytes, RELEASE_STEP_BYTES);
    arena_set_resident(arena, span, span->resident_bytes - released);
    reduce_spare(arena, released);
    if (!span->resident_bytes) {
        chain_remove(&span->link);
        join_buddies(arena, span);
    }
    return released;
}
