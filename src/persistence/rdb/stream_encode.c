/* A piece is one node, or one leaf of a tree. The cursor says which, by page numbers, as the stream is frozen. */
#include "persistence/rdb/stream_encode.h"

#include "persistence/rdb/stream_format.h"
#include "types/stream/groups.h"
#include "types/stream/producers.h"
#include "types/stream/stream.h"

enum {
    LISTPACK_HEADER_BYTES = 6,
    LISTPACK_ITEM_OVERHEAD = 16,
    LISTPACK_END = 0xff,
    CURSOR_FIELD_BITS = 30
};

enum stream_part {
    PART_START,
    PART_NODE,     /* `owner` is its index in the leaf */
    PART_GROUP,    /* up to its pending entries */
    PART_PENDING,  /* of the group `owner` */
    PART_CONSUMER, /* up to its pending IDs */
    PART_OWNED,    /* pending IDs of the consumer `owner` */
    PART_RELEASED, /* of the group `owner` */
    PART_PRODUCER,
};

struct stream_saving {
    struct rdb_encoder *encoder;
    struct buffer *to;
    const struct pages *stream;
    bool is_newest;
};

static uint64_t cursor_of(enum stream_part part, uint32_t owner, uint32_t leaf) {
    CHECK(!((owner | leaf) >> CURSOR_FIELD_BITS));
    return ((uint64_t)part << CURSOR_FIELD_BITS | owner) << CURSOR_FIELD_BITS | leaf;
}

struct listpack {
    struct buffer bytes;
    struct buffer *gaps; /* the encoder's, or NULL; their offsets are in `bytes` at first */
    size_t count, gap_bytes;
    bool is_for_valkey;
};

/* `size` is that of the item, which ends at `at`. */
static void end_item(struct listpack *pack, size_t size, uint8_t *at) {
    /* See skip_back_length in packed.c. */
    size_t width = varint_size(size + (size > 127 && !pack->is_for_valkey));
    for (size_t left = width; left--;)
        *at++ = (uint8_t)((size >> 7 * left & 0x7f) | (left + 1 < width ? 0x80 : 0));
    settle(&pack->bytes, at);
    pack->count++;
}

static void pack_integer(struct listpack *pack, int64_t value) {
    uint8_t *start = reserve(&pack->bytes, LISTPACK_ITEM_OVERHEAD), *at = start;
    if (value >= 0 && value < 1 << 7) {
        *at++ = (uint8_t)value;
    } else if (value >= -(1 << 12) && value < 1 << 12) {
        *at++ = (uint8_t)(0xc0 | ((uint64_t)value >> 8 & 0x1f));
        *at++ = (uint8_t)value;
    } else {
        size_t size = value == (int16_t)value ? 2 : value == (int32_t)value ? 4 : 8;
        *at++ = size == 2 ? 0xf1 : size == 4 ? 0xf3 : 0xf4;
        at = mempcpy(at, &value, size);
    }
    end_item(pack, (size_t)(at - start), at);
}

static void pack_text(struct listpack *pack, struct slice text) {
    int64_t number;
    if (text.length && text.data[0] <= '9' && number_parse_integer(text, &number)) {
        pack_integer(pack, number);
        return;
    }
    bool stays = UNLIKELY(text.length > COMPRESS_MAX_BYTES) && pack->gaps;
    uint8_t *start = reserve(&pack->bytes, LISTPACK_ITEM_OVERHEAD + (stays ? 0 : text.length)), *at = start;
    if (text.length < 1 << 6) {
        *at++ = (uint8_t)(0x80 | text.length);
    } else if (text.length < 1 << 12) {
        *at++ = (uint8_t)(0xe0 | text.length >> 8);
        *at++ = (uint8_t)text.length;
    } else {
        *at++ = 0xf0;
        at = mempcpy(at, &(uint32_t){(uint32_t)text.length}, 4);
    }
    size_t header_bytes = (size_t)(at - start);
    if (stays) {
        buffer_append(pack->gaps, &(struct rdb_gap){pack->bytes.length + header_bytes, text}, sizeof(struct rdb_gap));
        pack->gap_bytes += text.length;
    }
    end_item(pack, header_bytes + text.length, stays ? at : mempcpy(at, text.data, text.length));
}

static void pack_entry(struct listpack *pack, struct stream_id base, struct stream_entry *entry) {
    bool shares_names = entry->names;
    pack_integer(pack, shares_names ? RDB_ENTRY_SHARES_NAMES : 0);
    pack_integer(pack, (int64_t)(entry->id.ms - base.ms));
    pack_integer(pack, (int64_t)(entry->id.sequence - base.sequence));
    if (!shares_names)
        pack_integer(pack, (int64_t)entry->field_count);
    for (size_t i = 0; i < entry->field_count; i++) {
        struct stream_text name, value;
        stream_entry_next_field(entry, &name, &value);
        if (!shares_names)
            pack_text(pack, name.bytes);
        pack_text(pack, value.bytes);
    }
    pack_integer(pack, (int64_t)(shares_names ? entry->field_count + 3 : 2 * entry->field_count + 4));
}

static void pack_node(struct listpack *pack, const struct stream_node *node, const struct stream_node_link *link) {
    buffer_extend(&pack->bytes, LISTPACK_HEADER_BYTES);
    struct stream_entry entry = stream_node_names(node);
    pack_integer(pack, link->count);
    pack_integer(pack, 0);
    pack_integer(pack, (int64_t)entry.field_count);
    for (size_t i = 0; i < entry.field_count; i++) {
        struct stream_text name, same;
        stream_entry_next_field(&entry, &name, &same);
        pack_text(pack, name.bytes);
    }
    pack_integer(pack, 0);
    for (uint32_t offset = node->start; offset < node->end;) {
        offset = stream_node_read(node, link->base, offset, &entry);
        pack_entry(pack, link->base, &entry);
    }
    put_byte(&pack->bytes, LISTPACK_END);
    memcpy(mempcpy(pack->bytes.data, &(uint32_t){(uint32_t)(pack->bytes.length + pack->gap_bytes)}, 4),
           &(uint16_t){(uint16_t)MIN(pack->count, UINT16_MAX)}, 2);
}

static void put_raw_id(struct buffer *to, struct stream_id id) {
    put_word(to, &(uint64_t){htobe64(id.ms)});
    put_word(to, &(uint64_t){htobe64(id.sequence)});
}

static void put_id(struct buffer *to, struct stream_id id) {
    put_length(to, id.ms);
    put_length(to, id.sequence);
}

/* Each of the functions from here on writes a part, or what leads up to one, and returns the cursor of the next. */

static uint64_t go_to_producer(const struct stream_saving *saving, uint32_t after) {
    const struct stream_extras *extras = stream_extras(saving->stream);
    uint32_t page = stream_names_after(saving->stream, &extras->producers, after);
    if (page)
        return cursor_of(PART_PRODUCER, page, NO_PAGE);
    put_length(saving->to, extras->iids_added);
    put_length(saving->to, extras->iids_duplicated);
    return 0;
}

static uint64_t put_producer(const struct stream_saving *saving, uint32_t page) {
    const struct stream_producer *producer = pages_read(saving->stream, page);
    put_string(saving->encoder, saving->to, stream_name(saving->stream, page));
    put_length(saving->to, producer->by_id.count);
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_iid_link, iid, saving->stream, &producer->by_id, &spot) {
        put_string(saving->encoder, saving->to, stream_name(saving->stream, (uint32_t)iid->page));
        put_id(saving->to, iid->id);
    }
    return go_to_producer(saving, page);
}

static uint64_t go_to_group(const struct stream_saving *saving, uint32_t after) {
    uint32_t page = stream_names_after(saving->stream, &stream_root(saving->stream)->groups, after);
    if (page || !saving->is_newest)
        return page ? cursor_of(PART_GROUP, page, NO_PAGE) : 0;
    const struct stream_extras *extras = stream_extras(saving->stream);
    put_length(saving->to, extras->idmp_limit ? extras->idmp_duration_seconds : STREAM_IDMP_DEFAULT);
    put_length(saving->to, extras->idmp_limit ? extras->idmp_limit : STREAM_IDMP_DEFAULT);
    put_length(saving->to, extras->producers.count);
    return go_to_producer(saving, NO_PAGE);
}

static uint32_t first_leaf(const struct stream_saving *saving, const struct stream_tree *tree) {
    struct stream_spot spot;
    return stream_tree_first(saving->stream, tree, &spot) ? spot.leaf : NO_PAGE;
}

/* Returns the next leaf, or NO_PAGE at the end or when `put` returns false. */
static uint32_t put_leaf(const struct stream_saving *saving, const struct stream_tree *tree, uint32_t leaf,
                         bool (*put)(struct buffer *to, const void *record)) {
    struct stream_spot spot = {leaf, 0};
    const void *record = leaf ? stream_tree_read(saving->stream, tree, spot) : NULL;
    for (; record && spot.leaf == leaf; record = stream_tree_next(saving->stream, tree, &spot)) {
        if (!put(saving->to, record))
            return NO_PAGE;
    }
    return record ? spot.leaf : NO_PAGE;
}

static bool put_if_released(struct buffer *to, const void *record) {
    const struct stream_aged *aged = record;
    if (aged->age < STREAM_AGE_OF_EPOCH)
        put_raw_id(to, aged->id);
    return aged->age < STREAM_AGE_OF_EPOCH;
}

static uint64_t put_released(const struct stream_saving *saving, const struct stream_group *group, uint32_t leaf) {
    leaf = put_leaf(saving, &group->by_age, leaf, put_if_released);
    return leaf ? cursor_of(PART_RELEASED, group->named.page, leaf) : go_to_group(saving, group->named.page);
}

static uint64_t go_to_consumer(const struct stream_saving *saving, const struct stream_group *group, uint32_t after) {
    uint32_t page = stream_names_after(saving->stream, &group->consumers, after);
    if (page)
        return cursor_of(PART_CONSUMER, page, NO_PAGE);
    if (saving->is_newest)
        put_length(saving->to, group->released_count);
    return put_released(saving, group, first_leaf(saving, &group->by_age));
}

static bool put_owned_id(struct buffer *to, const void *record) {
    put_raw_id(to, *(const struct stream_id *)record);
    return true;
}

static uint64_t put_owned(const struct stream_saving *saving, const struct stream_consumer *consumer, uint32_t leaf) {
    leaf = put_leaf(saving, &consumer->pending, leaf, put_owned_id);
    if (leaf)
        return cursor_of(PART_OWNED, consumer->named.page, leaf);
    return go_to_consumer(saving, pages_read(saving->stream, consumer->group), consumer->named.page);
}

static uint64_t put_consumer(const struct stream_saving *saving, const struct stream_consumer *consumer) {
    put_string(saving->encoder, saving->to, stream_name(saving->stream, consumer->named.page));
    put_word(saving->to, &consumer->seen_ms);
    if (saving->is_newest)
        put_word(saving->to, &consumer->active_ms);
    put_length(saving->to, consumer->pending.count);
    return put_owned(saving, consumer, first_leaf(saving, &consumer->pending));
}

static bool put_pending_entry(struct buffer *to, const void *record) {
    const struct stream_pending *pending = record;
    put_raw_id(to, pending->id);
    put_word(to, &(int64_t){stream_age_to_time(pending->age)});
    put_length(to, pending->deliveries);
    return true;
}

static uint64_t put_pending(const struct stream_saving *saving, const struct stream_group *group, uint32_t leaf) {
    leaf = put_leaf(saving, &group->pending, leaf, put_pending_entry);
    if (leaf)
        return cursor_of(PART_PENDING, group->named.page, leaf);
    put_length(saving->to, group->consumers.count);
    return go_to_consumer(saving, group, NO_PAGE);
}

static uint64_t put_group(const struct stream_saving *saving, const struct stream_group *group) {
    put_string(saving->encoder, saving->to, stream_name(saving->stream, group->named.page));
    put_id(saving->to, group->last_id);
    put_length(saving->to, (uint64_t)group->entries_read);
    put_length(saving->to, group->pending.count);
    return put_pending(saving, group, first_leaf(saving, &group->pending));
}

static uint64_t put_counters(const struct stream_saving *saving) {
    const struct stream_root *root = stream_root(saving->stream);
    put_length(saving->to, saving->stream->count);
    put_id(saving->to, root->last_id);
    put_id(saving->to, root->first_id);
    put_id(saving->to, root->max_deleted_id);
    put_length(saving->to, root->entries_added);
    put_length(saving->to, root->groups.count);
    return go_to_group(saving, NO_PAGE);
}

static void put_with_gaps(struct buffer *to, const struct listpack *pack, size_t first_gap) {
    put_length(to, pack->bytes.length + pack->gap_bytes);
    struct rdb_gap *gaps = (struct rdb_gap *)(void *)pack->gaps->data;
    for (size_t i = first_gap; i < pack->gaps->length / sizeof *gaps; i++)
        gaps[i].offset += to->length;
    buffer_append(to, pack->bytes.data, pack->bytes.length);
}

static uint64_t put_node(const struct stream_saving *saving, struct stream_spot spot) {
    const struct stream_tree *nodes = &stream_root(saving->stream)->nodes;
    const struct stream_node_link *link = stream_tree_read(saving->stream, nodes, spot);
    struct listpack pack = {.bytes = {.memory = saving->stream->memory, .kind = MEMORY_BUFFER},
                            .gaps = saving->encoder->gaps,
                            .is_for_valkey = saving->encoder->dialect == RDB_DIALECT_VALKEY};
    size_t first_gap = pack.gaps ? pack.gaps->length / sizeof(struct rdb_gap) : 0;
    pack_node(&pack, pages_read(saving->stream, link->page), link);
    put_length(saving->to, RDB_STREAM_ID_BYTES);
    put_raw_id(saving->to, link->base);
    if (pack.gap_bytes)
        put_with_gaps(saving->to, &pack, first_gap);
    else
        put_string(saving->encoder, saving->to, buffer_slice(&pack.bytes));
    buffer_free(&pack.bytes);
    return stream_tree_next(saving->stream, nodes, &spot) ? cursor_of(PART_NODE, spot.index, spot.leaf)
                                                          : put_counters(saving);
}

static uint64_t put_start(const struct stream_saving *saving) {
    const struct stream_tree *nodes = &stream_root(saving->stream)->nodes;
    put_length(saving->to, nodes->count);
    return nodes->count ? put_node(saving, (struct stream_spot){first_leaf(saving, nodes), 0}) : put_counters(saving);
}

enum rdb_type rdb_stream_type(const struct rdb_encoder *encoder, const struct object *object) {
    (void)encoder;
    return object_is_newer_stream(object) ? RDB_STREAM_5 : RDB_STREAM_2;
}

uint64_t rdb_stream_put_piece(struct rdb_encoder *encoder, struct buffer *to, const struct object *object,
                              uint64_t cursor) {
    struct stream_saving saving = {encoder, to, stream_of(object), rdb_stream_type(encoder, object) == RDB_STREAM_5};
    uint32_t mask = (1U << CURSOR_FIELD_BITS) - 1, leaf = cursor & mask, owner = cursor >> CURSOR_FIELD_BITS & mask;
    switch (cursor >> 2 * CURSOR_FIELD_BITS) {
    case PART_START:
        return put_start(&saving);
    case PART_NODE:
        return put_node(&saving, (struct stream_spot){leaf, owner});
    case PART_GROUP:
        return put_group(&saving, pages_read(saving.stream, owner));
    case PART_PENDING:
        return put_pending(&saving, pages_read(saving.stream, owner), leaf);
    case PART_CONSUMER:
        return put_consumer(&saving, pages_read(saving.stream, owner));
    case PART_OWNED:
        return put_owned(&saving, pages_read(saving.stream, owner), leaf);
    case PART_RELEASED:
        return put_released(&saving, pages_read(saving.stream, owner), leaf);
    default:
        return put_producer(&saving, owner);
    }
}
