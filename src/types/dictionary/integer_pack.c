#include "types/dictionary/integer_pack.h"

struct integers {
    const uint8_t *bytes;
    size_t width, count;
};

static struct integers integers_of(const struct object *set) {
    struct slice value = packed_elements(set);
    if (!value.length)
        return (struct integers){0};
    const uint8_t *bytes = (const uint8_t *)value.data;
    uint32_t width = bytes[0] - (uint32_t)INTEGER_PACK_MARK;
    return (struct integers){bytes + 1, width, (uint32_t)(value.length - 1) / width};
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are stored as their first bytes");

/* Loads the eight bytes that end with the integer, and shifts out those before it: at worst, the object's header. */
static int64_t load(struct integers integers, size_t index) {
    int64_t word;
    memcpy(&word, integers.bytes + (index + 1) * integers.width - sizeof word, sizeof word);
    return word >> (8 * (sizeof word - integers.width));
}

static size_t width_of(int64_t number) {
    return sizeof number - (size_t)__builtin_clrsbll(number) / 8;
}

size_t integer_pack_count(const struct object *set) {
    return integers_of(set).count;
}

int64_t integer_pack_at(const struct object *set, size_t index) {
    return load(integers_of(set), index);
}

bool integer_pack_find(const struct object *set, int64_t number, size_t *index) {
    struct integers integers = integers_of(set);
    size_t low = 0, high = integers.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (load(integers, middle) < number)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < integers.count && load(integers, low) == number;
}

size_t integer_pack_take(struct memory *memory, struct object **set, int64_t numbers[INTEGER_PACK_MAX_COUNT]) {
    struct integers integers = integers_of(*set);
    for (size_t i = 0; i < integers.count; i++)
        numbers[i] = load(integers, i);
    object_splice(memory, set, 0, packed_elements(*set).length, 0);
    return integers.count;
}

static void write_all(struct memory *memory, struct object **set, const int64_t *numbers, size_t count, size_t width) {
    char *to = object_splice(memory, set, 0, 0, 1 + count * width);
    *to++ = (char)(INTEGER_PACK_MARK + width);
    for (size_t i = 0; i < count; i++)
        to = mempcpy(to, &numbers[i], width);
}

static void widen(struct memory *memory, struct object **set, size_t width) {
    int64_t numbers[INTEGER_PACK_MAX_COUNT];
    size_t count = packed_elements(*set).length ? integer_pack_take(memory, set, numbers) : 0;
    write_all(memory, set, numbers, count, width);
}

bool integer_pack_fill(struct memory *memory, struct object **set, const int64_t *numbers, size_t count) {
    if (!count || count > INTEGER_PACK_MAX_COUNT)
        return false;
    for (size_t i = 1; i < count; i++) {
        if (numbers[i - 1] >= numbers[i])
            return false;
    }
    write_all(memory, set, numbers, count, MAX(width_of(numbers[0]), width_of(numbers[count - 1])));
    return true;
}

void integer_pack_insert(struct memory *memory, struct object **set, size_t index, int64_t number) {
    struct integers integers = integers_of(*set);
    CHECK(integers.count < INTEGER_PACK_MAX_COUNT);
    size_t width = MAX(integers.width, width_of(number));
    if (width > integers.width)
        widen(memory, set, width);
    memcpy(object_splice(memory, set, 1 + index * width, 0, width), &number, width);
}

void integer_pack_remove(struct memory *memory, struct object **set, size_t index) {
    struct integers integers = integers_of(*set);
    if (integers.count > 1)
        object_splice(memory, set, 1 + index * integers.width, integers.width, 0);
    else
        object_splice(memory, set, 0, 1 + integers.width, 0);
}
