/* A binary min-heap of times. A member is a uint32_t inside its owner: its place in the heap, or 0 while it is out. */
#pragma once

#include "memory/memory.h"

struct heap_item {
    int64_t time;
    uint32_t *member;
};

/* Start from {.memory = m}. Items are at 1 to `count`, the least first. */
struct heap {
    struct memory *memory;
    struct heap_item *items;
    uint32_t count, capacity;
};

/* Adds the member, or changes its time. */
void heap_set(struct heap *heap, uint32_t *member, int64_t time);
/* Does nothing to a member that is out. The last removal frees the heap's memory. */
void heap_remove(struct heap *heap, uint32_t *member);

/* Call after copying an owner to a new address. */
static inline void heap_member_moved(struct heap *heap, uint32_t *member) {
    if (*member)
        heap->items[*member].member = member;
}

static inline int64_t heap_least_time(const struct heap *heap) {
    return heap->count ? heap->items[1].time : INT64_MAX;
}
