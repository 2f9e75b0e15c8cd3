#include "types/stream/names.h"

#include <stdlib.h>

#include "base/hashing.h"
#include "types/stream/garbage.h"

static struct stream_name_link link_for(const struct pages *stream, struct slice name, uint32_t page) {
    return (struct stream_name_link){hashing_of(name, stream_root(stream)->seed), page};
}

uint32_t stream_names_find(const struct pages *stream, const struct stream_tree *names, struct slice name) {
    struct stream_name_link wanted = link_for(stream, name, NO_PAGE);
    struct stream_spot spot;
    for (const struct stream_name_link *link = stream_tree_seek(stream, names, &wanted, SEEK_AFTER, &spot);
         link && link->hash == wanted.hash; link = stream_tree_next(stream, names, &spot)) {
        if (slice_equal(stream_name(stream, (uint32_t)link->page), name))
            return (uint32_t)link->page;
    }
    return NO_PAGE;
}

void *stream_names_add(struct pages *stream, struct stream_tree *names, struct slice name, const void *thing) {
    size_t size = ((const struct stream_named *)thing)->size;
    uint32_t page = pages_add(stream, size + name.length);
    struct stream_named *named = pages_write(stream, page);
    memcpy(mempcpy(named, thing, size), name.data, name.length);
    named->page = page;
    struct stream_name_link link = link_for(stream, name, page);
    stream_tree_insert(stream, names, &link);
    return named;
}

void stream_names_remove(struct pages *stream, struct stream_tree *names, uint32_t page) {
    struct stream_name_link link = link_for(stream, stream_name(stream, page), page);
    CHECK(stream_tree_remove(stream, names, &link));
    stream_garbage_add_owner(stream, page);
}

uint32_t stream_names_after(const struct pages *stream, const struct stream_tree *names, uint32_t page) {
    struct stream_name_link last =
        page ? link_for(stream, stream_name(stream, page), page) : (struct stream_name_link){0};
    struct stream_spot spot;
    const struct stream_name_link *link = stream_tree_seek(stream, names, &last, SEEK_AFTER, &spot);
    return link ? (uint32_t)link->page : NO_PAGE;
}

static int compare_names(const void *a, const void *b, void *stream) {
    return slice_compare(stream_name(stream, *(const uint32_t *)a), stream_name(stream, *(const uint32_t *)b));
}

uint32_t *stream_names_sorted(const struct pages *stream, const struct stream_tree *names) {
    uint32_t *sorted = memory_allocate(stream->memory, MEMORY_BUFFER, (names->count + 1) * sizeof *sorted);
    size_t count = 0;
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_name_link, link, stream, names, &spot) {
        sorted[count++] = (uint32_t)link->page;
    }
    qsort_r(sorted, count, sizeof *sorted, compare_names, (void *)stream);
    return sorted;
}
