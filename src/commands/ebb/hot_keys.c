#include "commands/ebb/hot_keys.h"

#include "audit/hot_sketch.h"
#include "audit/shape.h"
#include "audit/wording.h"
#include "base/metric.h"
#include "base/option.h"
#include "runtime/module.h"

enum {
    /* The gap between samples follows the traffic so that each tick takes about this many, whatever the load. */
    SAMPLES_PER_TICK = 64,
    GAP_MAX = 1 << 20,
    KEYS_PER_SAMPLE = 4,
    PERIOD_US = 10 * 1000000
};

struct hot_keys {
    struct module module;
    struct observer sampler;
    struct random random;
    bool is_on;
    uint32_t gap;                         /* the commands that a sample stands for */
    uint64_t tick_samples, tick_commands; /* since the last tick */
    int64_t started_us, period_started_us;
    struct hot_sketch sketches[HOT_LIST_COUNT];
};

/* Random, so that traffic that repeats itself is not met at the same step each time. */
static void plan_sample(struct hot_keys *hot) {
    hot->module.instance->commands_until_sample =
        hot->is_on ? 1 + random_below(&hot->random, 2 * (uint64_t)hot->gap - 1) : 0;
}

static void count_key(struct hot_keys *hot, uint32_t db, struct slice key, bool is_write, uint64_t uses) {
    hot_sketch_add(&hot->sketches[is_write ? HOT_WRITTEN_KEYS : HOT_READ_KEYS], db, key, uses);
    hot_sketch_add(&hot->sketches[is_write ? HOT_WRITTEN_PREFIXES : HOT_READ_PREFIXES], 0, prefix_of_key(key), uses);
}

/* Of many keys, a few that are evenly spaced stand for the rest. */
static void count_run(struct hot_keys *hot, const struct call *call, const struct key_run *run) {
    size_t stride = (run->count + KEYS_PER_SAMPLE - 1) / KEYS_PER_SAMPLE;
    if (!stride || run->flags & KEY_NOT_KEY || !(run->flags & (KEY_ANY_WRITE | KEY_RO)))
        return;
    for (size_t i = random_below(&hot->random, stride); i < run->count; i += stride)
        count_key(hot, call->client->db, key_run_at(run, call->argv, i), run->flags & KEY_ANY_WRITE,
                  (uint64_t)hot->gap * stride);
}

/* A script's keys count with the commands that it runs. */
static void take_sample(struct observer *observer, const struct call *call) {
    struct hot_keys *hot = CONTAINER_OF(observer, struct hot_keys, sampler);
    struct key_list keys = {0};
    if (call->flags & (COMMAND_READONLY | COMMAND_WRITE) && call->command->row.keys[0].flags &&
        !(call->command->categories & CATEGORY_SCRIPTING) && !(call->client->flags & CLIENT_NO_TOUCH))
        call_find_keys(call, &keys);
    for (size_t i = 0; i < keys.run_count && !keys.is_malformed; i++)
        count_run(hot, call, &keys.runs[i]);
    hot->tick_commands += hot->gap;
    if (++hot->tick_samples % SAMPLES_PER_TICK == 0)
        hot->gap = MIN(2 * hot->gap, GAP_MAX);
    plan_sample(hot);
}

static void reset(void *owner) {
    struct hot_keys *hot = owner;
    uint64_t seed = random_seed();
    for (size_t i = 0; i < HOT_LIST_COUNT; i++)
        hot_sketch_start(&hot->sketches[i], seed);
    hot->started_us = hot->period_started_us = hot->module.instance->monotonic_us;
    hot->gap = 1;
    plan_sample(hot);
}

static void tick(struct service *service) {
    struct hot_keys *hot = module_of(service);
    int64_t now_us = hot->module.instance->monotonic_us;
    hot->gap = (uint32_t)MAX(1, MIN(hot->tick_commands / SAMPLES_PER_TICK, GAP_MAX));
    hot->tick_samples = hot->tick_commands = 0;
    plan_sample(hot);
    if (now_us - hot->period_started_us < PERIOD_US)
        return;
    for (size_t i = 0; i < HOT_LIST_COUNT; i++)
        hot_sketch_next_period(&hot->sketches[i]);
    hot->period_started_us = now_us;
}

void hot_keys_list(const struct hot_keys *hot, struct hot_names *names) {
    int64_t now_us = hot->module.instance->monotonic_us;
    int64_t span_us = (int64_t)(HOT_PERIODS - 1) * PERIOD_US + now_us - hot->period_started_us;
    *names = (struct hot_names){.span_ms = MIN(span_us, now_us - hot->started_us) / 1000,
                                .reads = hot_sketch_total(&hot->sketches[HOT_READ_KEYS]),
                                .writes = hot_sketch_total(&hot->sketches[HOT_WRITTEN_KEYS])};
    for (size_t i = 0; i < HOT_LIST_COUNT; i++)
        names->counts[i] = hot_sketch_list(&hot->sketches[i], names->names[i]);
}

static void reply_name(struct output *out, const struct hot_name *name, bool is_key) {
    reply_map(out, is_key ? 4 : 2);
    reply_bulk_text(out, is_key ? "key" : "prefix");
    reply_bulk(out, (struct slice){name->name.bytes, MIN(name->name.length, AUDIT_EXAMPLE_BYTES)});
    reply_bulk_text(out, "count");
    reply_integer(out, (int64_t)name->uses);
    if (!is_key)
        return;
    reply_bulk_text(out, "db");
    reply_integer(out, name->db);
    reply_bulk_text(out, "is_cut");
    reply_integer(out, name->name.length > AUDIT_EXAMPLE_BYTES);
}

static void run_hotkeys(struct call *call) {
    const struct hot_keys *hot = call->module;
    struct hot_names names;
    if (!hot->is_on) {
        call_error(call, "ERR hot-keys is switched off");
        return;
    }
    hot_keys_list(hot, &names);
    reply_map(call->out, 3 + HOT_LIST_COUNT);
    reply_bulk_text(call->out, "span_ms");
    reply_integer(call->out, names.span_ms);
    reply_bulk_text(call->out, "reads");
    reply_integer(call->out, (int64_t)names.reads);
    reply_bulk_text(call->out, "writes");
    reply_integer(call->out, (int64_t)names.writes);
    for (enum hot_list list = 0; list < HOT_LIST_COUNT; list++) {
        reply_bulk_text(call->out, wording_hot_list(list));
        reply_array(call->out, names.counts[list]);
        for (size_t i = 0; i < names.counts[list]; i++)
            reply_name(call->out, &names.names[list][i], list < HOT_READ_PREFIXES);
    }
}

static bool start(struct service *service, struct text *error) {
    (void)error;
    reset(module_of(service));
    return true;
}

static bool apply_switch(void *owner, struct text *error) {
    return start(&((struct hot_keys *)owner)->module.service, error);
}

static double read_gap(void *owner) {
    return ((const struct hot_keys *)owner)->gap;
}

static const struct command_row command_rows[] = {
    {"ebb|hotkeys", run_hotkeys, 2, COMMAND_OPERATOR | ALSO_IN(CATEGORY_AUDIT), .syntax = "",
     .summary = "Returns the most read and most written keys and prefixes of the last minute."},
};

static const struct option_row option_rows[] = {
    {"hot-keys", .type = OPTION_BOOL, .offset = offsetof(struct hot_keys, is_on), .initial = "yes",
     .apply = apply_switch, .help = "Whether commands are sampled for EBB HOTKEYS, the audit and the dashboard."},
};

static const struct metric_row metric_rows[] = {
    {"stats", "hot_keys_sample_gap", METRIC_GAUGE, .read = read_gap, .reset = reset,
     .help = "One command in this many is sampled for EBB HOTKEYS."},
};

struct hot_keys *hot_keys_install(struct instance *instance) {
    struct hot_keys *hot = module_create(instance, sizeof *hot, (struct service){.start = start, .tick = tick});
    hot->sampler.ran = take_sample;
    hot->random = (struct random){random_seed()};
    hot->gap = 1;
    instance->sampler = &hot->sampler;
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), hot);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), hot);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), hot);
    return hot;
}
