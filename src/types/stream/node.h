/*
 * A page of a stream's entries. The names of its first entry's fields are kept once, for all entries that have them.
 *
 *   node    | header | field count | names | entries |
 *   entry   | size of the rest * 2 + has own names | ms after the base | sequence | body |
 *   body    | values |, or | field count | name, value... |
 *   text    | length * 2 | bytes |, or an integer as | zigzag * 2 + 3 |, or a very large one as | 1 | 8 bytes |
 *
 * All numbers are varints. No entry depends on another, so one is deleted by closing the gap.
 */
#pragma once

#include "base/varint.h"
#include "types/stream/root.h"

enum {
    STREAM_NODE_MAX_ENTRIES = 1000,
    STREAM_NODE_MAX_BYTES = 64 * KIB, /* but a node always takes one entry */
    STREAM_ENTRY_MAX_BYTES = GIB
};

struct stream_node {
    uint32_t start, end; /* of the entries in `bytes` */
    uint32_t added;      /* with those deleted since */
    uint8_t bytes[];
};

/* It points into the node, and lasts until the stream is changed. */
struct stream_entry {
    struct stream_id id;
    size_t field_count;
    const uint8_t *names; /* NULL when they lie among the values */
    const uint8_t *values;
};

/* A name or a value. `bytes` points into the node or at `digits`. */
struct stream_text {
    struct slice bytes;
    char digits[NUMBER_INTEGER_SIZE];
};

/* Call it `field_count` times. */
void stream_entry_next_field(struct stream_entry *entry, struct stream_text *name, struct stream_text *value);

/* Reads the ID of the entry at `offset`, and returns the offset of the next. */
static inline uint32_t stream_node_skip(const struct stream_node *node, struct stream_id base, uint32_t offset,
                                        struct stream_id *id) {
    uint64_t head;
    const uint8_t *rest = varint_read(node->bytes + offset, &head);
    varint_read(varint_read(rest, &id->ms), &id->sequence);
    id->ms += base.ms;
    return (uint32_t)(rest - node->bytes) + (uint32_t)(head >> 1);
}

/* The same for all of the entry. */
uint32_t stream_node_read(const struct stream_node *node, struct stream_id base, uint32_t offset,
                          struct stream_entry *entry);

/* The names that it keeps, as an entry whose values are those names too. */
struct stream_entry stream_node_names(const struct stream_node *node);

/* `pairs` are `count` names, each followed by its value. */
uint32_t stream_node_create(struct pages *stream, const struct slice *pairs, size_t count);
void stream_node_append(struct pages *stream, const struct stream_node_link *link, struct stream_id id,
                        const struct slice *pairs, size_t count);
/* Gives back the room that was kept for more entries. */
void stream_node_seal(struct pages *stream, uint32_t page);
/* Removes the entries between two offsets. */
void stream_node_cut(struct pages *stream, uint32_t page, uint32_t from, uint32_t to);
