#include "commands/hyperloglog/sketch.h"

#include <math.h>

enum {
    ENCODING_AT = 4,
    ENCODING_DENSE = 0,
    ENCODING_SPARSE = 1,
    COUNT_AT = 8,
    STALE_AT = 15,
    STALE_BIT = 0x80,

    INDEX_BITS = 14,
    RANK_BITS = 64 - INDEX_BITS,
    REGISTER_BITS = 6,
    REGISTER_MASK = (1 << REGISTER_BITS) - 1,

    VALUE_RUN_BIT = 0x80,
    LONG_RUN_BIT = 0x40,
    SHORT_RUN_MAX = 64,
    VALUE_RUN_MAX = 4,
    SPARSE_VALUE_MAX = 32,
    /* A changed run becomes up to three, which may join those on either side. */
    RUNS_TO_JOIN = 5,
};

/* Appleby's MurmurHash64A, with the seed that is part of the format. */
static uint64_t murmur(struct slice bytes) {
    const uint64_t multiplier = 0xc6a4a7935bd1e995U, seed = 0xadc83b19U;
    const unsigned shift = 47;
    uint64_t hash = seed ^ (bytes.length * multiplier), word;
    size_t at = 0;
    for (; at + sizeof word <= bytes.length; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        word *= multiplier;
        hash = (hash ^ (word ^ word >> shift) * multiplier) * multiplier;
    }
    if (at < bytes.length) {
        word = 0;
        memcpy(&word, bytes.data + at, bytes.length - at);
        hash = (hash ^ word) * multiplier;
    }
    hash = (hash ^ hash >> shift) * multiplier;
    return hash ^ hash >> shift;
}

struct observation sketch_observe(struct slice element) {
    uint64_t hash = murmur(element);
    return (struct observation){hash & (SKETCH_REGISTERS - 1),
                                1 + (unsigned)__builtin_ctzll(hash >> INDEX_BITS | (uint64_t)1 << RANK_BITS)};
}

bool sketch_has_header(struct slice string) {
    if (string.length < SKETCH_HEADER_BYTES || !slice_starts_with(string, SLICE("HYLL")))
        return false;
    return sketch_is_dense(string) ? string.length == SKETCH_DENSE_BYTES : string.data[ENCODING_AT] == ENCODING_SPARSE;
}

bool sketch_is_dense(struct slice string) {
    return string.data[ENCODING_AT] == ENCODING_DENSE;
}

bool sketch_cached_count(struct slice string, uint64_t *count) {
    memcpy(count, string.data + COUNT_AT, sizeof *count);
    return !(string.data[STALE_AT] & STALE_BIT);
}

void sketch_cache_count(uint8_t *bytes, uint64_t count) {
    memcpy(bytes + COUNT_AT, &count, sizeof count);
}

void sketch_mark_stale(uint8_t *bytes) {
    bytes[STALE_AT] |= STALE_BIT;
}

/* Four registers share three bytes. */
static size_t group_offset(unsigned index) {
    return SKETCH_HEADER_BYTES + (size_t)index / 4 * 3;
}

static uint32_t read_group(const uint8_t *group) {
    return group[0] | (uint32_t)group[1] << 8 | (uint32_t)group[2] << 16;
}

unsigned sketch_dense_get(const uint8_t *bytes, unsigned index) {
    return read_group(bytes + group_offset(index)) >> index % 4 * REGISTER_BITS & REGISTER_MASK;
}

void sketch_dense_set(uint8_t *bytes, unsigned index, unsigned value) {
    uint8_t *at = bytes + group_offset(index);
    unsigned shift = index % 4 * REGISTER_BITS;
    uint32_t group = (read_group(at) & ~((uint32_t)REGISTER_MASK << shift)) | value << shift;
    memcpy(at, &group, 3);
}

struct sparse_run {
    unsigned value, count;
    size_t size; /* 0 at the end of the string, or if that cuts the run short */
};

static inline struct sparse_run run_at(struct slice string, size_t at) {
    if (at >= string.length)
        return (struct sparse_run){0};
    const uint8_t *code = (const uint8_t *)string.data + at;
    if (code[0] & VALUE_RUN_BIT)
        return (struct sparse_run){(code[0] >> 2 & 31U) + 1, (code[0] & 3U) + 1, 1};
    if (!(code[0] & LONG_RUN_BIT))
        return (struct sparse_run){0, code[0] + 1U, 1};
    if (at + 1 == string.length)
        return (struct sparse_run){0};
    return (struct sparse_run){0, ((code[0] & 63U) << 8 | code[1]) + 1, 2};
}

/* Returns the end of what it wrote, which is nothing for a count of 0. */
static uint8_t *write_run(uint8_t *to, unsigned value, unsigned count) {
    if (count == 0)
        return to;
    if (value) {
        *to++ = (uint8_t)(VALUE_RUN_BIT | (value - 1) << 2 | (count - 1));
        return to;
    }
    if (count > SHORT_RUN_MAX)
        *to++ = (uint8_t)(LONG_RUN_BIT | (count - 1) >> 8);
    *to++ = (uint8_t)(count - 1);
    return to;
}

static void merge_dense(const uint8_t *bytes, struct registers *registers) {
    for (unsigned index = 0; index < SKETCH_REGISTERS; index += 4) {
        uint32_t group = read_group(bytes + group_offset(index));
        uint8_t *values = registers->values + index;
        values[0] = MAX(values[0], group & REGISTER_MASK);
        values[1] = MAX(values[1], group >> REGISTER_BITS & REGISTER_MASK);
        values[2] = MAX(values[2], group >> 2 * REGISTER_BITS & REGISTER_MASK);
        values[3] = MAX(values[3], group >> 3 * REGISTER_BITS);
    }
}

bool sketch_merge_into(struct slice string, struct registers *registers) {
    if (sketch_is_dense(string)) {
        merge_dense((const uint8_t *)string.data, registers);
        return true;
    }
    unsigned index = 0;
    for (size_t at = SKETCH_HEADER_BYTES; at < string.length;) {
        struct sparse_run run = run_at(string, at);
        if (!run.size || run.count > SKETCH_REGISTERS - index)
            return false;
        for (unsigned i = index; run.value && i < index + run.count; i++)
            registers->values[i] = MAX(registers->values[i], run.value);
        index += run.count;
        at += run.size;
    }
    return index == SKETCH_REGISTERS;
}

/* The estimator is that of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches". Sigma corrects for
   the share of registers that are empty, and tau for the share that are full. */
static double sigma(double share) {
    if (share == 1)
        return INFINITY;
    double sum = share, weight = 1, before = -1;
    while (sum != before) {
        before = sum;
        share *= share;
        sum += share * weight;
        weight *= 2;
    }
    return sum;
}

static double tau(double share) {
    if (share == 0 || share == 1)
        return 0;
    double sum = 1 - share, weight = 1, before = -1;
    while (sum != before) {
        before = sum;
        share = sqrt(share);
        weight /= 2;
        sum -= (1 - share) * (1 - share) * weight;
    }
    return sum / 3;
}

uint64_t sketch_estimate(const struct registers *registers) {
    /* Four tallies, so that equal neighbours do not wait for each other. */
    unsigned tallies[4][REGISTER_MASK + 1] = {0}, *histogram = tallies[0];
    for (size_t i = 0; i < SKETCH_REGISTERS; i++)
        tallies[i % 4][registers->values[i]]++;
    for (size_t value = 0; value <= REGISTER_MASK; value++)
        histogram[value] += tallies[1][value] + tallies[2][value] + tallies[3][value];
    const double size = SKETCH_REGISTERS, alpha = 0.5 / M_LN2;
    double sum = size * tau((size - histogram[RANK_BITS + 1]) / size);
    for (size_t value = RANK_BITS; value > 0; value--)
        sum = (sum + histogram[value]) / 2;
    sum += size * sigma(histogram[0] / size);
    return (uint64_t)llround(alpha * size * size / sum);
}

void sketch_describe_runs(struct slice string, struct text *to) {
    struct sparse_run run;
    for (size_t at = SKETCH_HEADER_BYTES; (run = run_at(string, at)).size; at += run.size) {
        const char *gap = at == SKETCH_HEADER_BYTES ? "" : " ";
        if (run.value)
            text_printf(to, "%sv:%u,%u", gap, run.value, run.count);
        else
            text_printf(to, "%s%c:%u", gap, run.size == 1 ? 'z' : 'Z', run.count);
    }
}

void sketch_init(struct sketch *sketch) {
    static const uint8_t header[SKETCH_HEADER_BYTES] = {'H', 'Y', 'L', 'L', ENCODING_SPARSE};
    memcpy(sketch->bytes, header, sizeof header);
    sketch->length = (size_t)(write_run(sketch->bytes + sizeof header, 0, SKETCH_REGISTERS) - sketch->bytes);
}

bool sketch_copy(struct sketch *sketch, struct slice string) {
    if (string.length > sizeof sketch->bytes)
        return false;
    memcpy(sketch->bytes, string.data, string.length);
    sketch->length = string.length;
    return true;
}

bool sketch_make_dense(struct sketch *sketch) {
    if (sketch_is_dense(sketch_slice(sketch)))
        return true;
    struct registers registers = {0};
    if (!sketch_merge_into(sketch_slice(sketch), &registers))
        return false;
    sketch->bytes[ENCODING_AT] = ENCODING_DENSE;
    sketch->length = SKETCH_DENSE_BYTES;
    memset(sketch->bytes + SKETCH_HEADER_BYTES, 0, SKETCH_DENSE_BYTES - SKETCH_HEADER_BYTES);
    for (unsigned index = 0; index < SKETCH_REGISTERS; index++)
        sketch_dense_set(sketch->bytes, index, registers.values[index]);
    return true;
}

static void splice(struct sketch *sketch, size_t at, size_t removed, const uint8_t *added, const uint8_t *added_end) {
    size_t size = (size_t)(added_end - added);
    memmove(sketch->bytes + at + size, sketch->bytes + at + removed, sketch->length - at - removed);
    memcpy(sketch->bytes + at, added, size);
    sketch->length += size - removed;
}

static void join_equal_runs(struct sketch *sketch, size_t at) {
    for (int i = 0; i < RUNS_TO_JOIN; i++) {
        struct sparse_run run = run_at(sketch_slice(sketch), at), next = run_at(sketch_slice(sketch), at + run.size);
        uint8_t joined[1];
        if (run.value && run.value == next.value && run.count + next.count <= VALUE_RUN_MAX)
            splice(sketch, at, 2, joined, write_run(joined, run.value, run.count + next.count));
        else
            at += run.size;
    }
}

static enum sketch_outcome raise_dense(struct sketch *sketch, struct observation observation) {
    if (!sketch_make_dense(sketch))
        return SKETCH_CORRUPT;
    if (sketch_dense_get(sketch->bytes, observation.index) >= observation.value)
        return SKETCH_UNCHANGED;
    sketch_dense_set(sketch->bytes, observation.index, observation.value);
    return SKETCH_CHANGED;
}

enum sketch_outcome sketch_raise(struct sketch *sketch, struct observation observation, size_t sparse_max_bytes) {
    if (sketch_is_dense(sketch_slice(sketch)) || observation.value > SPARSE_VALUE_MAX)
        return raise_dense(sketch, observation);
    size_t at = SKETCH_HEADER_BYTES, previous_at = at;
    unsigned before = observation.index;
    struct sparse_run run;
    for (; (run = run_at(sketch_slice(sketch), at)).size && run.count <= before; at += run.size) {
        before -= run.count;
        previous_at = at;
    }
    if (!run.size)
        return SKETCH_CORRUPT;
    if (run.value >= observation.value)
        return SKETCH_UNCHANGED;
    uint8_t runs[5], *end = write_run(runs, run.value, before);
    end = write_run(write_run(end, observation.value, 1), run.value, run.count - before - 1);
    size_t length = sketch->length + (size_t)(end - runs) - run.size;
    if (length > sketch->length && length > MIN(sparse_max_bytes, sizeof sketch->bytes))
        return raise_dense(sketch, observation);
    splice(sketch, at, run.size, runs, end);
    join_equal_runs(sketch, previous_at);
    return SKETCH_CHANGED;
}
