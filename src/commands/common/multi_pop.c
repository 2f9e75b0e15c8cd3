#include "commands/common/multi_pop.h"

#include "base/number.h"
#include "runtime/blocking.h"

static bool refuse(struct call *call) {
    call_syntax_error(call);
    return false;
}

static bool parse(struct call *call, size_t numkeys_at, const char *const sides[2], struct multi_pop *pop) {
    int64_t key_count, count = 0;
    if (!call_integer_between(call, call->argv[numkeys_at], 1, INT64_MAX, &key_count,
                              "ERR numkeys should be greater than 0"))
        return false;
    size_t side_at = numkeys_at + 1 + (size_t)key_count;
    if (side_at >= call->argc || !(slice_is(call->argv[side_at], sides[0]) || slice_is(call->argv[side_at], sides[1])))
        return refuse(call);
    for (size_t i = side_at + 1; i < call->argc; i += 2) {
        if (count || i + 1 == call->argc || !slice_is(call->argv[i], "count"))
            return refuse(call);
        if (!call_integer_between(call, call->argv[i + 1], 1, INT64_MAX, &count, "ERR count should be greater than 0"))
            return false;
    }
    *pop = (struct multi_pop){.keys = call->argv + numkeys_at + 1,
                              .key_count = (size_t)key_count,
                              .side = slice_is(call->argv[side_at], sides[1]),
                              .count = count ? (size_t)count : 1};
    return true;
}

bool multi_pop_find(struct call *call, const struct slice *keys, size_t count, enum object_type type,
                    int64_t timeout_ms, struct entry *entry) {
    for (size_t i = 0; i < count; i++) {
        if (!call_write(call, keys[i], type, entry))
            return false;
        if (entry->object)
            return true;
    }
    if (call->nested || timeout_ms == NEVER_BLOCKS)
        reply_null_array(call->out);
    else
        blocking_wait(call, keys, count, type, timeout_ms);
    return false;
}

bool multi_pop_begin(struct call *call, bool blocks, const char *const sides[2], enum object_type type,
                     struct multi_pop *pop, struct entry *entry) {
    int64_t timeout_ms = NEVER_BLOCKS;
    if (!parse(call, blocks ? 2 : 1, sides, pop) ||
        (blocks && !blocking_parse_timeout(call, call->argv[1], &timeout_ms)) ||
        !multi_pop_find(call, pop->keys, pop->key_count, type, timeout_ms, entry))
        return false;
    reply_array(call->out, 2);
    reply_bulk(call->out, entry->key);
    return true;
}

void multi_pop_propagate(struct call *call, struct slice command, struct slice key, size_t count) {
    char digits[NUMBER_INTEGER_SIZE];
    call_propagate(call, (struct slice[]){command, key, number_format_integer(digits, (int64_t)count)}, 3);
}
