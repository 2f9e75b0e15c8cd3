/* BITFIELD: integers of any width at any bit of a string. The arguments are read twice: to check all, then to run. */
#include "base/number.h"
#include "commands/installers.h"
#include "commands/strings/strings.h"

enum field_action {
    FIELD_GET,
    FIELD_SET,
    FIELD_INCREMENT,
    FIELD_NONE /* the step was OVERFLOW */
};

enum overflow_rule {
    OVERFLOW_WRAP,
    OVERFLOW_SATURATE,
    OVERFLOW_FAIL
};

struct field_step {
    size_t next_argument;
    enum overflow_rule overflow; /* carries over from step to step */
    enum field_action action;
    bool is_signed;
    unsigned bits;
    uint64_t offset;
    int64_t operand;
};

static const struct field_step before_first_step = {.next_argument = 2};

static bool parse_overflow(struct call *call, struct slice word, struct field_step *step) {
    static const char *const names[] = {
        [OVERFLOW_WRAP] = "wrap", [OVERFLOW_SATURATE] = "sat", [OVERFLOW_FAIL] = "fail"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (slice_is(word, names[i])) {
            step->overflow = (enum overflow_rule)i;
            return true;
        }
    }
    call_error(call, "ERR Invalid OVERFLOW type specified");
    return false;
}

static bool parse_type(struct call *call, struct slice text, struct field_step *step) {
    struct slice letter = {text.data, MIN(text.length, 1)};
    int64_t bits;
    step->is_signed = slice_is(letter, "i");
    if ((step->is_signed || slice_is(letter, "u")) &&
        number_parse_integer((struct slice){text.data + 1, text.length - 1}, &bits) && bits >= 1 &&
        bits <= (step->is_signed ? 64 : 63)) {
        step->bits = (unsigned)bits;
        return true;
    }
    call_error(call,
               "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.");
    return false;
}

static bool parse_step(struct call *call, struct field_step *step) {
    const struct slice *words = call->argv + step->next_argument;
    size_t left = call->argc - step->next_argument;
    if (left >= 2 && slice_is(words[0], "overflow")) {
        step->action = FIELD_NONE;
        step->next_argument += 2;
        return parse_overflow(call, words[1], step);
    }
    if (left >= 3 && slice_is(words[0], "get")) {
        step->action = FIELD_GET;
    } else if (left >= 4 && slice_is(words[0], "set")) {
        step->action = FIELD_SET;
    } else if (left >= 4 && slice_is(words[0], "incrby")) {
        step->action = FIELD_INCREMENT;
    } else {
        call_syntax_error(call);
        return false;
    }
    step->next_argument += step->action == FIELD_GET ? 3 : 4;
    return parse_type(call, words[1], step) && strings_parse_bit_offset(call, words[2], step->bits, &step->offset) &&
           (step->action == FIELD_GET || call_integer(call, words[3], &step->operand, NULL));
}

/* The lowest bits of `number`, as the field would hold them. */
static int64_t wrap(const struct field_step *step, uint64_t number) {
    unsigned spare = 64 - step->bits;
    return step->is_signed ? (int64_t)(number << spare) >> spare : (int64_t)(number << spare >> spare);
}

static size_t end_byte(const struct field_step *step) {
    return (step->offset + step->bits + 7) / 8;
}

/* The bits that follow the field in its last byte. */
static unsigned trailing_bits(const struct field_step *step) {
    return (unsigned)(end_byte(step) * 8 - step->offset - step->bits);
}

static int64_t read_field(struct slice value, const struct field_step *step) {
    __uint128_t window = 0;
    for (size_t i = step->offset / 8; i < end_byte(step); i++)
        window = window << 8 | (i < value.length ? (uint8_t)value.data[i] : 0);
    return wrap(step, (uint64_t)(window >> trailing_bits(step)));
}

static void replace_field(uint8_t *bytes, const struct field_step *step, int64_t old, int64_t number) {
    uint64_t flipped = (uint64_t)(old ^ number) & UINT64_MAX >> (64 - step->bits);
    __uint128_t window = (__uint128_t)flipped << trailing_bits(step);
    for (size_t i = end_byte(step); window; window >>= 8)
        bytes[--i] ^= (uint8_t)window;
}

/* False when the result does not fit, and the rule is to fail. */
static bool next_value(const struct field_step *step, int64_t old, int64_t *number) {
    __int128_t most = ((__int128_t)1 << (step->bits - step->is_signed)) - 1, least = step->is_signed ? -most - 1 : 0;
    __int128_t wanted = step->operand;
    if (step->action == FIELD_INCREMENT)
        wanted += old;
    else if (!step->is_signed)
        wanted = (uint64_t)step->operand; /* as in Redis, a negative value is too large for an unsigned field */
    if (step->overflow == OVERFLOW_SATURATE)
        wanted = MAX(least, MIN(wanted, most));
    *number = wrap(step, (uint64_t)wanted);
    return step->overflow != OVERFLOW_FAIL || *number == wanted;
}

/* `bytes` is the value for writing, or NULL when all steps only read. Returns whether a field changed. */
static bool run_steps(struct call *call, struct slice value, uint8_t *bytes) {
    bool changed = false;
    struct field_step step = before_first_step;
    while (step.next_argument < call->argc && parse_step(call, &step)) {
        if (step.action == FIELD_NONE)
            continue;
        int64_t old = read_field(value, &step), number;
        if (step.action == FIELD_GET || !bytes) {
            reply_integer(call->out, old);
        } else if (next_value(&step, old, &number)) {
            replace_field(bytes, &step, old, number);
            changed |= number != old;
            reply_integer(call->out, step.action == FIELD_SET ? old : number);
        } else {
            reply_null(call->out);
        }
    }
    return changed;
}

static void write_fields(struct call *call, size_t replies, size_t length) {
    struct entry entry;
    if (!call_write(call, call->argv[1], TYPE_STRING, &entry) || !strings_reserve(call, &entry, length))
        return;
    bool grows = length > strings_value_of(&entry).length;
    uint8_t *bytes = (uint8_t *)strings_edit(call, &entry, length);
    reply_array(call->out, replies);
    bool changed = run_steps(call, string_value(entry.object), bytes);
    call_commit(call, &entry, CHANGE_STRING, changed || grows ? "setbit" : NULL);
}

static void run_bitfield(struct call *call) {
    size_t replies = 0, written_length = 0;
    for (struct field_step step = before_first_step; step.next_argument < call->argc;) {
        if (!parse_step(call, &step))
            return;
        replies += step.action != FIELD_NONE;
        if (step.action == FIELD_SET || step.action == FIELD_INCREMENT)
            written_length = MAX(written_length, end_byte(&step));
    }
    struct entry entry;
    if (written_length && call->command->row.flags & COMMAND_READONLY) {
        call_error(call, "ERR BITFIELD_RO only supports the GET subcommand");
    } else if (written_length) {
        write_fields(call, replies, written_length);
    } else if (call_read(call, call->argv[1], TYPE_STRING, &entry)) {
        reply_array(call->out, replies);
        run_steps(call, strings_value_of(&entry), NULL);
    }
}

/* It only reads when all its operations are GETs. */
static void adjust_key(struct key_run *run, const struct slice *argv, size_t argc) {
    size_t at = 2;
    while (at + 1 < argc && (slice_is(argv[at], "get") || slice_is(argv[at], "overflow")))
        at += slice_is(argv[at], "get") ? 3 : 2;
    if (at == argc)
        run->flags = KEY_READ;
}

static const struct command_row command_rows[] = {
    {"bitfield",
     run_bitfield,
     -2,
     COMMAND_WRITE | COMMAND_GROWS,
     {{.flags = KEY_READ_UPDATED | KEY_VARIABLE, .first = 1, .step = 1, .adjust = adjust_key}},
     "key [GET encoding offset|SET encoding offset value|INCRBY encoding offset increment|OVERFLOW WRAP|SAT|FAIL ...]",
     "Reads, sets and adds to integers of any width inside a string."},
    {"bitfield_ro",
     run_bitfield,
     -2,
     COMMAND_READONLY | COMMAND_FAST,
     {KEY(1, KEY_READ)},
     "key [GET encoding offset ...]",
     "Reads integers of any width inside a string."},
};

void strings_install_bit_fields(struct instance *instance) {
    command_table_add(instance->commands, "bitmap", command_rows, COUNT_OF(command_rows), NULL);
}
