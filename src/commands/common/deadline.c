#include "commands/common/deadline.h"

#include "base/number.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/rules/rules.h"

ALWAYS_INLINE bool deadline_parse_unit(struct slice word, enum deadline_unit *unit) {
    if (slice_is(word, "ex"))
        *unit = DEADLINE_EX;
    else if (slice_is(word, "px"))
        *unit = DEADLINE_PX;
    else if (slice_is(word, "exat"))
        *unit = DEADLINE_EXAT;
    else if (slice_is(word, "pxat"))
        *unit = DEADLINE_PXAT;
    else
        return false;
    return true;
}

/* False on overflow. */
static bool convert(const struct call *call, int64_t amount, enum deadline_unit unit, int64_t *deadline_ms) {
    int64_t ms = amount;
    if ((unit == DEADLINE_EX || unit == DEADLINE_EXAT) && __builtin_mul_overflow(amount, 1000, &ms))
        return false;
    if (unit == DEADLINE_EXAT || unit == DEADLINE_PXAT)
        ms = timeline_from_unix(call->keyspace, ms);
    else if (__builtin_add_overflow(ms, timeline_now(call->keyspace), &ms))
        return false;
    *deadline_ms = MIN(ms, NO_DEADLINE - 1);
    return true;
}

ALWAYS_INLINE bool deadline_parse(struct call *call, struct slice text, enum deadline_unit unit, int64_t least,
                                  int64_t *deadline_ms) {
    int64_t amount;
    if (!call_integer(call, text, &amount, NULL))
        return false;
    if (LIKELY(amount >= least && convert(call, amount, unit, deadline_ms)))
        return true;
    call_error(call, "ERR invalid expire time in '%s' command", call->command->row.name);
    return false;
}

int64_t deadline_jitter(const struct call *call, struct entry *entry, enum deadline_unit unit, int64_t deadline_ms) {
    return unit == DEADLINE_EX || unit == DEADLINE_PX ? rules_jitter(call->keyspace, entry, deadline_ms) : deadline_ms;
}

bool deadline_has_passed(const struct call *call, int64_t deadline_ms) {
    return deadline_ms <= timeline_now(call->keyspace) && !call_is_replayed(call);
}

struct slice deadline_format(const struct call *call, int64_t deadline_ms, char *to) {
    return number_format_integer(to, timeline_to_unix(call->keyspace, deadline_ms));
}
