#include "types/dictionary/leaf.h"

#include <string.h>

/* Coarse sizes spare most insertions a move of the page, and keep all leaves in a few size classes. */
enum {
    SMALL_LEAF_BYTES = 1024,
    SMALL_STEP_BYTES = 128,
    STEP_BYTES = 256
};

static size_t used_bytes(size_t count, size_t record_bytes) {
    return sizeof(struct dictionary_leaf) + round_up(count, LEAF_SLOT_STEP) * (sizeof(uint8_t) + sizeof(uint16_t)) +
           record_bytes;
}

static size_t page_size_for(size_t used) {
    size_t block = sizeof(struct page) + used;
    return round_up(block, block <= SMALL_LEAF_BYTES ? SMALL_STEP_BYTES : STEP_BYTES) - sizeof(struct page);
}

static size_t record_size(const struct dictionary_leaf *leaf, size_t index) {
    const uint16_t *offsets = leaf_offsets(leaf);
    return (size_t)(index + 1 < leaf->count ? offsets[index + 1] : leaf->record_bytes) - offsets[index];
}

uint32_t dictionary_leaf_create(struct pages *pages, unsigned depth, const struct leaf_selection *selections,
                                size_t count) {
    size_t total = 0, record_bytes = 0;
    for (const struct leaf_selection *from = selections; from < selections + count; from++) {
        total += from->count;
        for (size_t i = 0; i < from->count; i++)
            record_bytes += record_size(from->leaf, from->indexes[i]);
    }
    CHECK(total <= LEAF_MAX_COUNT && record_bytes <= UINT16_MAX);
    uint32_t page = pages_add(pages, page_size_for(used_bytes(total, record_bytes)));
    struct dictionary_leaf *leaf = pages_write(pages, page);
    *leaf = (struct dictionary_leaf){.count = (uint8_t)total, .depth = (uint8_t)depth};
    uint8_t *tag = leaf->tags, *records = (uint8_t *)leaf_records(leaf);
    uint16_t *offset = (uint16_t *)leaf_offsets(leaf);
    for (const struct leaf_selection *from = selections; from < selections + count; from++) {
        for (size_t i = 0; i < from->count; i++) {
            size_t index = from->indexes[i], size = record_size(from->leaf, index);
            *tag++ = from->leaf->tags[index];
            *offset++ = leaf->record_bytes;
            memcpy(records + leaf->record_bytes, leaf_record(from->leaf, index), size);
            leaf->record_bytes += (uint16_t)size;
        }
    }
    return page;
}

/* Returns the leaf for writing. */
static struct dictionary_leaf *reserve(struct pages *pages, uint32_t page, size_t more_records, size_t more_bytes) {
    const struct dictionary_leaf *leaf = pages_read(pages, page);
    size_t record_bytes = leaf->record_bytes + more_bytes,
           needed = used_bytes(leaf->count + more_records, record_bytes);
    CHECK(leaf->count + more_records <= LEAF_MAX_COUNT && record_bytes <= UINT16_MAX);
    return needed <= pages_size(pages, page) ? pages_write(pages, page)
                                             : pages_resize(pages, page, page_size_for(needed));
}

/* Keeps some slack, lest a leaf at the edge of a size move with every write. */
static struct dictionary_leaf *trim(struct pages *pages, uint32_t page, struct dictionary_leaf *leaf) {
    size_t size = page_size_for(used_bytes(leaf->count, leaf->record_bytes) + SMALL_STEP_BYTES / 2);
    return size < pages_size(pages, page) ? pages_resize(pages, page, size) : leaf;
}

/* Changes the count by one, and moves the offsets and the records to where they then belong. */
static void set_count(struct dictionary_leaf *leaf, size_t count) {
    const uint16_t *offsets = leaf_offsets(leaf);
    const uint8_t *records = leaf_records(leaf);
    size_t offset_bytes = MIN(count, leaf->count) * sizeof *offsets;
    leaf->count = (uint8_t)count;
    if (leaf_records(leaf) > records) {
        memmove((void *)leaf_records(leaf), records, leaf->record_bytes);
        memmove((void *)leaf_offsets(leaf), offsets, offset_bytes);
    } else if (leaf_records(leaf) < records) {
        memmove((void *)leaf_offsets(leaf), offsets, offset_bytes);
        memmove((void *)leaf_records(leaf), records, leaf->record_bytes);
    }
}

uint8_t *dictionary_leaf_append(struct pages *pages, uint32_t page, uint8_t tag, size_t size) {
    struct dictionary_leaf *leaf = reserve(pages, page, 1, size);
    size_t index = leaf->count;
    set_count(leaf, index + 1);
    leaf->tags[index] = tag;
    ((uint16_t *)leaf_offsets(leaf))[index] = leaf->record_bytes;
    leaf->record_bytes += (uint16_t)size;
    return (uint8_t *)leaf_record(leaf, index);
}

/* Moves the records after this one, so that it has `size` bytes. */
static void shift_later_records(struct dictionary_leaf *leaf, size_t index, size_t size) {
    size_t old_size = record_size(leaf, index), count = leaf->count;
    uint16_t *offsets = (uint16_t *)leaf_offsets(leaf), growth = (uint16_t)(size - old_size);
    uint8_t *record = (uint8_t *)leaf_record(leaf, index);
    memmove(record + size, record + old_size, leaf->record_bytes - offsets[index] - old_size);
    for (size_t i = index + 1; i < count; i++)
        offsets[i] += growth;
    leaf->record_bytes += growth;
}

uint8_t *dictionary_leaf_resize_record(struct pages *pages, uint32_t page, size_t index, size_t size) {
    size_t old_size = record_size(pages_read(pages, page), index);
    struct dictionary_leaf *leaf =
        size > old_size ? reserve(pages, page, 0, size - old_size) : pages_write(pages, page);
    if (size != old_size)
        shift_later_records(leaf, index, size);
    if (size < old_size)
        leaf = trim(pages, page, leaf);
    return (uint8_t *)leaf_record(leaf, index);
}

void dictionary_leaf_remove(struct pages *pages, uint32_t page, size_t index) {
    struct dictionary_leaf *leaf = pages_write(pages, page);
    shift_later_records(leaf, index, 0);
    uint16_t *offsets = (uint16_t *)leaf_offsets(leaf);
    size_t later = leaf->count - index - 1;
    memmove(leaf->tags + index, leaf->tags + index + 1, later);
    memmove(offsets + index, offsets + index + 1, later * sizeof *offsets);
    set_count(leaf, leaf->count - 1U);
    trim(pages, page, leaf);
}
