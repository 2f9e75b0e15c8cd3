#include "keyspace/capacity.h"

#include <math.h>

#include "commands/installers.h"
#include "runtime/call.h"

static void reply_points(struct output *out, const struct capacity_curve *curve) {
    reply_array(out, CAPACITY_POINTS);
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        reply_map(out, 2);
        reply_bulk_text(out, "maxmemory");
        reply_integer(out, (int64_t)curve->points[i].limit_bytes);
        reply_bulk_text(out, "hit_ratio");
        reply_double(out, round(curve->points[i].hit_ratio * 1e4) / 1e4);
    }
}

static void run_capacity(struct call *call) {
    static const char *const reasons[] = {
        [CAPACITY_SWITCHED_OFF] = "capacity-curve is switched off",
        [CAPACITY_NO_LIMIT] = "maxmemory is not set",
        [CAPACITY_NO_READS] = "no key has been read under the present maxmemory and policy",
    };
    bool is_recent = call->argc > 2;
    if (call->argc > 3 || (is_recent && !slice_is(call->argv[2], "recent"))) {
        call_syntax_error(call);
        return;
    }
    struct capacity_curve curve;
    enum capacity_status status = capacity_curve(call->keyspace, &curve);
    if (status != CAPACITY_KNOWN) {
        call_error(call, "ERR there is no curve: %s", reasons[status]);
        return;
    }
    /* With no recent read, it stays the whole curve. */
    if (is_recent)
        capacity_recent_curve(call->keyspace, &curve);
    reply_map(call->out, 3 + (size_t)is_recent);
    reply_bulk_text(call->out, "reads");
    reply_integer(call->out, (int64_t)curve.reads);
    reply_bulk_text(call->out, "sampled_reads");
    reply_integer(call->out, (int64_t)curve.sampled_reads);
    reply_bulk_text(call->out, "curve");
    reply_points(call->out, &curve);
    if (is_recent) {
        reply_bulk_text(call->out, "is_warming");
        reply_integer(call->out, curve.is_warming);
    }
}

static const struct command_row rows[] = {
    {"ebb|capacity", run_capacity, -2, COMMAND_ANY_TIME | ALSO_IN(CATEGORY_AUDIT), .syntax = "[RECENT]",
     .summary = "Returns the hit ratio to expect from a quarter to four times the present maxmemory."},
};

void capacity_install(struct instance *instance) {
    command_table_add(instance->commands, "server", rows, COUNT_OF(rows), NULL);
}
