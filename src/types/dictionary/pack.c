#include "types/dictionary/pack.h"

/* A write moves the whole pack, which bounds its size. Long strings stay only while pages would cost much more. */
enum {
    PACK_MAX_BYTES = 16384,
    PACK_MAX_BYTES_WITH_LONG_STRING = 2048,
    EARLIEST_AT = sizeof(uint16_t),
    NOT_FOUND = 0
};

size_t dictionary_pack_count(const struct object *object) {
    struct slice value = packed_elements(object);
    uint16_t count = 0;
    if (value.length)
        memcpy(&count, value.data, sizeof count);
    return count;
}

static void set_count(struct object *object, size_t count) {
    memcpy(object_writable_value(object), &(uint16_t){(uint16_t)count}, sizeof(uint16_t));
}

int64_t dictionary_pack_earliest_deadline(const struct object *object) {
    int64_t deadline_ms = NO_DEADLINE;
    if (object_has_timed_fields(object))
        memcpy(&deadline_ms, packed_elements(object).data + EARLIEST_AT, sizeof deadline_ms);
    return deadline_ms;
}

static int64_t find_earliest_deadline(const struct object *object, int64_t least_possible_ms) {
    int64_t earliest_ms = NO_DEADLINE;
    size_t end = packed_elements(object).length;
    for (size_t offset = dictionary_pack_start(object); offset < end && earliest_ms > least_possible_ms;) {
        struct record record = dictionary_pack_record(object, offset);
        earliest_ms = MIN(earliest_ms, record.element.deadline_ms);
        offset += record.size;
    }
    return earliest_ms;
}

/* Keeps the header true after one record's deadline has changed. */
static void note_deadline(struct memory *memory, struct object **object, int64_t old_ms, int64_t new_ms) {
    if (LIKELY(old_ms == new_ms))
        return;
    int64_t before_ms = dictionary_pack_earliest_deadline(*object), after_ms = MIN(before_ms, new_ms);
    if (old_ms == before_ms && new_ms > old_ms)
        after_ms = find_earliest_deadline(*object, before_ms);
    if (after_ms == before_ms)
        return;
    size_t size = record_deadline_size(after_ms);
    memcpy(object_splice(memory, object, EARLIEST_AT, record_deadline_size(before_ms), size), &after_ms, size);
    (*object)->flags = (uint8_t)(((*object)->flags & ~OBJECT_VARIANT) | (size ? OBJECT_VARIANT : 0));
}

/* Names tend to differ at their end. */
static inline bool same_member(struct slice a, struct slice b) {
    return a.length == b.length && (!a.length || a.data[a.length - 1] == b.data[a.length - 1]) && slice_equal(a, b);
}

/* Returns the record's offset. */
static inline size_t locate(const struct object *object, struct slice member, struct record *found) {
    struct slice value = packed_elements(object);
    bool has_values = object_type(object) == TYPE_HASH;
    for (size_t offset = dictionary_pack_start(object); offset < value.length;) {
        struct record record = record_read((const uint8_t *)value.data + offset, has_values, NULL);
        if (same_member(record.element.member, member)) {
            *found = record;
            return offset;
        }
        offset += record.size;
    }
    return NOT_FOUND;
}

bool dictionary_pack_find(const struct object *object, struct slice member, struct element *element) {
    struct record record;
    if (locate(object, member, &record) == NOT_FOUND)
        return false;
    *element = record.element;
    return true;
}

static inline size_t max_bytes_with(const struct record *record) {
    bool is_long = MAX(record->element.member.length, record->element.value.length) > PACK_SHORT_STRING_BYTES;
    return is_long ? PACK_MAX_BYTES_WITH_LONG_STRING : PACK_MAX_BYTES;
}

static bool fits(const struct object *object, const struct record *record, size_t replaced_size) {
    size_t size = packed_elements(object).length - replaced_size + record->size;
    return record->size <= replaced_size || size <= max_bytes_with(record);
}

static enum put_result append(struct memory *memory, struct object **object, const struct record *record) {
    bool has_values = object_type(*object) == TYPE_HASH;
    size_t count = dictionary_pack_count(*object), header_size = count ? 0 : dictionary_pack_start(*object);
    if (count == (has_values ? PACK_MAX_FIELDS : PACK_MAX_MEMBERS) || !fits(*object, record, 0))
        return PUT_TOO_LARGE;
    char *gap = object_splice(memory, object, packed_elements(*object).length, 0, header_size + record->size);
    record_write((uint8_t *)gap + header_size, record, has_values);
    set_count(*object, count + 1);
    note_deadline(memory, object, NO_DEADLINE, record->element.deadline_ms);
    return PUT_ADDED;
}

enum put_result dictionary_pack_put(struct memory *memory, struct object **object, const struct element *element,
                                    bool replaces) {
    bool has_values = object_type(*object) == TYPE_HASH;
    struct record old, record = record_of(element, has_values, (struct spill){0});
    size_t offset = locate(*object, element->member, &old);
    if (offset == NOT_FOUND)
        return append(memory, object, &record);
    if (!replaces)
        return PUT_PRESENT;
    if (!fits(*object, &record, old.size))
        return PUT_TOO_LARGE;
    char *at = record.size == old.size ? object_writable_value(*object) + offset
                                       : object_splice(memory, object, offset, old.size, record.size);
    record_write((uint8_t *)at, &record, has_values);
    note_deadline(memory, object, old.element.deadline_ms, record.element.deadline_ms);
    return PUT_PRESENT;
}

enum put_result dictionary_pack_fill(struct memory *memory, struct object **object, const struct element *elements,
                                     size_t count) {
    bool has_values = object_type(*object) == TYPE_HASH;
    if (count > (has_values ? PACK_MAX_FIELDS : PACK_MAX_MEMBERS))
        return PUT_TOO_LARGE;
    size_t size = EARLIEST_AT;
    int64_t earliest_ms = NO_DEADLINE;
    for (size_t i = 0; i < count; i++) {
        struct record record = record_of(&elements[i], has_values, (struct spill){0});
        earliest_ms = MIN(earliest_ms, record.element.deadline_ms);
        size += record.size;
        if (size > max_bytes_with(&record))
            return PUT_TOO_LARGE;
    }
    if (!collection_members_differ(elements, count))
        return PUT_PRESENT;
    uint8_t *to = (uint8_t *)object_splice(memory, object, 0, 0, size) + EARLIEST_AT;
    for (size_t i = 0; i < count; i++) {
        struct record record = record_of(&elements[i], has_values, (struct spill){0});
        record_write(to, &record, has_values);
        to += record.size;
    }
    set_count(*object, count);
    note_deadline(memory, object, NO_DEADLINE, earliest_ms);
    return PUT_ADDED;
}

void dictionary_pack_set_deadline(struct memory *memory, struct object **object, struct slice member,
                                  int64_t deadline_ms) {
    struct record old;
    size_t offset = locate(*object, member, &old);
    CHECK(offset != NOT_FOUND);
    size_t removed = record_deadline_size(old.element.deadline_ms), added = record_deadline_size(deadline_ms);
    if (removed != added)
        object_splice(memory, object, offset + old.size - removed, removed, added);
    record_write_deadline((uint8_t *)object_writable_value(*object) + offset, old.size - removed + added, deadline_ms);
    note_deadline(memory, object, old.element.deadline_ms, deadline_ms);
}

bool dictionary_pack_remove(struct memory *memory, struct object **object, struct slice member) {
    struct record old;
    size_t offset = locate(*object, member, &old), count = dictionary_pack_count(*object);
    if (offset == NOT_FOUND)
        return false;
    if (count == 1) {
        object_splice(memory, object, 0, offset + old.size, 0);
        object_set_variant(*object, object_has_timed_members(*object));
        return true;
    }
    object_splice(memory, object, offset, old.size, 0);
    set_count(*object, count - 1);
    note_deadline(memory, object, old.element.deadline_ms, NO_DEADLINE);
    return true;
}
