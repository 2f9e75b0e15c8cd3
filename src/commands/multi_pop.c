#include "commands/multi_pop.h"

static bool refuse(struct call *call) {
    call_syntax_error(call);
    return false;
}

bool multi_pop_parse(struct call *call, size_t numkeys_at, const char *const sides[2], struct multi_pop *pop) {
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
