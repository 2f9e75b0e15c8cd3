/*
 * The allocator. It owns one reserved range of addresses and knows each page of it that the kernel charges for.
 *
 * Allocation does not fail: the limit is kept by making room before a command runs (keyspace/room.h). Blocks of the
 * movable kinds move only inside memory_compact_step, which runs in upkeep and when room is made. One thread only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum memory_kind {
    MEMORY_FIXED,   /* never moves; aligned to 16 */
    MEMORY_BUFFER,  /* as fixed, for bytes on their way to a socket or a file: no key is evicted to pay for them */
    MEMORY_BLOB,    /* see blob.h */
    MEMORY_OBJECT,  /* movable; aligned to 4 */
    MEMORY_PAGE,    /* movable; aligned to 8 */
    MEMORY_SEGMENT, /* movable; aligned to 64 */
    MEMORY_KIND_COUNT,
};

enum {
    MEMORY_PAGE_BYTES = 4096,
    MEMORY_SLAB_MAX_BYTES = 32768,     /* a larger block has whole pages of its own, and never moves */
    MEMORY_COPIED_MAX_BYTES = 2 << 20, /* a larger block that outgrows its addresses is moved without a copy */
};

struct memory;

/* NULL, with errno, when the kernel gives no address space. */
struct memory *memory_create(void);
void memory_destroy(struct memory *memory);

void *memory_allocate(struct memory *memory, enum memory_kind kind, size_t size);
/* A fixed block of zeros. */
void *memory_allocate_zeroed(struct memory *memory, size_t size);
/* Keeps the contents, and the address where it can. A huge block that has to move is never held twice. `block` may be
   NULL. */
void *memory_resize(struct memory *memory, enum memory_kind kind, void *block, size_t size);
/* `block` may be NULL. Takes constant time: large blocks go back to the kernel later, in steps. */
void memory_free(struct memory *memory, void *block);
/* What the block really takes, all of which may be used. */
size_t memory_block_size(const struct memory *memory, const void *block);
/* What a block of this size would really take. */
size_t memory_round(enum memory_kind kind, size_t size);

/* A block of `size` that memory_resize can grow in place up to `capacity`. NULL when addresses are scarce. */
void *memory_reserve(struct memory *memory, enum memory_kind kind, size_t size, size_t capacity);
/* Whether `address` is where a live block of this kind, with pages of its own, starts. Any address may be asked. */
bool memory_starts_span(const struct memory *memory, enum memory_kind kind, uintptr_t address);
/* The addresses that it may use. They are few under `ulimit -v`, and under strict overcommit. */
size_t memory_reserved_bytes(const struct memory *memory);
bool memory_has_few_addresses(const struct memory *memory);
/* Gives up reserved addresses that were never used, as long as `bytes` remain. */
void memory_trim_reservation(struct memory *memory, size_t bytes);
/* Whether there are addresses for one block of this size: now, and once enough others were freed. */
bool memory_can_allocate(const struct memory *memory, size_t size);
bool memory_could_allocate(const struct memory *memory, size_t size);
/* Every block lies less than 2^40 bytes above this address. */
char *memory_base(const struct memory *memory);

struct memory_usage {
    size_t arena_bytes;   /* pages of the arena that are resident */
    size_t outside_bytes; /* the rest of the process: stacks, static data, the C heap */
    size_t spare_bytes;   /* resident, wholly unused, and on their way back to the kernel */
    size_t address_bytes; /* of the spans that all this lies in */
    size_t peak_bytes;
    size_t block_bytes[MEMORY_KIND_COUNT];    /* in live blocks */
    size_t resident_bytes[MEMORY_KIND_COUNT]; /* the same, with the holes between them */
    size_t classes_in_use;
    uint64_t moved_blocks;
};

/* Stays valid, and current, as long as the memory. */
const struct memory_usage *memory_usage(const struct memory *memory);
/* All that the process holds but its mapped files. */
size_t memory_used(const struct memory *memory);
/* Gives the kernel's figure for the process's anonymous memory, from which `outside_bytes` follows. */
void memory_note_resident(struct memory *memory, size_t anonymous_bytes);

/*
 * Most of the time that a huge block takes to fill goes on page faults, and those can be taken beforehand, in steps.
 * The warm pages count as used. Once they are offered, the next block of about their size gets them, and whatever else
 * becomes resident is paid for with them. A step returns whether more are needed.
 */
bool memory_warm_step(struct memory *memory, size_t size);
size_t memory_warm_bytes(const struct memory *memory);
void memory_offer_warm(struct memory *memory);
size_t memory_offered_bytes(const struct memory *memory);
/* What is left of them becomes spare. */
void memory_drop_warm(struct memory *memory);

/* Points the one reference to `from` at `to`, which holds a copy. False when the block cannot move now. */
typedef bool memory_mover(void *context, void *from, void *to);
void memory_set_mover(struct memory *memory, enum memory_kind kind, memory_mover *move, void *context);

/* Each does some tens of microseconds of work, and returns false when there was none to do. */
bool memory_release_step(struct memory *memory);
bool memory_compact_step(struct memory *memory);
/* The two above, as far as they are worth their cost when memory is not short. */
bool memory_upkeep_step(struct memory *memory);
/* Call about ten times a second: what stayed unused from one call to the next becomes work for upkeep. */
void memory_tick(struct memory *memory);
/* Makes all that is unused now work for upkeep, without waiting to see whether it is needed again. */
void memory_tidy(struct memory *memory);
