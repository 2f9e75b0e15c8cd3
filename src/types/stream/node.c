#include "types/stream/node.h"

enum {
    WIDE_INTEGER_TAG = 1,
    FIRST_INTEGER_TAG = 3,
    SHORT_INTEGER_BITS = 56,
    SPARE_MAX_BYTES = 2 * KIB,
    KNOWN_TAGS = 32
};

static inline uint64_t tag_of(struct slice text) {
    int64_t number;
    if (!text.length || text.length >= NUMBER_INTEGER_SIZE || text.data[0] > '9' ||
        !number_parse_integer(text, &number))
        return text.length << 1;
    uint64_t zigzag = (uint64_t)number << 1 ^ (uint64_t)(number >> 63);
    return zigzag >> SHORT_INTEGER_BITS ? WIDE_INTEGER_TAG : (zigzag << 1) + FIRST_INTEGER_TAG;
}

static inline size_t text_size(uint64_t tag) {
    if (tag & 1)
        return tag == WIDE_INTEGER_TAG ? 1 + sizeof(int64_t) : varint_size(tag);
    return varint_size(tag) + (tag >> 1);
}

static inline uint8_t *write_text(uint8_t *at, uint64_t tag, struct slice text) {
    at = varint_write(at, tag);
    if (!(tag & 1))
        return mempcpy(at, text.data, text.length);
    int64_t number;
    return tag == WIDE_INTEGER_TAG && number_parse_integer(text, &number) ? mempcpy(at, &number, sizeof number) : at;
}

static inline const uint8_t *read_text(const uint8_t *at, struct stream_text *text) {
    uint64_t tag;
    at = varint_read(at, &tag);
    if (!(tag & 1)) {
        text->bytes = (struct slice){(const char *)at, tag >> 1};
        return at + (tag >> 1);
    }
    uint64_t zigzag = (tag - FIRST_INTEGER_TAG) >> 1;
    int64_t number = (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
    if (tag == WIDE_INTEGER_TAG) {
        memcpy(&number, at, sizeof number);
        at += sizeof number;
    }
    text->bytes = number_format_integer(text->digits, number);
    return at;
}

void stream_entry_next_field(struct stream_entry *entry, struct stream_text *name, struct stream_text *value) {
    if (entry->names)
        entry->names = read_text(entry->names, name);
    else
        entry->values = read_text(entry->values, name);
    entry->values = read_text(entry->values, value);
}

uint32_t stream_node_read(const struct stream_node *node, struct stream_id base, uint32_t offset,
                          struct stream_entry *entry) {
    uint64_t head, count;
    const uint8_t *rest = varint_read(node->bytes + offset, &head);
    entry->values = varint_read(varint_read(rest, &entry->id.ms), &entry->id.sequence);
    entry->id.ms += base.ms;
    entry->names = head & 1 ? NULL : varint_read(node->bytes, &count);
    if (head & 1)
        entry->values = varint_read(entry->values, &count);
    entry->field_count = count;
    return (uint32_t)(rest - node->bytes) + (uint32_t)(head >> 1);
}

struct stream_entry stream_node_names(const struct stream_node *node) {
    uint64_t count;
    const uint8_t *names = varint_read(node->bytes, &count);
    return (struct stream_entry){.field_count = count, .names = names, .values = names};
}

uint32_t stream_node_create(struct pages *stream, const struct slice *pairs, size_t count) {
    size_t size = varint_size(count);
    for (size_t i = 0; i < count; i++)
        size += text_size(tag_of(pairs[2 * i]));
    uint32_t page = pages_add(stream, sizeof(struct stream_node) + size);
    struct stream_node *node = pages_write(stream, page);
    *node = (struct stream_node){.start = (uint32_t)size, .end = (uint32_t)size};
    uint8_t *at = varint_write(node->bytes, count);
    for (size_t i = 0; i < count; i++)
        at = write_text(at, tag_of(pairs[2 * i]), pairs[2 * i]);
    return page;
}

static bool has_names(const struct stream_node *node, const struct slice *pairs, size_t count) {
    uint64_t own_count;
    const uint8_t *at = varint_read(node->bytes, &own_count);
    if (own_count != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct stream_text name;
        at = read_text(at, &name);
        if (!slice_equal(name.bytes, pairs[2 * i]))
            return false;
    }
    return true;
}

/* Returns the node with room for `size` more bytes. A stream that is long already will soon want more. */
static struct stream_node *reserve(struct pages *stream, uint32_t page, size_t size) {
    size_t needed = sizeof(struct stream_node) + ((const struct stream_node *)pages_read(stream, page))->end + size;
    if (LIKELY(needed <= pages_size(stream, page)))
        return pages_write(stream, page);
    size_t spare = stream_root(stream)->nodes.count > 1 ? SPARE_MAX_BYTES : MIN(needed / 2, SPARE_MAX_BYTES);
    return pages_resize(stream, page, needed + (size < SPARE_MAX_BYTES ? spare : 0));
}

void stream_node_append(struct pages *stream, const struct stream_node_link *link, struct stream_id id,
                        const struct slice *pairs, size_t count) {
    bool is_shared = has_names(pages_read(stream, link->page), pairs, count);
    size_t first = is_shared, step = is_shared ? 2 : 1;
    uint64_t tags[KNOWN_TAGS], ms = id.ms - link->base.ms;
    size_t size = varint_size(ms) + varint_size(id.sequence) + (is_shared ? 0 : varint_size(count));
    for (size_t i = first; i < 2 * count; i += step) {
        uint64_t tag = tag_of(pairs[i]);
        if (i < KNOWN_TAGS)
            tags[i] = tag;
        size += text_size(tag);
    }
    uint64_t head = size << 1 | !is_shared;
    struct stream_node *node = reserve(stream, link->page, varint_size(head) + size);
    uint8_t *at = varint_write(varint_write(varint_write(node->bytes + node->end, head), ms), id.sequence);
    if (!is_shared)
        at = varint_write(at, count);
    for (size_t i = first; i < 2 * count; i += step)
        at = write_text(at, i < KNOWN_TAGS ? tags[i] : tag_of(pairs[i]), pairs[i]);
    node->end = (uint32_t)(at - node->bytes);
    node->added++;
}

void stream_node_seal(struct pages *stream, uint32_t page) {
    size_t size = sizeof(struct stream_node) + ((const struct stream_node *)pages_read(stream, page))->end;
    if (size < pages_size(stream, page))
        pages_resize(stream, page, size);
}

void stream_node_cut(struct pages *stream, uint32_t page, uint32_t from, uint32_t to) {
    struct stream_node *node = pages_write(stream, page);
    memmove(node->bytes + from, node->bytes + to, node->end - to);
    node->end -= to - from;
    if (sizeof *node + node->end < pages_size(stream, page) / 2)
        stream_node_seal(stream, page);
}
