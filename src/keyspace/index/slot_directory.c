#include "keyspace/index/slot_directory.h"

enum {
    /* With more keys than this for each link, a directory surely needs its depth, and is not searched for a reason. */
    KEYS_PER_NEEDED_LINK = 64
};

struct slot_entry *slot_directory_create(struct memory *memory) {
    return memory_allocate_zeroed(memory, HASH_SLOT_COUNT * sizeof(struct slot_entry));
}

static void deepen(struct slot_entry *entry, struct memory *memory) {
    size_t size = (size_t)2 << entry->depth;
    struct segment_link *branch =
        memory_resize(memory, MEMORY_FIXED, entry->depth ? entry->branch : NULL, size * sizeof *branch);
    if (!entry->depth)
        branch[0] = entry->link;
    for (size_t i = size; i-- > 0;)
        branch[i] = branch[i / 2];
    entry->branch = branch;
    entry->depth++;
}

void slot_directory_forget(struct slot_entry *entry, struct memory *memory) {
    if (entry->depth)
        memory_free(memory, entry->branch);
    entry->depth = 0;
    entry->link = (struct segment_link){0};
}

void slot_directory_point_at(struct slot_entry *slots, struct memory *memory, const struct segment *segment) {
    struct segment_link link = {segment->bucket_count, segment->depth,
                                (uint64_t)((const char *)segment - memory_base(memory))};
    struct slot_entry *entry = &slots[order_slot(segment->first_place)];
    if (!segment->depth) {
        slot_directory_forget(entry, memory);
        for (unsigned i = 0; i < segment->slot_count; i++)
            entry[i].link = link;
        return;
    }
    if (segment->depth > entry->depth)
        deepen(entry, memory);
    size_t first = order_place(segment->first_place) >> (PLACE_BITS - entry->depth);
    for (size_t i = 0; i < (size_t)1 << (entry->depth - segment->depth); i++)
        entry->branch[first + i] = link;
}

void slot_directory_shrink(struct slot_entry *entry, struct memory *memory) {
    size_t size = (size_t)1 << entry->depth;
    if (entry->depth < 2 || entry->key_count > size * KEYS_PER_NEEDED_LINK)
        return;
    for (size_t i = 0; i < size; i += 2) {
        if (entry->branch[i].depth == entry->depth)
            return;
    }
    for (size_t i = 0; i < size / 2; i++)
        entry->branch[i] = entry->branch[2 * i];
    entry->branch = memory_resize(memory, MEMORY_FIXED, entry->branch, size / 2 * sizeof *entry->branch);
    entry->depth--;
}

unsigned slot_directory_middle(const struct slot_entry *slots, const struct segment *segment) {
    unsigned first = order_slot(segment->first_place), last = first + segment->slot_count - 1, slot = first;
    uint64_t below = 0;
    while (slot < last && (below + slots[slot].key_count) * 2 <= segment->key_count)
        below += slots[slot++].key_count;
    /* This slot holds the median key, and joins the lighter side. */
    uint64_t above = segment->key_count - below - slots[slot].key_count;
    return slot == first || (slot < last && below < above) ? slot + 1 : slot;
}
