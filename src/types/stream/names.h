/* Things of a stream that have a name, such as groups and consumers. Each is a page, found by the hash of its name. */
#pragma once

#include "types/stream/root.h"

/* NO_PAGE when there is none. */
uint32_t stream_names_find(const struct pages *stream, const struct stream_tree *names, struct slice name);
/* For a name that is not there. `thing` starts with a stream_named, whose `page` is filled in. Returns its copy. */
void *stream_names_add(struct pages *stream, struct stream_tree *names, struct slice name, const void *thing);
/* Frees the page. Its trees become garbage. */
void stream_names_remove(struct pages *stream, struct stream_tree *names, uint32_t page);
/* Walks them in no useful order, from NO_PAGE to NO_PAGE. */
uint32_t stream_names_after(const struct pages *stream, const struct stream_tree *names, uint32_t page);
/* All their pages in the order of their names, in a block for memory_free. */
uint32_t *stream_names_sorted(const struct pages *stream, const struct stream_tree *names);

#define STREAM_NAMES_EACH(page, stream, names)                               \
    for (uint32_t page = stream_names_after(stream, names, NO_PAGE); (page); \
         (page) = stream_names_after(stream, names, page))

static inline struct slice stream_name(const struct pages *stream, uint32_t page) {
    const struct stream_named *named = pages_read(stream, page);
    return (struct slice){(const char *)named + named->size, pages_size(stream, page) - named->size};
}
