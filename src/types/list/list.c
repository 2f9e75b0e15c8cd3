/*
 * A packed list is a 16-bit count and one run (list_run.h). A large one is a tree (list_tree.h) of leaves with a run
 * each (list_leaf.h). The operations here work on runs, whichever kind of list holds them.
 */
#include "types/list/list.h"

#include <assert.h>

#include "types/collection.h"
#include "types/list/leaf.h"

enum {
    COUNT_BYTES = sizeof(uint16_t),
    PACKED_MAX_BYTES = LEAF_MAX_BYTES,
    REPACK_BYTES = PACKED_MAX_BYTES / 2,
};

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer's payload is its first bytes");

/* An element on its way into a list, or being looked for. `item` may point into the struct. */
struct encoded {
    struct run_item item;
    struct slice text;
    int64_t integer;
    uint32_t page;
};

static void encode(struct encoded *encoded, struct slice text) {
    encoded->text = text;
    if (text.length > RUN_TEXT_MAX_BYTES) {
        encoded->item = (struct run_item){RUN_TAG_LARGE, &encoded->page};
    } else if (text.length && text.data[0] <= '9' && number_parse_integer(text, &encoded->integer)) {
        unsigned bytes = 8 - (unsigned)__builtin_clrsbll(encoded->integer) / 8;
        encoded->item = (struct run_item){bytes, &encoded->integer};
    } else {
        encoded->item = (struct run_item){RUN_TAG_TEXT + (unsigned)text.length, text.data};
    }
}

static uint32_t page_of(struct run_item item) {
    uint32_t page;
    memcpy(&page, item.payload, sizeof page);
    return page;
}

static struct slice large_element(const struct object *object, struct run_item item) {
    const struct pages *pages = object_external(object);
    return (struct slice){pages_read(pages, page_of(item)), pages_size(pages, page_of(item))};
}

static int64_t integer_of(struct run_item item) {
    const uint8_t *bytes = item.payload;
    uint64_t bits = bytes[item.tag - 1] & 0x80 ? UINT64_MAX : 0;
    for (unsigned i = item.tag; i > 0; i--)
        bits = bits << 8 | bytes[i - 1];
    return (int64_t)bits;
}

static bool matches(const struct object *object, struct run_item item, const struct encoded *wanted) {
    if (item.tag != wanted->item.tag)
        return false;
    if (item.tag == RUN_TAG_LARGE)
        return slice_equal(large_element(object, item), wanted->text);
    return memcmp(item.payload, wanted->item.payload, run_payload_size(item.tag)) == 0;
}

static struct run packed_run(const struct object *object) {
    struct slice value = object_value(object);
    struct run run = {.bytes = (const uint8_t *)value.data};
    if (value.length) {
        uint16_t count;
        memcpy(&count, value.data, COUNT_BYTES);
        run = (struct run){.bytes = run.bytes + COUNT_BYTES, .size = value.length - COUNT_BYTES, .count = count};
    }
    return run;
}

static inline struct run locate(const struct object *object, size_t index) {
    return object_is_external(object) ? leaf_locate(object_external(object), index) : packed_run(object);
}

size_t list_count(const struct object *object) {
    if (object_is_external(object))
        return ((const struct pages *)object_external(object))->count;
    return packed_run(object).count;
}

void list_read_from(struct list_reader *reader, const struct object *object, enum list_end from, size_t skipped) {
    size_t index = from == LIST_HEAD ? skipped : list_count(object) - skipped;
    reader->object = object;
    reader->from = from;
    reader->run = locate(object, index);
    reader->gap = run_seek(&reader->run, index);
}

static inline struct run_item next_item(struct list_reader *reader) {
    struct run *run = &reader->run;
    if (reader->from == LIST_HEAD) {
        if (UNLIKELY(!reader->gap.after)) {
            *run = locate(reader->object, run->first + run->count);
            reader->gap = run_first_gap(run);
        }
        return run_step_forward(run, &reader->gap);
    }
    if (UNLIKELY(!reader->gap.before)) {
        *run = locate(reader->object, run->first - 1);
        reader->gap = run_last_gap(run);
    }
    return run_step_back(run, &reader->gap);
}

struct slice list_next(struct list_reader *reader) {
    struct run_item item = next_item(reader);
    if (item.tag >= RUN_TAG_TEXT)
        return (struct slice){item.payload, item.tag - RUN_TAG_TEXT};
    if (item.tag == RUN_TAG_LARGE)
        return large_element(reader->object, item);
    return number_format_integer(reader->digits, integer_of(item));
}

size_t list_search(struct list_reader *reader, struct slice element, size_t limit) {
    struct encoded wanted;
    encode(&wanted, element);
    size_t passed = 0;
    while (passed < limit && !matches(reader->object, next_item(reader), &wanted))
        passed++;
    return passed;
}

/* As leaf_splice. An empty list has no count either. */
static uint8_t *packed_splice(struct memory *memory, struct object **object, struct run *run, size_t offset,
                              size_t removed, size_t added) {
    if (run->size == 0)
        object_splice(memory, object, 0, 0, COUNT_BYTES + added);
    else if (run->count == 0)
        object_splice(memory, object, 0, COUNT_BYTES + removed, 0);
    else
        object_splice(memory, object, COUNT_BYTES + offset, removed, added);
    run->size += added - removed;
    uint8_t *value = (uint8_t *)object_writable_value(*object);
    if (run->count == 0)
        return value;
    uint16_t count = (uint16_t)run->count;
    memcpy(value, &count, COUNT_BYTES);
    run->bytes = value + COUNT_BYTES;
    return value + COUNT_BYTES + offset;
}

/* Replaces the bytes from one gap to another, joints included. Set the run's new count first. */
static inline uint8_t *splice(struct memory *memory, struct object **object, struct run *run, struct run_gap from,
                              struct run_gap to, size_t added) {
    size_t removed = run_gap_end(to) - from.offset;
    if (run->page == NO_PAGE)
        return packed_splice(memory, object, run, from.offset, removed, added);
    return leaf_splice(object_external(*object), run, from.offset, removed, added);
}

static void unpack(struct memory *memory, struct object **object) {
    struct run packed = packed_run(*object);
    struct pages *pages = pages_create(memory);
    struct run leaf = leaf_create(pages, 0, packed.size);
    leaf.count = packed.count;
    memcpy(leaf_splice(pages, &leaf, 0, 0, packed.size), packed.bytes, packed.size);
    list_tree_init(pages, leaf.page, leaf.count);
    object_make_external(memory, object, pages);
}

static void repack_if_small(struct memory *memory, struct object **object) {
    if (!object_is_external(*object))
        return;
    struct pages *pages = object_external(*object);
    const struct list_root *root = list_root(pages);
    if (root->height > 0 || root->large_count > 0)
        return;
    struct run leaf = leaf_run(pages, root->top, 0);
    if (leaf.size > REPACK_BYTES)
        return;
    char *value = object_make_inline(memory, object, leaf.count ? COUNT_BYTES + leaf.size : 0);
    if (leaf.count) {
        uint16_t count = (uint16_t)leaf.count;
        memcpy(value, &count, COUNT_BYTES);
        memcpy(value + COUNT_BYTES, leaf.bytes, leaf.size);
    }
    while (!pages_free_some(pages, SIZE_MAX)) {
    }
}

/* Frees the pages of the large elements between two gaps. */
static inline void release_large(struct object *object, const struct run *run, struct run_gap from, struct run_gap to) {
    if (run->page == NO_PAGE)
        return;
    struct pages *pages = object_external(object);
    struct list_root *root = list_writable_root(pages);
    while (root->large_count > 0 && from.offset < to.offset) {
        struct run_item item = run_step_forward(run, &from);
        if (item.tag == RUN_TAG_LARGE) {
            pages_remove(pages, page_of(item));
            root->large_count--;
        }
    }
}

/* Removes the `count` elements between two gaps, and returns the gap that is left. Follow with finish_cuts. */
static inline struct run_gap cut(struct memory *memory, struct object **object, struct run *run, struct run_gap from,
                                 struct run_gap to, size_t count) {
    release_large(*object, run, from, to);
    run->count -= count;
    run_write_joint(splice(memory, object, run, from, to, run_joint_size(from.before, to.after)), from.before,
                    to.after);
    return (struct run_gap){from.offset, from.before, to.after};
}

static inline void finish_cuts(struct object *object, struct run *run, size_t count) {
    if (run->page == NO_PAGE)
        return;
    struct pages *pages = object_external(object);
    if (run->count == 0 && list_root(pages)->height > 0) {
        list_tree_remove(pages, run->first);
        return;
    }
    list_tree_recount(pages, run->page, run->first, -(int64_t)count);
    leaf_tidy(pages, run);
}

static size_t size_between(struct run_gap from, struct run_gap to, unsigned tag) {
    return run_joint_size(from.before, tag) + run_payload_size(tag) + run_joint_size(tag, to.after);
}

/* Puts the element in place of what is between two gaps, unless the run would be too long. */
static inline bool try_put(struct memory *memory, struct object **object, struct run *run, struct run_gap from,
                           struct run_gap to, struct run_item item) {
    size_t added = size_between(from, to, item.tag), payload_size = run_payload_size(item.tag);
    if (run->size - (run_gap_end(to) - from.offset) + added > LEAF_MAX_BYTES)
        return false;
    if (from.offset == to.offset)
        run->count++;
    else
        release_large(*object, run, from, to);
    uint8_t *at = run_write_joint(splice(memory, object, run, from, to, added), from.before, item.tag);
    memcpy(at, item.payload, payload_size);
    run_write_joint(at + payload_size, item.tag, to.after);
    return true;
}

/* Encodes an element that is to be stored, and gives a large one its page. */
static inline void prepare(struct memory *memory, struct object **object, struct encoded *encoded, struct slice text) {
    encode(encoded, text);
    if (LIKELY(encoded->item.tag != RUN_TAG_LARGE))
        return;
    if (!object_is_external(*object))
        unpack(memory, object);
    struct pages *pages = object_external(*object);
    encoded->page = pages_add(pages, text.length);
    memcpy(pages_write(pages, encoded->page), text.data, text.length);
    list_writable_root(pages)->large_count++;
}

/* For an element that does not fit in the run at `index`. */
static void insert_leaf(struct memory *memory, struct object **object, size_t index, struct run_item item) {
    if (!object_is_external(*object))
        unpack(memory, object);
    struct pages *pages = object_external(*object);
    struct run full = leaf_locate(pages, index);
    if (index > full.first && index < full.first + full.count)
        leaf_split(pages, &full, index);
    else
        leaf_trim(pages, &full);
    struct run_gap none = {0};
    struct run added = leaf_create(pages, index, size_between(none, none, item.tag));
    try_put(memory, object, &added, none, none, item);
    list_tree_insert(pages, added.page, index, 1);
    leaf_tidy(pages, &added);
}

static inline void insert_item(struct memory *memory, struct object **object, size_t index, struct run_item item) {
    struct run run = locate(*object, index);
    struct run_gap gap = run_seek(&run, index);
    if (UNLIKELY(!try_put(memory, object, &run, gap, gap, item)))
        insert_leaf(memory, object, index, item);
    else if (run.page != NO_PAGE)
        list_tree_recount(object_external(*object), run.page, run.first, 1);
}

void list_insert(struct memory *memory, struct object **object, size_t index, struct slice element) {
    struct encoded encoded;
    prepare(memory, object, &encoded, element);
    insert_item(memory, object, index, encoded.item);
}

void list_push(struct memory *memory, struct object **object, enum list_end end, struct slice element) {
    list_insert(memory, object, end == LIST_HEAD ? 0 : list_count(*object), element);
}

void list_set(struct memory *memory, struct object **object, size_t index, struct slice element) {
    struct encoded encoded;
    prepare(memory, object, &encoded, element);
    struct run run = locate(*object, index);
    struct run_gap from = run_seek(&run, index), to = from;
    run_step_forward(&run, &to);
    if (try_put(memory, object, &run, from, to, encoded.item)) {
        finish_cuts(*object, &run, 0);
    } else {
        cut(memory, object, &run, from, to, 1);
        finish_cuts(*object, &run, 1);
        insert_item(memory, object, index, encoded.item);
    }
    repack_if_small(memory, object);
}

void list_drop(struct memory *memory, struct object **object, enum list_end end, size_t count) {
    while (count > 0) {
        struct run run = locate(*object, end == LIST_HEAD ? 0 : list_count(*object));
        size_t taken = MIN(count, run.count);
        CHECK(taken > 0);
        if (end == LIST_HEAD)
            cut(memory, object, &run, run_first_gap(&run), run_seek(&run, taken), taken);
        else
            cut(memory, object, &run, run_seek(&run, run.first + run.count - taken), run_last_gap(&run), taken);
        finish_cuts(*object, &run, taken);
        count -= taken;
    }
    repack_if_small(memory, object);
}

/* Removes up to `limit` matches from what is left of the reader's run, and returns how many. */
static size_t cut_matches(struct memory *memory, struct object **object, struct list_reader *reader,
                          const struct encoded *wanted, size_t limit) {
    bool forward = reader->from == LIST_HEAD;
    struct run_gap *gap = &reader->gap;
    size_t removed = 0;
    while (removed < limit && (forward ? gap->after : gap->before)) {
        struct run_gap start = *gap;
        if (matches(*object, next_item(reader), wanted)) {
            *gap = cut(memory, object, &reader->run, forward ? start : *gap, forward ? *gap : start, 1);
            removed++;
        }
    }
    return removed;
}

size_t list_remove_equal(struct memory *memory, struct object **object, enum list_end from, struct slice element,
                         size_t limit) {
    struct encoded wanted;
    encode(&wanted, element);
    size_t removed = 0;
    for (size_t kept = 0; removed < limit && kept < list_count(*object);) {
        size_t count = list_count(*object), index = from == LIST_HEAD ? kept : count - 1 - kept;
        struct list_reader reader = {.object = *object, .from = from, .run = locate(*object, index)};
        struct run *run = &reader.run;
        reader.gap = run_seek(run, from == LIST_HEAD ? index : index + 1);
        kept = from == LIST_HEAD ? run->first + run->count : count - run->first;
        size_t cuts = cut_matches(memory, object, &reader, &wanted, limit - removed);
        if (cuts > 0)
            finish_cuts(*object, run, cuts);
        kept -= cuts;
        removed += cuts;
    }
    repack_if_small(memory, object);
    return removed;
}

static const char *encoding(const struct object *object) {
    return object_is_external(object) ? "quicklist" : "listpack";
}

static uint64_t walk(const struct object *object, uint64_t cursor, size_t limit, element_visitor *visit,
                     void *context) {
    size_t count = list_count(object);
    if (cursor >= count)
        return 0;
    size_t end = cursor + MIN(MAX(limit, 1), count - cursor);
    struct list_reader reader;
    list_read_from(&reader, object, LIST_HEAD, cursor);
    for (; cursor < end; cursor++)
        visit(context, &(struct element){.member = list_next(&reader), .deadline_ms = NO_DEADLINE});
    return end == count ? 0 : end;
}

static bool add(struct memory *memory, struct object **object, const struct element *element) {
    list_push(memory, object, LIST_TAIL, element->member);
    return true;
}

/* Appends as many elements as the last run has room for, up to a large one, and returns how many. */
static size_t fill_last_run(struct memory *memory, struct object **object, const struct element *elements,
                            size_t count) {
    size_t index = list_count(*object), taken = 0;
    struct run run = locate(*object, index);
    struct run_gap gap = run_seek(&run, index), end = gap;
    uint8_t bytes[LEAF_MAX_BYTES], *at = bytes;
    for (struct encoded encoded; taken < count; taken++) {
        encode(&encoded, elements[taken].member);
        unsigned tag = encoded.item.tag;
        if (tag == RUN_TAG_LARGE || gap.offset + (size_t)(at - bytes) + size_between(end, end, tag) > LEAF_MAX_BYTES)
            break;
        at = mempcpy(run_write_joint(at, end.before, tag), encoded.item.payload, run_payload_size(tag));
        end.before = tag;
    }
    if (!taken)
        return 0;
    size_t size = (size_t)(run_write_joint(at, end.before, 0) - bytes);
    run.count += taken;
    memcpy(splice(memory, object, &run, gap, gap, size), bytes, size);
    if (run.page != NO_PAGE)
        list_tree_recount(object_external(*object), run.page, run.first, (int64_t)taken);
    return taken;
}

static bool add_all(struct memory *memory, struct object **object, const struct element *elements, size_t count) {
    for (size_t done = 0; done < count;) {
        done += fill_last_run(memory, object, elements + done, count - done);
        if (done < count)
            add(memory, object, &elements[done++]);
    }
    return true;
}

static const struct collection_type collection = {
    .is_sequence = true, .count = list_count, .walk = walk, .add = add, .add_all = add_all};

const struct value_type list_type = {"list", &page_storage, encoding, &collection};
