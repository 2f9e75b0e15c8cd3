/* Parts of a stream that nothing refers to any more. They stay among its pages until they are freed, in steps. */
#pragma once

#include "types/stream/root.h"

/* With all the pages that its records own. */
void stream_garbage_add(struct pages *stream, struct stream_tree tree);
/* The page of a thing with a name, and its trees. */
void stream_garbage_add_owner(struct pages *stream, uint32_t page);
/* Frees about `limit` pages, and returns whether any are left. */
bool stream_garbage_collect(struct pages *stream, size_t limit);

static inline bool stream_has_garbage(const struct pages *stream) {
    return stream_root(stream)->extras && stream_extras(stream)->garbage.count;
}
