#include "memory/heap.h"

static void put(struct heap *heap, uint32_t place, struct heap_item item) {
    heap->items[place] = item;
    *item.member = place;
}

/* Puts the item where it belongs, starting from the vacant `place`. */
static void settle(struct heap *heap, uint32_t place, struct heap_item item) {
    for (; place > 1 && heap->items[place / 2].time > item.time; place /= 2)
        put(heap, place, heap->items[place / 2]);
    for (uint32_t child = 2 * place; child <= heap->count; place = child, child *= 2) {
        if (child < heap->count && heap->items[child + 1].time < heap->items[child].time)
            child++;
        if (heap->items[child].time >= item.time)
            break;
        put(heap, place, heap->items[child]);
    }
    put(heap, place, item);
}

static void set_capacity(struct heap *heap, uint32_t capacity) {
    heap->items = memory_resize(heap->memory, MEMORY_FIXED, heap->items, capacity * sizeof *heap->items);
    heap->capacity = capacity;
}

void heap_set(struct heap *heap, uint32_t *member, int64_t time) {
    if (!*member) {
        if (++heap->count >= heap->capacity)
            set_capacity(heap, heap->capacity ? 2 * heap->capacity : 16);
        *member = heap->count;
    }
    settle(heap, *member, (struct heap_item){time, member});
}

void heap_remove(struct heap *heap, uint32_t *member) {
    uint32_t place = *member;
    if (!place)
        return;
    *member = 0;
    struct heap_item last = heap->items[heap->count--];
    if (place <= heap->count)
        settle(heap, place, last);
    if (!heap->count) {
        memory_free(heap->memory, heap->items);
        *heap = (struct heap){.memory = heap->memory};
    } else if (heap->capacity > 16 && heap->count < heap->capacity / 4) {
        set_capacity(heap, heap->capacity / 2);
    }
}
