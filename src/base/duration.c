#include "base/duration.h"

#include <inttypes.h>

#include "base/number.h"

static const struct unit {
    const char *name;
    int64_t ms;
} units[] = {{"d", DAY_MS}, {"h", HOUR_MS}, {"m", MINUTE_MS}, {"s", SECOND_MS}, {"ms", 1}, {"", SECOND_MS}};

bool duration_parse(struct slice text, int64_t *duration_ms) {
    size_t digits = 0;
    while (digits < text.length && text.data[digits] >= '0' && text.data[digits] <= '9')
        digits++;
    int64_t amount;
    if (!number_parse_integer((struct slice){text.data, digits}, &amount))
        return false;
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (slice_is((struct slice){text.data + digits, text.length - digits}, unit->name) &&
            amount <= DURATION_MAX_MS / unit->ms) {
            *duration_ms = amount * unit->ms;
            return true;
        }
    }
    return false;
}

void duration_format(struct text *to, int64_t duration_ms) {
    const struct unit *unit = units;
    while (duration_ms % unit->ms)
        unit++;
    text_printf(to, "%" PRId64 "%s", duration_ms / unit->ms, unit->name);
}
