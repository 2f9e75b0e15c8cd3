/* A stream's entries. A stream always lies in pages, whose `count` is its length, and may be empty. */
#pragma once

#include "types/object.h"
#include "types/stream/node.h"

/* When a new node is begun. Approximate trimming removes whole nodes. */
struct stream_node_limits {
    size_t entries, bytes;
};

/* The pages of an object, which is first made an empty stream if keyspace_edit has only just created it. */
struct pages *stream_open(struct memory *memory, struct object **object);

/* Call after a change, to keep object_is_newer_stream true. */
void stream_note_format(struct object *object);

static inline const struct pages *stream_of(const struct object *object) {
    return object_external(object);
}

/* `id` is above `last_id`. `pairs` are `count` names, each followed by its value, of STREAM_ENTRY_MAX_BYTES at most. */
void stream_append(struct pages *stream, struct stream_id id, const struct slice *pairs, size_t count,
                   struct stream_node_limits limits);
/* False when there is no such entry. It leaves `max_deleted_id` to the caller, as trimming does not raise that. */
bool stream_delete(struct pages *stream, struct stream_id id);
/* Takes next to no time for each entry, and may leave garbage. */
void stream_remove_first(struct pages *stream, uint64_t count);

/* Reads the entries from `low` to `high`, both included, while the stream is unchanged. */
struct stream_reader {
    const struct pages *stream;
    const struct stream_node_link *link; /* NULL at the end */
    const struct stream_node *node;
    struct stream_spot spot;
    struct stream_id low, high;
    bool is_reversed;
    uint32_t next;                             /* an offset; when reversed, how many of `offsets` are left */
    uint32_t offsets[STREAM_NODE_MAX_ENTRIES]; /* when reversed */
};

void stream_reader_open(struct stream_reader *reader, const struct pages *stream, struct stream_id low,
                        struct stream_id high, bool is_reversed);
bool stream_reader_next(struct stream_reader *reader, struct stream_entry *entry);

bool stream_find(const struct pages *stream, struct stream_id id, struct stream_entry *entry);
bool stream_has_entry_after(const struct pages *stream, struct stream_id id);
/* 0-0 when it is empty. */
struct stream_id stream_last_entry_id(const struct pages *stream);

/* These three count by nodes, and so take next to no time for each entry. */
/* The entries from `low` to `high`, or `limit` if there are more. */
uint64_t stream_count(const struct pages *stream, struct stream_id low, struct stream_id high, uint64_t limit);
/* The ID of the entry that has `rank` others between `low` and itself. There must be one. */
struct stream_id stream_id_at(const struct pages *stream, struct stream_id low, uint64_t rank);
/* The most entries, up to `limit`, that make up whole nodes at the start. */
uint64_t stream_count_whole_nodes(const struct pages *stream, uint64_t limit);
