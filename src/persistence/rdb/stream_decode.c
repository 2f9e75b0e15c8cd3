#include "persistence/rdb/stream_decode.h"

#include <endian.h>

#include "persistence/rdb/format.h"
#include "persistence/rdb/packed.h"
#include "persistence/rdb/stream_format.h"
#include "types/stream/groups.h"
#include "types/stream/producers.h"
#include "types/stream/stream.h"

/* About what each takes in memory. */
enum {
    STREAM_BYTES = 400,
    NODE_BYTES = 64,
    ENTRY_BYTES = 4,
    NAMED_BYTES = 160,
    PENDING_BYTES = 88,
    IDMP_SETTING_MAX = 1 << 24
};

struct stream_loading {
    struct rdb_input *input;
    unsigned type;
    struct pages *stream;
    struct rdb_string name, bytes;
    struct buffer names, items, pairs; /* of struct packed_item, twice, and of struct slice */
    struct packed_reader reader;
};

/* Once room has been refused the rest is only read past. */
static bool may_keep(struct stream_loading *loading, size_t bytes) {
    return !loading->input->failed && rdb_input_afford(loading->input, bytes);
}

static void require(struct stream_loading *loading, bool holds, const char *what) {
    if (!holds && !loading->input->refused_bytes)
        rdb_input_fail(loading->input, "a stream's %s", what);
}

static struct stream_id id_at(const void *bytes) {
    return (struct stream_id){be64toh(rdb_unsigned_at(bytes, 8)), be64toh(rdb_unsigned_at((const char *)bytes + 8, 8))};
}

static struct stream_id read_raw_id(struct rdb_input *input) {
    return id_at(rdb_read_bytes(input, RDB_STREAM_ID_BYTES));
}

static struct stream_id read_id(struct rdb_input *input) {
    uint64_t ms = rdb_read_length(input);
    return (struct stream_id){ms, rdb_read_length(input)};
}

static uint64_t take_number(struct packed_reader *reader) {
    struct packed_item item;
    int64_t number = 0;
    if (!packed_next(reader, &item) || !number_parse_integer(item.bytes, &number))
        reader->damaged = true;
    return (uint64_t)number;
}

/* NULL on damage. Each item takes at least two bytes, which bounds what a false count can cost. */
static struct packed_item *take_items(struct packed_reader *reader, uint64_t count, struct buffer *storage) {
    if (reader->damaged || count > (size_t)(reader->end - reader->at) / 2) {
        reader->damaged = true;
        return NULL;
    }
    storage->length = 0;
    struct packed_item *items = buffer_extend(storage, (count + 1) * sizeof *items);
    for (size_t i = 0; i < count && !reader->damaged; i++) {
        if (!packed_next(reader, &items[i]))
            reader->damaged = true;
    }
    return reader->damaged ? NULL : items;
}

/* `names` is NULL when they are among the items. */
static void add_entry(struct stream_loading *loading, struct stream_id id, const struct packed_item *names,
                      const struct packed_item *items, size_t count, bool starts_node) {
    loading->pairs.length = 0;
    struct slice *pairs = buffer_extend(&loading->pairs, (2 * count + 1) * sizeof *pairs);
    size_t bytes = 0, stored_bytes = ENTRY_BYTES;
    for (size_t i = 0; i < count; i++) {
        pairs[2 * i] = names ? names[i].bytes : items[2 * i].bytes;
        pairs[2 * i + 1] = items[names ? i : 2 * i + 1].bytes;
        bytes += pairs[2 * i].length + pairs[2 * i + 1].length;
        stored_bytes += 1 + pairs[2 * i + 1].length + (names && !starts_node ? 0 : 1 + pairs[2 * i].length);
    }
    require(loading, count && bytes <= STREAM_ENTRY_MAX_BYTES, "entry is empty or too large");
    require(loading, stream_id_before(stream_root(loading->stream)->last_id, id), "entries are out of order");
    if (may_keep(loading, stored_bytes + (starts_node ? NODE_BYTES : 0)))
        stream_append(loading->stream, id, pairs, count,
                      (struct stream_node_limits){starts_node ? 0 : SIZE_MAX, SIZE_MAX});
}

static void read_listpack(struct stream_loading *loading, struct stream_id base) {
    struct packed_reader *reader = &loading->reader;
    uint64_t live = take_number(reader), deleted = take_number(reader), name_count = take_number(reader), found = 0;
    const struct packed_item *names = take_items(reader, name_count, &loading->names);
    take_number(reader);
    for (uint64_t left = live + deleted; left && !reader->damaged && !loading->input->failed; left--) {
        uint64_t flags = take_number(reader), ms = take_number(reader), sequence = take_number(reader);
        bool shares_names = flags & RDB_ENTRY_SHARES_NAMES;
        uint64_t count = shares_names ? name_count : take_number(reader);
        uint64_t item_count = shares_names ? count : 2 * MIN(count, UINT32_MAX);
        const struct packed_item *items = take_items(reader, item_count, &loading->items);
        if (take_number(reader) != item_count + 3 + !shares_names)
            reader->damaged = true;
        if (!reader->damaged && !(flags & RDB_ENTRY_DELETED))
            add_entry(loading, (struct stream_id){base.ms + ms, base.sequence + sequence}, shares_names ? names : NULL,
                      items, count, !found++);
    }
    struct packed_item surplus;
    require(loading, !packed_next(reader, &surplus) && !reader->damaged && found == live, "node is damaged");
}

static void read_node(struct stream_loading *loading) {
    struct slice key = rdb_read_string(loading->input, &loading->name);
    require(loading, key.length == RDB_STREAM_ID_BYTES, "node has no ID");
    struct stream_id base = key.length == RDB_STREAM_ID_BYTES ? id_at(key.data) : STREAM_ID_MIN;
    packed_open(&loading->reader, PACKED_LISTPACK, rdb_read_string(loading->input, &loading->bytes));
    read_listpack(loading, base);
}

static void read_counters(struct stream_loading *loading) {
    struct rdb_input *input = loading->input;
    struct stream_root *root = stream_writable_root(loading->stream);
    require(loading, rdb_read_length(input) == loading->stream->count, "length is wrong");
    struct stream_id last_id = read_id(input);
    require(loading, !stream_id_before(last_id, root->last_id), "last ID is before an entry's");
    root->last_id = last_id;
    if (loading->type == RDB_STREAM_1)
        return;
    read_id(input); /* the first entry's */
    root->max_deleted_id = read_id(input);
    root->entries_added = rdb_read_length(input);
}

/* For a consumer, or with NULL for the released. Returns how many there were. */
static uint64_t read_owned(struct stream_loading *loading, struct stream_group *group,
                           struct stream_consumer *consumer) {
    uint64_t count = 0;
    EACH_COUNTED (left, loading->input) {
        struct stream_id id = read_raw_id(loading->input);
        if (may_keep(loading, 0))
            require(loading, stream_pending_adopt(loading->stream, group, consumer, id),
                    "consumer has an entry that is not free and pending");
        count++;
    }
    return count;
}

static uint64_t read_consumer(struct stream_loading *loading, struct stream_group *group) {
    struct rdb_input *input = loading->input;
    struct slice name = rdb_read_kept_string(input, &loading->name);
    int64_t seen_ms = rdb_read_signed(input, 8);
    int64_t active_ms = loading->type >= RDB_STREAM_3 ? rdb_read_signed(input, 8) : seen_ms;
    struct stream_consumer *consumer = NULL;
    require(loading, !group || !stream_consumer_find(loading->stream, group, name), "consumer comes twice");
    if (may_keep(loading, NAMED_BYTES + name.length)) {
        consumer = stream_consumer_create(loading->stream, group, name, MAX(seen_ms, 0));
        consumer->active_ms = MAX(active_ms, STREAM_NEVER_ACTIVE);
    }
    return read_owned(loading, group, consumer);
}

static void read_group(struct stream_loading *loading) {
    struct rdb_input *input = loading->input;
    struct pages *stream = loading->stream;
    struct slice name = rdb_read_kept_string(input, &loading->name);
    struct stream_id last_id = read_id(input);
    int64_t entries_read =
        loading->type == RDB_STREAM_1 ? stream_entries_up_to(stream, last_id) : (int64_t)rdb_read_length(input);
    struct stream_group *group = NULL;
    require(loading, !stream_group_find(stream, name), "group comes twice");
    if (may_keep(loading, NAMED_BYTES + name.length))
        group = stream_group_create(stream, name, last_id, MAX(entries_read, STREAM_ENTRIES_READ_UNKNOWN));
    uint64_t unowned = 0;
    EACH_COUNTED (left, input) {
        struct stream_id id = read_raw_id(input);
        int64_t time_ms = rdb_read_signed(input, 8);
        uint64_t deliveries = rdb_read_length(input);
        if (may_keep(loading, PENDING_BYTES))
            stream_pending_assign(stream, group, NULL, id, time_ms, MIN(deliveries, INT64_MAX));
        unowned++;
    }
    EACH_COUNTED (left, input) {
        unowned -= read_consumer(loading, group);
    }
    if (loading->type >= RDB_STREAM_5)
        unowned -= read_owned(loading, group, NULL);
    require(loading, !unowned, "pending entry has no consumer");
}

static void read_producers(struct stream_loading *loading) {
    struct rdb_input *input = loading->input;
    uint64_t seconds = rdb_read_length(input), limit = rdb_read_length(input);
    require(loading, seconds && seconds < IDMP_SETTING_MAX && limit && limit < IDMP_SETTING_MAX,
            "IDMP settings are out of range");
    struct stream_extras *extras = stream_writable_extras(loading->stream);
    extras->idmp_duration_seconds = seconds;
    extras->idmp_limit = limit;
    EACH_COUNTED (producers, input) {
        struct slice producer = rdb_read_kept_string(input, &loading->name);
        may_keep(loading, NAMED_BYTES + producer.length);
        EACH_COUNTED (iids, input) {
            struct slice iid = rdb_read_kept_string(input, &loading->bytes);
            struct stream_id id = read_id(input);
            if (may_keep(loading, PENDING_BYTES + iid.length))
                stream_producers_record(loading->stream, producer, iid, id);
        }
    }
    extras->iids_added = rdb_read_length(input);
    extras->iids_duplicated = rdb_read_length(input);
    /* Redis writes settings for every stream. One that has never used them can go on to any server. */
    if (!extras->iids_added && !extras->producers.count && seconds == STREAM_IDMP_DEFAULT &&
        limit == STREAM_IDMP_DEFAULT)
        extras->idmp_duration_seconds = extras->idmp_limit = 0;
}

static struct stream_loading start(struct rdb_input *input, unsigned type, struct object **object) {
    struct buffer scratch = {.memory = input->memory, .kind = MEMORY_BUFFER};
    return (struct stream_loading){
        input, type, stream_open(input->memory, object), .names = scratch, .items = scratch, .pairs = scratch};
}

static void finish(struct stream_loading *loading) {
    rdb_string_free(loading->input, &loading->name);
    rdb_string_free(loading->input, &loading->bytes);
    buffer_free(&loading->names);
    buffer_free(&loading->items);
    buffer_free(&loading->pairs);
}

void rdb_stream_read_node(struct rdb_input *input, struct object **object) {
    struct stream_loading loading = start(input, RDB_STREAM_1, object);
    read_node(&loading);
    finish(&loading);
}

void rdb_stream_read_tail(struct rdb_input *input, unsigned type, struct object **object) {
    struct stream_loading loading = start(input, type, object);
    rdb_input_afford(input, STREAM_BYTES);
    read_counters(&loading);
    EACH_COUNTED (left, input)
        read_group(&loading);
    if (type >= RDB_STREAM_4)
        read_producers(&loading);
    stream_note_format(*object);
    finish(&loading);
}
