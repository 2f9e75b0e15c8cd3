#include "types/zset/run.h"

#include <assert.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a score's high bytes are its last");

enum {
    COUNT_BYTES = sizeof(uint16_t),
    SLOT_BYTES = sizeof(uint16_t),
    INDEX_BYTES = 1 + SLOT_BYTES, /* a tag and a slot */
};

size_t zset_run_find(const struct zset_run *run, struct slice member, uint32_t hash) {
    size_t index = zset_run_next_tagged(run, 0, hash);
    while (index < run->count && !slice_equal(zset_run_member(run, index), member))
        index = zset_run_next_tagged(run, index + 1, hash);
    return index;
}

static inline bool is_before(const struct zset_run *run, size_t index, const struct zset_bound *bound) {
    if (bound->by_score) {
        double score = zset_run_score(run, index);
        if (score != bound->score)
            return score < bound->score;
    }
    return bound->by_member ? zset_bound_follows_member(bound, zset_run_member(run, index)) : bound->after;
}

size_t zset_run_count_before(const struct zset_run *run, const struct zset_bound *bound) {
    size_t low = 0, high = run->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (is_before(run, middle, bound))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static unsigned dropped_bytes(double score) {
    uint64_t bits;
    memcpy(&bits, &score, sizeof bits);
    return (unsigned)__builtin_ctzll(bits | UINT64_C(1) << 63) / 8;
}

static size_t record_size(const struct zset_record *record) {
    size_t member_size = record->page == NO_PAGE ? record->member.length : sizeof(struct zset_large);
    return member_size + sizeof record->score - dropped_bytes(record->score);
}

size_t zset_run_size_with(size_t size, const struct zset_record *record) {
    return MAX(size, COUNT_BYTES) + INDEX_BYTES + record_size(record);
}

static void write_u16(uint8_t *to, size_t value) {
    memcpy(to, &(uint16_t){(uint16_t)value}, sizeof(uint16_t));
}

/* Moves the ends of `count` records, four at a time: no end leaves its 12 bits, so nothing carries between slots. */
static void shift_slots(uint8_t *slots, size_t count, ptrdiff_t distance) {
    uint64_t four, distances = (uint64_t)distance * UINT64_C(0x0001000100010001);
    for (; count >= 4; count -= 4, slots += sizeof four) {
        memcpy(&four, slots, sizeof four);
        four += distances;
        memcpy(slots, &four, sizeof four);
    }
    for (uint16_t slot; count > 0; count--, slots += sizeof slot) {
        memcpy(&slot, slots, sizeof slot);
        write_u16(slots, (size_t)(slot + distance));
    }
}

/* Returns the bits of its slot that describe it. */
static unsigned write_record(uint8_t *to, const struct zset_record *record) {
    struct zset_large large = {record->page, record->hash};
    bool is_large = record->page != NO_PAGE;
    struct slice member = is_large ? (struct slice){(const char *)&large, sizeof large} : record->member;
    unsigned dropped = dropped_bytes(record->score);
    memcpy(to, member.data, member.length);
    memcpy(to + member.length, (const char *)&record->score + dropped, sizeof record->score - dropped);
    return dropped << ZSET_SLOT_SCORE_SHIFT | (is_large ? ZSET_SLOT_LARGE : 0);
}

/* Where the tag, the slot and the record at one index are, from the start of a run. */
struct offsets {
    size_t tag, slot, record;
};

static struct offsets offsets_of(const struct zset_run *run, size_t index) {
    return (struct offsets){COUNT_BYTES + index, COUNT_BYTES + run->count + SLOT_BYTES * index,
                            COUNT_BYTES + INDEX_BYTES * run->count + zset_run_offset(run, index)};
}

size_t zset_run_insert(uint8_t *bytes, size_t size, size_t index, const struct zset_record *record) {
    struct zset_run run = zset_run_open(bytes, size, NULL);
    struct offsets at = offsets_of(&run, index);
    size_t added = record_size(record), end = zset_run_offset(&run, index) + added;
    size = MAX(size, COUNT_BYTES);
    CHECK(size + INDEX_BYTES + added <= ZSET_RUN_MAX_BYTES);
    memmove(bytes + at.record + INDEX_BYTES + added, bytes + at.record, size - at.record);
    memmove(bytes + at.slot + INDEX_BYTES, bytes + at.slot, at.record - at.slot);
    memmove(bytes + at.tag + 1, bytes + at.tag, at.slot - at.tag);
    write_u16(bytes, run.count + 1);
    bytes[at.tag] = (uint8_t)record->hash;
    write_u16(bytes + at.slot + 1, end | write_record(bytes + at.record + INDEX_BYTES, record));
    shift_slots(bytes + at.slot + INDEX_BYTES, run.count - index, (ptrdiff_t)added);
    return size + INDEX_BYTES + added;
}

void zset_run_write(uint8_t *to, const struct zset_record *records, size_t count) {
    uint8_t *tags = to + COUNT_BYTES, *slots = tags + count, *start = slots + SLOT_BYTES * count;
    write_u16(to, count);
    for (size_t i = 0, end = 0; i < count; i++) {
        unsigned description = write_record(start + end, &records[i]);
        end += record_size(&records[i]);
        tags[i] = (uint8_t)records[i].hash;
        write_u16(slots + SLOT_BYTES * i, end | description);
    }
}

size_t zset_run_cut(uint8_t *bytes, size_t size, size_t index, size_t count) {
    struct zset_run run = zset_run_open(bytes, size, NULL);
    if (count == run.count)
        return 0;
    struct offsets from = offsets_of(&run, index), to = offsets_of(&run, index + count);
    size_t removed = to.record - from.record;
    shift_slots(bytes + to.slot, run.count - index - count, -(ptrdiff_t)removed);
    write_u16(bytes, run.count - count);
    memmove(bytes + from.tag, bytes + to.tag, from.slot - to.tag);
    memmove(bytes + from.slot - count, bytes + to.slot, from.record - to.slot);
    memmove(bytes + from.record - INDEX_BYTES * count, bytes + to.record, size - to.record);
    return size - INDEX_BYTES * count - removed;
}

static uint8_t *append(uint8_t *to, const uint8_t *from, size_t size) {
    memcpy(to, from, size);
    return to + size;
}

size_t zset_run_join(uint8_t *to, const struct zset_run *low, const struct zset_run *high) {
    size_t low_size = zset_run_offset(low, low->count), high_size = zset_run_offset(high, high->count);
    write_u16(to, low->count + high->count);
    uint8_t *slots = append(append(to + COUNT_BYTES, low->tags, low->count), high->tags, high->count);
    uint8_t *high_slots = append(slots, low->slots, SLOT_BYTES * low->count);
    uint8_t *records = append(high_slots, high->slots, SLOT_BYTES * high->count);
    shift_slots(high_slots, high->count, (ptrdiff_t)low_size);
    return (size_t)(append(append(records, low->records, low_size), high->records, high_size) - to);
}
