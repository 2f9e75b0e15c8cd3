/*
 * Where a stream's parts are. All of them lie in its pages, so that it is moved, frozen and freed like any collection.
 *
 *   nodes       by first ID: pages of packed entries (node.h)
 *   groups      by name: each with its pending entries and its consumers (groups.h)
 *   producers   by name: each with the idempotent IDs that it has used lately (producers.h)
 *   garbage     subtrees that were cut off at once, and are freed in steps (garbage.h)
 */
#pragma once

#include "types/stream/id.h"
#include "types/stream/tree.h"

struct stream_root {
    struct stream_id first_id; /* 0-0 when it is empty */
    struct stream_id last_id;  /* the highest that was ever given out */
    struct stream_id max_deleted_id;
    uint64_t entries_added;
    struct stream_tree nodes, groups;
    uint32_t seed; /* for hashing names */
    uint32_t extras;
};

_Static_assert(sizeof(struct stream_root) <= PAGES_ROOT_BYTES, "the root fits");

/* What few streams have. Its page is made when first needed. */
struct stream_extras {
    struct stream_tree garbage, producers;
    uint64_t released_count;                    /* pending entries without a consumer, in all groups */
    uint64_t idmp_duration_seconds, idmp_limit; /* 0 until they are set or first used */
    uint64_t iids_added, iids_duplicated;
    uint64_t tidied_hash; /* the producer whose old IDs were dropped last */
};

/* Starts the page of each thing that has a name. Its trees follow at once, so it can be freed whatever it is. */
struct stream_named {
    uint32_t page;
    uint16_t size, tree_count; /* the name comes after `size` bytes */
};

struct stream_name_link {
    uint64_t hash, page;
};

struct stream_node_link {
    struct stream_id base; /* no entry of the node is before it, and none of an earlier node from it on */
    uint32_t page, count;
};

static inline const struct stream_root *stream_root(const struct pages *stream) {
    return (const void *)stream->root;
}

static inline struct stream_root *stream_writable_root(struct pages *stream) {
    return (void *)stream->root;
}

static inline const struct stream_extras *stream_extras(const struct pages *stream) {
    static const struct stream_extras none = {.garbage.shape = STREAM_TREE_GARBAGE,
                                              .producers.shape = STREAM_TREE_NAMES};
    return stream_root(stream)->extras ? pages_read(stream, stream_root(stream)->extras) : &none;
}

static inline struct stream_extras *stream_writable_extras(struct pages *stream) {
    struct stream_root *root = stream_writable_root(stream);
    if (!root->extras) {
        const struct stream_extras *none = stream_extras(stream);
        root->extras = pages_add(stream, sizeof *none);
        memcpy(pages_write(stream, root->extras), none, sizeof *none);
    }
    return pages_write(stream, root->extras);
}
