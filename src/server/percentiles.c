/* INFO latencystats and LATENCY HISTOGRAM. Dispatch does the counting. */
#include "base/metric.h"
#include "base/number.h"
#include "base/option.h"
#include "runtime/latencies.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    PERCENTILES_MAX = 32
};

struct percentiles {
    struct module module;
    bool is_on;
    double shown[PERCENTILES_MAX];
    size_t shown_count;
};

static struct command *first_command(const struct percentiles *percentiles) {
    return command_table_first(percentiles->module.instance->commands);
}

static uint64_t total_of(const struct latencies *latencies) {
    uint64_t total = 0;
    for (unsigned i = 0; latencies && i < LATENCY_BUCKETS; i++)
        total += latencies->counts[i];
    return total;
}

static double ticks_at(const struct latencies *latencies, double rank) {
    unsigned bucket = 0;
    for (uint64_t seen = latencies->counts[0]; seen == 0 || (double)seen < rank;)
        seen += latencies->counts[++bucket];
    return latencies_bucket_end(bucket);
}

static void write_percentiles(void *owner, struct text *to) {
    const struct percentiles *percentiles = owner;
    double us_per_tick = percentiles->module.instance->us_per_tick;
    for (const struct command *command = first_command(percentiles); command; command = command_after(command)) {
        double total = (double)total_of(command->latencies);
        if (total == 0 || !percentiles->shown_count)
            continue;
        text_printf(to, "latency_percentiles_usec_%s", command->row.name);
        for (size_t i = 0; i < percentiles->shown_count; i++)
            text_printf(to, "%cp%g=%.3f", i ? ',' : ':', percentiles->shown[i],
                        ticks_at(command->latencies, total * (percentiles->shown[i] / 100)) * us_per_tick);
        text_printf(to, "\r\n");
    }
}

/* For each power of two of microseconds at which it grows, the calls that took no longer. */
static void reply_buckets(struct call *call, const struct latencies *latencies) {
    struct output_mark mark = output_leave_mark(call->out);
    size_t pairs = 0;
    uint64_t seen = 0;
    unsigned bucket = 0;
    for (uint64_t limit_us = 1; limit_us <= INT64_MAX; limit_us *= 2) {
        uint64_t seen_before = seen;
        while (bucket < LATENCY_BUCKETS &&
               latencies_bucket_end(bucket) * call->instance->us_per_tick <= (double)limit_us)
            seen += latencies->counts[bucket++];
        if (seen == seen_before)
            continue;
        reply_integer(call->out, (int64_t)limit_us);
        reply_integer(call->out, (int64_t)seen);
        pairs++;
    }
    reply_map_at(call->out, mark, pairs);
}

static bool is_asked_for(const struct call *call, const struct command *command) {
    for (size_t i = 2; i < call->argc; i++) {
        if (slice_is(call->argv[i], command->row.name) ||
            (command->parent && slice_is(call->argv[i], command->parent->row.name)))
            return true;
    }
    return call->argc == 2;
}

static void run_histogram(struct call *call) {
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (const struct command *command = first_command(call->module); command; command = command_after(command)) {
        if (!command->latencies || !is_asked_for(call, command))
            continue;
        reply_bulk_text(call->out, command->row.name);
        reply_map(call->out, 2);
        reply_bulk_text(call->out, "calls");
        reply_integer(call->out, (int64_t)total_of(command->latencies));
        reply_bulk_text(call->out, "histogram_usec");
        reply_buckets(call, command->latencies);
        count++;
    }
    reply_map_at(call->out, mark, count);
}

static void forget_all(void *owner) {
    const struct percentiles *percentiles = owner;
    for (struct command *command = first_command(percentiles); command; command = command_after(command)) {
        memory_free(percentiles->module.instance->memory, command->latencies);
        command->latencies = NULL;
    }
}

static bool apply(void *owner, struct text *error) {
    (void)error;
    const struct percentiles *percentiles = owner;
    if (!percentiles->is_on)
        forget_all(owner);
    for (struct command *command = first_command(percentiles); command; command = command_after(command))
        command->counts_latencies = percentiles->is_on;
    return true;
}

static bool parse_shown(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct percentiles *percentiles = owner;
    double shown[PERCENTILES_MAX];
    count = count == 1 && words[0].length == 0 ? 0 : count;
    if (count > PERCENTILES_MAX)
        return text_fail(error, "there may be at most %d percentiles", PERCENTILES_MAX);
    for (size_t i = 0; i < count; i++) {
        if (!number_parse_double(words[i], &shown[i]) || shown[i] < 0 || shown[i] > 100)
            return text_fail(error, "a percentile must be a number from 0 to 100");
    }
    memcpy(percentiles->shown, shown, count * sizeof *shown);
    percentiles->shown_count = count;
    return true;
}

static void format_shown(void *owner, struct text *to) {
    const struct percentiles *percentiles = owner;
    for (size_t i = 0; i < percentiles->shown_count; i++)
        text_printf(to, "%s%.10g", i ? " " : "", percentiles->shown[i]);
}

static const struct command_row command_rows[] = {
    {"latency|histogram", run_histogram, -2, COMMAND_OPERATOR, NO_KEYS, "[command ...]",
     "How many calls of each command took up to 1, 2, 4 microseconds and so on."},
};

static const struct option_row option_rows[] = {
    {"latency-tracking", .type = OPTION_BOOL, .offset = offsetof(struct percentiles, is_on), .initial = "yes",
     .apply = apply, .help = "Whether the times of commands are counted, for INFO latencystats and LATENCY HISTOGRAM."},
    {"latency-tracking-info-percentiles", .type = OPTION_CUSTOM, .flags = OPTION_WORDS, .initial = "50 99 99.9",
     .parse = parse_shown, .format = format_shown, .help = "The percentiles that INFO latencystats shows."},
};

static const struct metric_row metric_rows[] = {
    {"latencystats", "latency_percentiles_usec", METRIC_LINES, .write = write_percentiles, .reset = forget_all,
     .help = "Percentiles of each command's time, to within a sixteenth."},
};

static bool start(struct service *service, struct text *error) {
    return apply(module_of(service), error);
}

static void destroy(struct service *service) {
    forget_all(module_of(service));
    module_free(service);
}

void percentiles_install(struct instance *instance) {
    struct percentiles *percentiles =
        module_create(instance, sizeof *percentiles, (struct service){.start = start, .destroy = destroy});
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), percentiles);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), percentiles);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), percentiles);
}
