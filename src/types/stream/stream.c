#include "types/stream/stream.h"

#include "base/random.h"
#include "types/stream/garbage.h"
#include "types/type.h"

static const char *encoding(const struct object *object) {
    (void)object;
    return "stream";
}

const struct value_type stream_type = {"stream", &page_storage, encoding, NULL};

struct pages *stream_open(struct memory *memory, struct object **object) {
    if (LIKELY(object_is_external(*object)))
        return object_external(*object);
    struct pages *stream = pages_create(memory);
    *stream_writable_root(stream) = (struct stream_root){
        .nodes.shape = STREAM_TREE_NODES, .groups.shape = STREAM_TREE_NAMES, .seed = (uint32_t)random_seed()};
    object_make_external(memory, object, stream);
    return stream;
}

void stream_note_format(struct object *object) {
    const struct stream_extras *extras = stream_extras(stream_of(object));
    object->flags &= (uint8_t)~OBJECT_VARIANT;
    if (extras->released_count || extras->idmp_limit)
        object->flags |= OBJECT_VARIANT;
}

static const struct stream_tree *nodes_of(const struct pages *stream) {
    return &stream_root(stream)->nodes;
}

static bool is_full(const struct stream_node *node, const struct slice *pairs, size_t count,
                    struct stream_node_limits limits) {
    size_t size = node->end;
    for (size_t i = 0; i < 2 * count; i++)
        size += pairs[i].length;
    return node->added >= MIN(limits.entries, STREAM_NODE_MAX_ENTRIES) ||
           size >= MIN(limits.bytes, STREAM_NODE_MAX_BYTES);
}

void stream_append(struct pages *stream, struct stream_id id, const struct slice *pairs, size_t count,
                   struct stream_node_limits limits) {
    struct stream_root *root = stream_writable_root(stream);
    struct stream_spot spot;
    const struct stream_node_link *last = stream_tree_last(stream, &root->nodes, &spot);
    if (last && !is_full(pages_read(stream, last->page), pairs, count, limits)) {
        stream_node_append(stream, last, id, pairs, count);
        ((struct stream_node_link *)stream_tree_write(stream, &root->nodes, spot))->count++;
    } else {
        if (last)
            stream_node_seal(stream, last->page);
        struct stream_node_link link = {id, stream_node_create(stream, pairs, count), 1};
        stream_tree_insert(stream, &root->nodes, &link);
        stream_node_append(stream, &link, id, pairs, count);
    }
    if (!stream->count++)
        root->first_id = id;
    root->last_id = id;
    root->entries_added++;
}

/* A place among a node's entries. */
struct node_place {
    uint32_t offset, rank;
};

/* Of the first entry that is not before `id`, or else of the node's end. */
static struct node_place seek_in_node(const struct pages *stream, const struct stream_node_link *link,
                                      struct stream_id id) {
    const struct stream_node *node = pages_read(stream, link->page);
    struct node_place place = {node->start, 0};
    for (; place.offset < node->end; place.rank++) {
        struct stream_id found;
        uint32_t next = stream_node_skip(node, link->base, place.offset, &found);
        if (!stream_id_before(found, id))
            break;
        place.offset = next;
    }
    return place;
}

/* Returns the offset after the node's first `count` entries, and the ID of the last of them. */
static uint32_t skip_in_node(const struct pages *stream, const struct stream_node_link *link, uint64_t count,
                             struct stream_id *last) {
    const struct stream_node *node = pages_read(stream, link->page);
    uint32_t offset = node->start;
    while (count--)
        offset = stream_node_skip(node, link->base, offset, last);
    return offset;
}

/* The node where entries from `id` on would start. */
static const struct stream_node_link *seek_node(const struct pages *stream, struct stream_id id,
                                                struct stream_spot *spot) {
    const struct stream_node_link *link = stream_tree_seek(stream, nodes_of(stream), &id, SEEK_AT_OR_BEFORE, spot);
    return link ? link : stream_tree_first(stream, nodes_of(stream), spot);
}

static void note_first_id(struct pages *stream) {
    struct stream_root *root = stream_writable_root(stream);
    root->first_id = stream->count ? stream_id_at(stream, STREAM_ID_MIN, 0) : STREAM_ID_MIN;
}

static void cut(struct pages *stream, struct stream_spot spot, uint32_t from, uint32_t to, uint32_t count) {
    struct stream_tree *nodes = &stream_writable_root(stream)->nodes;
    struct stream_node_link link = *(const struct stream_node_link *)stream_tree_read(stream, nodes, spot);
    stream->count -= count;
    if (count == link.count) {
        pages_remove(stream, link.page);
        stream_tree_remove(stream, nodes, &link);
    } else {
        stream_node_cut(stream, link.page, from, to);
        ((struct stream_node_link *)stream_tree_write(stream, nodes, spot))->count -= count;
    }
}

/* Returns the offset after the entry, or 0 when there is none. */
static uint32_t locate(const struct pages *stream, struct stream_id id, struct stream_spot *spot, uint32_t *offset,
                       struct stream_entry *entry) {
    const struct stream_node_link *link = stream_tree_seek(stream, nodes_of(stream), &id, SEEK_AT_OR_BEFORE, spot);
    if (!link)
        return 0;
    const struct stream_node *node = pages_read(stream, link->page);
    *offset = seek_in_node(stream, link, id).offset;
    uint32_t end = *offset < node->end ? stream_node_read(node, link->base, *offset, entry) : 0;
    return end && stream_id_equal(entry->id, id) ? end : 0;
}

bool stream_find(const struct pages *stream, struct stream_id id, struct stream_entry *entry) {
    struct stream_spot spot;
    uint32_t offset;
    return locate(stream, id, &spot, &offset, entry);
}

bool stream_delete(struct pages *stream, struct stream_id id) {
    struct stream_spot spot;
    struct stream_entry entry;
    uint32_t offset, end = locate(stream, id, &spot, &offset, &entry);
    if (!end)
        return false;
    cut(stream, spot, offset, end, 1);
    if (stream_id_equal(id, stream_root(stream)->first_id))
        note_first_id(stream);
    return true;
}

static uint64_t entries_under(const struct pages *stream, uint32_t leaf, const struct stream_node_link *links) {
    uint64_t count = 0;
    for (size_t i = stream_tree_page_length(stream, leaf); i--;)
        count += links[i].count;
    return count;
}

void stream_remove_first(struct pages *stream, uint64_t count) {
    struct stream_tree *nodes = &stream_writable_root(stream)->nodes;
    while (count) {
        struct stream_spot spot;
        const struct stream_node_link *link = stream_tree_first(stream, nodes, &spot);
        uint64_t in_leaf = count > STREAM_NODE_MAX_ENTRIES ? entries_under(stream, spot.leaf, link) : UINT64_MAX;
        if (in_leaf <= count) {
            stream_garbage_add(stream, stream_tree_cut_first_leaf(stream, nodes));
            stream->count -= in_leaf;
            count -= in_leaf;
            continue;
        }
        uint32_t taken = (uint32_t)MIN(count, link->count), from = 0, to = 0;
        if (taken < link->count) {
            from = ((const struct stream_node *)pages_read(stream, link->page))->start;
            to = skip_in_node(stream, link, taken, &(struct stream_id){0});
        }
        cut(stream, spot, from, to, taken);
        count -= taken;
    }
    note_first_id(stream);
}

static void enter_node(struct stream_reader *reader, const struct stream_node_link *link) {
    reader->link = link;
    if (!link)
        return;
    const struct stream_node *node = reader->node = pages_read(reader->stream, link->page);
    if (!reader->is_reversed) {
        reader->next = seek_in_node(reader->stream, link, reader->low).offset;
        return;
    }
    reader->next = 0;
    for (uint32_t offset = node->start; offset < node->end; reader->next++) {
        struct stream_id id;
        reader->offsets[reader->next] = offset;
        offset = stream_node_skip(node, link->base, offset, &id);
        if (stream_id_before(reader->high, id))
            break;
    }
}

void stream_reader_open(struct stream_reader *reader, const struct pages *stream, struct stream_id low,
                        struct stream_id high, bool is_reversed) {
    reader->stream = stream;
    reader->low = low;
    reader->high = high;
    reader->is_reversed = is_reversed;
    if (stream_id_before(stream_root(stream)->last_id, low))
        reader->link = NULL;
    else if (is_reversed)
        enter_node(reader, stream_tree_seek(stream, nodes_of(stream), &high, SEEK_AT_OR_BEFORE, &reader->spot));
    else
        enter_node(reader, seek_node(stream, low, &reader->spot));
}

bool stream_reader_next(struct stream_reader *reader, struct stream_entry *entry) {
    const struct pages *stream = reader->stream;
    if (reader->is_reversed) {
        while (reader->link && !reader->next)
            enter_node(reader, stream_tree_previous(stream, nodes_of(stream), &reader->spot));
        if (!reader->link)
            return false;
        stream_node_read(reader->node, reader->link->base, reader->offsets[--reader->next], entry);
        return !stream_id_before(entry->id, reader->low);
    }
    while (reader->link && reader->next == reader->node->end)
        enter_node(reader, stream_tree_next(stream, nodes_of(stream), &reader->spot));
    if (!reader->link)
        return false;
    reader->next = stream_node_read(reader->node, reader->link->base, reader->next, entry);
    return !stream_id_before(reader->high, entry->id);
}

struct stream_id stream_last_entry_id(const struct pages *stream) {
    struct stream_spot spot;
    struct stream_id id = STREAM_ID_MIN;
    const struct stream_node_link *link = stream_tree_last(stream, nodes_of(stream), &spot);
    if (link)
        skip_in_node(stream, link, link->count, &id);
    return id;
}

bool stream_has_entry_after(const struct pages *stream, struct stream_id id) {
    if (!stream->count || !stream_id_before(id, stream_root(stream)->last_id))
        return false;
    struct stream_spot spot;
    const struct stream_node_link *last = stream_tree_last(stream, nodes_of(stream), &spot);
    return stream_id_before(id, last->base) || stream_id_before(id, stream_last_entry_id(stream));
}

uint64_t stream_count(const struct pages *stream, struct stream_id low, struct stream_id high, uint64_t limit) {
    const struct stream_root *root = stream_root(stream);
    if (!stream->count || stream_id_before(high, low) || stream_id_before(root->last_id, low) ||
        stream_id_before(high, root->first_id))
        return 0;
    bool reaches_end = !stream_id_before(high, root->last_id);
    if (reaches_end && !stream_id_before(root->first_id, low))
        return MIN(stream->count, limit);
    struct stream_spot spot;
    const struct stream_node_link *link = seek_node(stream, low, &spot);
    uint64_t before = seek_in_node(stream, link, low).rank, count = 0;
    while (count < before || count - before < limit) {
        const struct stream_node_link *next = stream_tree_next(stream, nodes_of(stream), &spot);
        if (!next || stream_id_before(high, next->base)) {
            count += !reaches_end && stream_id_increment(&high) ? seek_in_node(stream, link, high).rank : link->count;
            break;
        }
        count += link->count;
        link = next;
    }
    return MIN(count - before, limit);
}

struct stream_id stream_id_at(const struct pages *stream, struct stream_id low, uint64_t rank) {
    struct stream_spot spot;
    const struct stream_node_link *link = seek_node(stream, low, &spot);
    rank += seek_in_node(stream, link, low).rank;
    for (; rank >= link->count; link = stream_tree_next(stream, nodes_of(stream), &spot))
        rank -= link->count;
    struct stream_id id = STREAM_ID_MIN;
    skip_in_node(stream, link, rank + 1, &id);
    return id;
}

uint64_t stream_count_whole_nodes(const struct pages *stream, uint64_t limit) {
    uint64_t count = 0;
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_node_link, link, stream, nodes_of(stream), &spot) {
        if (count + link->count > limit)
            break;
        count += link->count;
    }
    return count;
}
