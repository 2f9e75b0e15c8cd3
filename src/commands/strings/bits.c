/* The commands that treat a string as an array of bits. Bit 0 is the highest bit of the first byte. */
#include "base/number.h"
#include "commands/common/plain_effects.h"
#include "commands/installers.h"
#include "commands/strings/strings.h"
#include "keyspace/room.h"
#include "runtime/quota_check.h"

/* The choice is made while the program is being loaded, before ThreadSanitizer can be called. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define USING_POPCNT_IF_PRESENT __attribute__((target_clones("popcnt", "default")))
#else
#define USING_POPCNT_IF_PRESENT
#endif

static uint8_t mask_of(uint64_t offset) {
    return (uint8_t)(0x80 >> offset % 8);
}

static bool bit_at(struct slice value, uint64_t offset) {
    return offset / 8 < value.length && (uint8_t)value.data[offset / 8] & mask_of(offset);
}

static uint64_t word_at(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

bool strings_parse_bit_offset(struct call *call, struct slice text, unsigned field_bits, uint64_t *offset) {
    int64_t number, scale = 1;
    if (field_bits && text.length && text.data[0] == '#') {
        text = (struct slice){text.data + 1, text.length - 1};
        scale = field_bits;
    }
    if (!number_parse_integer(text, &number) || __builtin_mul_overflow(number, scale, &number) || number < 0 ||
        (uint64_t)number / 8 >= strings_max_bytes(call)) {
        call_error(call, "ERR bit offset is not an integer or out of range");
        return false;
    }
    *offset = (uint64_t)number;
    return true;
}

static void run_getbit(struct call *call) {
    uint64_t offset;
    struct entry entry;
    if (strings_parse_bit_offset(call, call->argv[2], 0, &offset) &&
        call_read(call, call->argv[1], TYPE_STRING, &entry))
        reply_integer(call->out, bit_at(strings_value_of(&entry), offset));
}

static void run_setbit(struct call *call) {
    uint64_t offset;
    int64_t bit;
    struct entry entry;
    if (!strings_parse_bit_offset(call, call->argv[2], 0, &offset) ||
        !call_integer_between(call, call->argv[3], 0, 1, &bit, "ERR bit is not an integer or out of range") ||
        !call_write(call, call->argv[1], TYPE_STRING, &entry) || !strings_reserve(call, &entry, offset / 8 + 1))
        return;
    struct slice value = strings_value_of(&entry);
    bool old = bit_at(value, offset);
    if (old != bit || offset / 8 >= value.length) {
        uint8_t *bytes = (uint8_t *)strings_edit(call, &entry, offset / 8 + 1);
        bytes[offset / 8] ^= old != bit ? mask_of(offset) : 0;
        call_commit(call, &entry, CHANGE_STRING, "setbit");
    }
    reply_integer(call->out, old);
}

/* "[start [end [BYTE|BIT]]]", inclusive. */
struct bit_range {
    int64_t first, last;
    bool has_end, in_bits;
};

static bool parse_range(struct call *call, size_t at, struct bit_range *range) {
    size_t count = call->argc - at;
    const struct slice *words = call->argv + at;
    *range = (struct bit_range){.last = -1, .has_end = count >= 2, .in_bits = count == 3 && slice_is(words[2], "bit")};
    if (count > 3 || (count == 3 && !range->in_bits && !slice_is(words[2], "byte"))) {
        call_syntax_error(call);
        return false;
    }
    return (count < 1 || call_integer(call, words[0], &range->first, NULL)) &&
           (count < 2 || call_integer(call, words[1], &range->last, NULL));
}

/* Gives the bits from `*start` to just before `*end`. False when there are none. */
static bool resolve_range(struct bit_range range, struct slice value, uint64_t *start, uint64_t *end) {
    if (!strings_clamp_range(&range.first, &range.last, (int64_t)value.length * (range.in_bits ? 8 : 1)))
        return false;
    uint64_t unit_bits = range.in_bits ? 1 : 8;
    *start = (uint64_t)range.first * unit_bits;
    *end = ((uint64_t)range.last + 1) * unit_bits;
    return true;
}

USING_POPCNT_IF_PRESENT static uint64_t count_ones(struct slice value, uint64_t at, uint64_t end) {
    uint64_t count = 0;
    for (; at < end && at % 8; at++)
        count += bit_at(value, at);
    for (; end - at >= 64; at += 64)
        count += (uint64_t)__builtin_popcountll(word_at(value.data + at / 8));
    for (; at < end; at++)
        count += bit_at(value, at);
    return count;
}

static void run_bitcount(struct call *call) {
    struct bit_range range;
    struct entry entry;
    if (!parse_range(call, 2, &range) || !call_read(call, call->argv[1], TYPE_STRING, &entry))
        return;
    struct slice value = strings_value_of(&entry);
    uint64_t start, end;
    bool is_reversed = range.first < 0 && range.first > range.last;
    bool is_empty = is_reversed || !resolve_range(range, value, &start, &end);
    reply_integer(call->out, is_empty ? 0 : (int64_t)count_ones(value, start, end));
}

/* Returns `end` when there is none. */
static uint64_t find_bit(struct slice value, bool bit, uint64_t at, uint64_t end) {
    uint64_t without = bit ? 0 : UINT64_MAX;
    while (at < end && bit_at(value, at) != bit) {
        at++;
        while (at % 8 == 0 && end - at >= 64 && word_at(value.data + at / 8) == without)
            at += 64;
    }
    return at;
}

/* Unless the range has an end, the string counts as followed by zeros. */
static int64_t position_of(const struct entry *entry, bool bit, struct bit_range range) {
    if (!entry->object)
        return bit ? -1 : 0;
    struct slice value = string_value(entry->object);
    uint64_t start, end;
    if (!resolve_range(range, value, &start, &end))
        return -1;
    uint64_t found = find_bit(value, bit, start, end);
    return found == end && (bit || range.has_end) ? -1 : (int64_t)found;
}

static void run_bitpos(struct call *call) {
    int64_t bit;
    if (!call_integer(call, call->argv[2], &bit, NULL))
        return;
    if (bit != 0 && bit != 1) {
        call_error(call, "ERR The bit argument must be 1 or 0.");
        return;
    }
    struct bit_range range;
    struct entry entry;
    if (parse_range(call, 3, &range) && call_read(call, call->argv[1], TYPE_STRING, &entry))
        reply_integer(call->out, position_of(&entry, bit, range));
}

enum bit_operation {
    BIT_AND,
    BIT_OR,
    BIT_XOR,
    BIT_NOT,
    /* From here on only Redis 8 has them. */
    BIT_DIFF,  /* in the first source and in no other */
    BIT_DIFF1, /* in another but not in the first */
    BIT_ANDOR, /* in the first and in another */
    BIT_ONE,   /* in exactly one */
    BIT_OPERATION_COUNT
};

enum {
    BITOP_FIRST_SOURCE = 3
};

typedef uint8_t byte_vector __attribute__((vector_size(16)));

/* Up to one vector of bytes. Inlined, so that a whole vector takes one load and one store. */
static inline __attribute__((always_inline)) void combine_piece(enum bit_operation operation, char *to,
                                                                const char *from, size_t size) {
    byte_vector left = {0}, right = {0};
    memcpy(&left, to, size);
    memcpy(&right, from, size);
    if (operation == BIT_AND)
        left &= right;
    else if (operation == BIT_OR)
        left |= right;
    else if (operation == BIT_DIFF)
        left = right & ~left;
    else if (operation == BIT_DIFF1)
        left &= ~right;
    else
        left = operation == BIT_XOR ? left ^ right : ~right;
    memcpy(to, &left, size);
}

static void combine(enum bit_operation operation, char *to, struct slice from) {
    size_t done = 0;
    for (; from.length - done >= sizeof(byte_vector); done += sizeof(byte_vector))
        combine_piece(operation, to + done, from.data + done, sizeof(byte_vector));
    combine_piece(operation, to + done, from.data + done, from.length - done);
}

static struct slice source_at(struct call *call, size_t argument) {
    struct entry entry;
    keyspace_find(call->keyspace, call->client->db, call->argv[argument], FIND_QUIETLY, &entry);
    return strings_value_of(&entry);
}

/* Each of these three fills `length` bytes, which start as zeros. */
static void combine_in_turn(struct call *call, enum bit_operation operation, char *bytes, size_t length) {
    for (size_t i = BITOP_FIRST_SOURCE; i < call->argc; i++) {
        struct slice source = source_at(call, i);
        combine(i == BITOP_FIRST_SOURCE && operation != BIT_NOT ? BIT_OR : operation, bytes, source);
        if (operation == BIT_AND && source.length < length) {
            memset(bytes + source.length, 0, length - source.length);
            length = source.length;
        }
    }
}

static void combine_first_with_rest(struct call *call, enum bit_operation operation, char *bytes, size_t length) {
    for (size_t i = BITOP_FIRST_SOURCE + 1; i < call->argc; i++)
        combine(BIT_OR, bytes, source_at(call, i));
    struct slice first = source_at(call, BITOP_FIRST_SOURCE);
    combine(operation == BIT_ANDOR ? BIT_AND : operation, bytes, first);
    if (operation != BIT_DIFF1)
        memset(bytes + first.length, 0, length - first.length);
}

static void combine_exclusively(struct call *call, char *bytes, size_t length) {
    char *repeated = memory_allocate_zeroed(call->memory, length);
    for (size_t i = BITOP_FIRST_SOURCE; i < call->argc; i++) {
        struct slice source = source_at(call, i);
        for (size_t at = 0; at < source.length; at++)
            repeated[at] = (char)(repeated[at] | (bytes[at] & source.data[at]));
        combine(BIT_OR, bytes, source);
    }
    combine(BIT_DIFF1, bytes, (struct slice){repeated, length});
    memory_free(call->memory, repeated);
}

static struct object *compute(struct call *call, enum bit_operation operation, size_t length) {
    struct object *result = string_create(call->memory, call->argv[2], SLICE(""), NO_DEADLINE);
    char *bytes = string_resize(call->memory, &result, length);
    if (operation == BIT_ONE)
        combine_exclusively(call, bytes, length);
    else if (operation >= BIT_DIFF)
        combine_first_with_rest(call, operation, bytes, length);
    else
        combine_in_turn(call, operation, bytes, length);
    return result;
}

static bool parse_operation(struct call *call, enum bit_operation *operation) {
    static const char *const names[] = {"and", "or", "xor", "not", "diff", "diff1", "andor", "one"};
    *operation = BIT_AND;
    while (*operation < BIT_OPERATION_COUNT && !slice_is(call->argv[1], names[*operation]))
        ++*operation;
    if (*operation == BIT_OPERATION_COUNT)
        call_syntax_error(call);
    else if (*operation == BIT_NOT && call->argc > BITOP_FIRST_SOURCE + 1)
        call_error(call, "ERR BITOP NOT must be called with a single source key.");
    else if (*operation >= BIT_DIFF && *operation != BIT_ONE && call->argc == BITOP_FIRST_SOURCE + 1)
        call_error(call, "ERR BITOP %.*s must be called with at least two source keys.", CALL_SHOWN(call->argv[1]));
    else
        return true;
    return false;
}

/* Checks the sources, and makes room for `copies` of the longest of those that are left afterwards. */
static bool reserve_result(struct call *call, size_t copies, size_t *length) {
    *length = 0;
    for (size_t i = BITOP_FIRST_SOURCE; i < call->argc; i++) {
        struct entry entry;
        if (!call_read(call, call->argv[i], TYPE_STRING, &entry))
            return false;
        *length = MAX(*length, strings_value_of(&entry).length);
    }
    if (copies * *length <= room_free_bytes(call->keyspace))
        return true;
    if (!call_make_room(call, copies * *length))
        return false;
    *length = 0;
    for (size_t i = BITOP_FIRST_SOURCE; i < call->argc; i++) {
        struct slice source = source_at(call, i);
        *length = MAX(*length, source.length);
    }
    return true;
}

static void run_bitop(struct call *call) {
    enum bit_operation operation;
    size_t length;
    if (!parse_operation(call, &operation) || !reserve_result(call, operation == BIT_ONE ? 2 : 1, &length))
        return;
    struct entry target;
    call_find_key(call, call->argv[2], &target);
    if (!quota_allow_growth(call, target.key, 0, length))
        return;
    if (length > 0) {
        keyspace_store(call->keyspace, &target, compute(call, operation, length));
        call_changed(call, CHANGE_STRING, "set", target.key);
    } else if (target.object) {
        keyspace_delete(call->keyspace, &target);
        call_changed(call, CHANGE_GENERIC, "del", target.key);
    }
    if (operation >= BIT_DIFF)
        plain_effects_offer(call, target.key, PEER_REDIS_7 | PEER_VALKEY_9);
    reply_integer(call->out, (int64_t)length);
}

static const struct command_row command_rows[] = {
    {"getbit", run_getbit, 3, COMMAND_READONLY | COMMAND_FAST, {KEY(1, KEY_READ)}, "key offset", "Returns one bit."},
    {"setbit",
     run_setbit,
     4,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(1, KEY_READ_UPDATED)},
     "key offset value",
     "Sets or clears one bit, and returns what it was."},
    {"bitcount",
     run_bitcount,
     -2,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key [start [end [BYTE|BIT]]]",
     "Counts the bits that are set."},
    {"bitpos",
     run_bitpos,
     -3,
     COMMAND_READONLY,
     {KEY(1, KEY_READ)},
     "key bit [start [end [BYTE|BIT]]]",
     "Finds the first bit that is set, or the first that is clear."},
    {"bitop",
     run_bitop,
     -4,
     COMMAND_WRITE | COMMAND_GROWS,
     {KEY(2, KEY_REPLACED), KEY_RANGE(3, -1, 1, KEY_READ)},
     "AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE destkey key [key ...]",
     "Combines strings bit by bit, and stores the result."},
};

void strings_install_bits(struct instance *instance) {
    command_table_add(instance->commands, "bitmap", command_rows, COUNT_OF(command_rows), NULL);
}
