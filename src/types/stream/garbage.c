#include "types/stream/garbage.h"

struct stream_garbage {
    uint64_t page, height, shape;
};

void stream_garbage_add(struct pages *stream, struct stream_tree tree) {
    if (tree.root)
        stream_tree_insert(stream, &stream_writable_extras(stream)->garbage,
                           &(struct stream_garbage){tree.root, tree.height, tree.shape});
}

void stream_garbage_add_owner(struct pages *stream, uint32_t page) {
    const struct stream_named *named = pages_read(stream, page);
    const struct stream_tree *trees = (const void *)(named + 1);
    for (size_t i = 0; i < named->tree_count; i++)
        stream_garbage_add(stream, trees[i]);
    pages_remove(stream, page);
}

/* Frees the root's page, and returns how many pages that has freed or made garbage. */
static size_t take_apart(struct pages *stream, const struct stream_tree *tree) {
    bool owns_pages = tree->height || tree->shape == STREAM_TREE_NODES || tree->shape == STREAM_TREE_NAMES;
    size_t count = owns_pages ? stream_tree_page_length(stream, tree->root) : 0;
    for (uint32_t i = 0; i < count; i++) {
        if (tree->height) {
            stream_garbage_add(stream, stream_tree_child(stream, tree, i));
            continue;
        }
        const void *record = stream_tree_read(stream, tree, (struct stream_spot){tree->root, i});
        if (tree->shape == STREAM_TREE_NODES)
            pages_remove(stream, ((const struct stream_node_link *)record)->page);
        else
            stream_garbage_add_owner(stream, (uint32_t)((const struct stream_name_link *)record)->page);
    }
    pages_remove(stream, tree->root);
    return count + 1;
}

bool stream_garbage_collect(struct pages *stream, size_t limit) {
    for (size_t done = 0; done < limit && stream_has_garbage(stream);) {
        struct stream_tree *garbage = &stream_writable_extras(stream)->garbage;
        struct stream_spot spot;
        struct stream_garbage last = *(const struct stream_garbage *)stream_tree_last(stream, garbage, &spot);
        stream_tree_remove(stream, garbage, &last);
        done += take_apart(stream,
                           &(struct stream_tree){(uint32_t)last.page, (uint16_t)last.height, (uint16_t)last.shape, 0});
    }
    return stream_has_garbage(stream);
}
