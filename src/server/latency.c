/* LATENCY: the longest command, and the longest step, of each second in which one passed the threshold. */
#include "base/metric.h"
#include "base/option.h"
#include "runtime/module.h"
#include "server/modules.h"

enum {
    SPIKES_MAX = 160
};

enum latency_event {
    EVENT_COMMAND,
    EVENT_FAST_COMMAND,
    EVENT_STEP
};

static const char *const event_names[] = {"command", "fast-command", "step"};

struct spike {
    uint32_t time_s, duration_ms;
};

struct latency_history {
    struct spike spikes[SPIKES_MAX]; /* a ring */
    size_t count;                    /* ever */
    uint32_t longest_ms;
};

struct latency {
    struct module module;
    struct observer observer;
    int64_t threshold_ms;
    struct latency_history histories[COUNT_OF(event_names)];
};

static struct spike *newest(struct latency_history *history) {
    return &history->spikes[(history->count - 1) % SPIKES_MAX];
}

static void add_spike(struct latency *latency, enum latency_event event, uint64_t duration_us) {
    struct spike spike = {(uint32_t)(latency->module.instance->wall_us / 1000000), (uint32_t)(duration_us / 1000)};
    if (!latency->threshold_ms || spike.duration_ms < latency->threshold_ms)
        return;
    struct latency_history *history = &latency->histories[event];
    history->longest_ms = MAX(history->longest_ms, spike.duration_ms);
    if (history->count && newest(history)->time_s == spike.time_s)
        spike.duration_ms = MAX(spike.duration_ms, newest(history)->duration_ms);
    else
        history->count++;
    *newest(history) = spike;
}

static void record(struct observer *observer, const struct call *call) {
    add_spike(CONTAINER_OF(observer, struct latency, observer),
              call->command->row.flags & COMMAND_FAST ? EVENT_FAST_COMMAND : EVENT_COMMAND,
              (uint64_t)call->duration_us);
}

static void record_step(void *latency, uint64_t duration_us) {
    add_spike(latency, EVENT_STEP, duration_us);
}

static bool apply(void *owner, struct text *error) {
    (void)error;
    struct latency *latency = owner;
    chain_remove(&latency->observer.link);
    if (latency->threshold_ms)
        chain_append(&latency->module.instance->observers, &latency->observer.link);
    return true;
}

static bool start(struct service *service, struct text *error) {
    return apply(module_of(service), error);
}

static void destroy(struct service *service) {
    struct latency *latency = module_of(service);
    chain_remove(&latency->observer.link);
    latency->module.instance->steps.on_long_step = NULL;
    module_free(service);
}

static void reply_spike(struct output *out, const struct spike *spike) {
    reply_integer(out, spike->time_s);
    reply_integer(out, spike->duration_ms);
}

static void latest(struct call *call) {
    struct latency *latency = call->module;
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(event_names); i++) {
        struct latency_history *history = &latency->histories[i];
        if (!history->count)
            continue;
        reply_array(call->out, 4);
        reply_bulk_text(call->out, event_names[i]);
        reply_spike(call->out, newest(history));
        reply_integer(call->out, history->longest_ms);
        count++;
    }
    reply_array_at(call->out, mark, count);
}

static struct latency_history *history_named(struct latency *latency, struct slice name) {
    for (size_t i = 0; i < COUNT_OF(event_names); i++) {
        if (slice_equal(name, slice_of(event_names[i])))
            return &latency->histories[i];
    }
    return NULL;
}

static void show_history(struct call *call) {
    const struct latency_history *history = history_named(call->module, call->argv[2]);
    size_t end = history ? history->count : 0, count = MIN(end, SPIKES_MAX);
    reply_array(call->out, count);
    for (size_t i = end - count; i < end; i++) {
        reply_array(call->out, 2);
        reply_spike(call->out, &history->spikes[i % SPIKES_MAX]);
    }
}

struct spike_summary {
    size_t first, count;
    uint32_t lowest_ms, highest_ms;
    uint64_t total_ms;
};

static struct spike_summary summarise(const struct latency_history *history) {
    size_t count = MIN(history->count, SPIKES_MAX);
    struct spike_summary summary = {history->count - count, count, .lowest_ms = UINT32_MAX};
    for (size_t i = summary.first; i < history->count; i++) {
        uint32_t duration_ms = history->spikes[i % SPIKES_MAX].duration_ms;
        summary.lowest_ms = MIN(summary.lowest_ms, duration_ms);
        summary.highest_ms = MAX(summary.highest_ms, duration_ms);
        summary.total_ms += duration_ms;
    }
    return summary;
}

static void draw_graph(struct call *call) {
    static const char bar[] = "########################################";
    const struct latency_history *history = history_named(call->module, call->argv[2]);
    if (!history || !history->count) {
        call_error(call, "ERR No samples available for event '%.*s'", CALL_SHOWN(call->argv[2]));
        return;
    }
    struct spike_summary summary = summarise(history);
    struct text graph = {0};
    text_printf(&graph, "%.*s - high %u ms, low %u ms (all time high %u ms)\n", CALL_SHOWN(call->argv[2]),
                summary.highest_ms, summary.lowest_ms, history->longest_ms);
    for (size_t i = summary.first; i < history->count; i++) {
        const struct spike *spike = &history->spikes[i % SPIKES_MAX];
        text_printf(&graph, "%7u s ago %7u ms %.*s\n", (uint32_t)(call->instance->wall_us / 1000000) - spike->time_s,
                    spike->duration_ms, (int)(sizeof bar * spike->duration_ms / summary.highest_ms), bar);
    }
    reply_verbatim(call->out, text_slice(&graph));
    text_free(&graph);
}

static void diagnose(struct call *call) {
    static const char *const advice[] = {
        [EVENT_COMMAND] = "SLOWLOG GET names the commands, and LATENCY HISTOGRAM shows how often they are slow.",
        [EVENT_FAST_COMMAND] = ("These commands do little work, so the machine held the server up: look for a busy "
                                "CPU, a CPU quota or swapping."),
        [EVENT_STEP] = "Each is the server's own CPU time between two looks at its clients."};
    const struct latency *latency = call->module;
    const struct step_meter *steps = &call->instance->steps;
    struct text report = {0};
    for (size_t i = 0; i < COUNT_OF(event_names); i++) {
        struct spike_summary summary = summarise(&latency->histories[i]);
        if (summary.count)
            text_printf(&report, "* %s: %zu spike%s, %.0f ms on average, and at worst %u ms. %s\n", event_names[i],
                        summary.count, summary.count == 1 ? "" : "s", (double)summary.total_ms / (double)summary.count,
                        latency->histories[i].longest_ms, advice[i]);
    }
    if (!latency->threshold_ms)
        text_printf(
            &report,
            "Spikes are not being recorded. CONFIG SET latency-monitor-threshold 10 records those of 10 ms or more.\n");
    else if (!report.length)
        text_printf(&report, "No spike has reached latency-monitor-threshold.\n");
    if (steps->longest_us)
        text_printf(&report, "The longest that the server itself has made clients wait is %.1f ms, mostly for: %s.\n",
                    (double)steps->longest_us / 1000, steps->cause);
    reply_verbatim(call->out, text_slice(&report));
    text_free(&report);
}

static bool forget(struct latency_history *history) {
    if (!history || !history->count)
        return false;
    history->count = history->longest_ms = 0;
    return true;
}

static void reset(struct call *call) {
    struct latency *latency = call->module;
    int64_t count = 0;
    for (size_t i = 0; call->argc == 2 && i < COUNT_OF(event_names); i++)
        count += forget(&latency->histories[i]);
    for (size_t i = 2; i < call->argc; i++)
        count += forget(history_named(latency, call->argv[i]));
    reply_integer(call->out, count);
}

static const struct command_row command_rows[] = {
    {"latency|latest", latest, 2, COMMAND_OPERATOR, NO_KEYS, "", "The latest and the longest spike of each event."},
    {"latency|history", show_history, 3, COMMAND_OPERATOR, NO_KEYS, "event",
     "The spikes of `command`, `fast-command` or `step`."},
    {"latency|graph", draw_graph, 3, COMMAND_OPERATOR, NO_KEYS, "event", "The same as a bar chart."},
    {"latency|doctor", diagnose, 2, COMMAND_OPERATOR, NO_KEYS, "", "Says in words what has been slow."},
    {"latency|reset", reset, -2, COMMAND_OPERATOR, NO_KEYS, "[event ...]", "Forgets spikes."},
};

static const struct option_row option_rows[] = {
    {"latency-monitor-threshold", .type = OPTION_INTEGER, .offset = offsetof(struct latency, threshold_ms),
     .initial = "0", .apply = apply,
     .help = "Milliseconds from which LATENCY records a command or a step; 0 for none."},
};

static void write_cause(void *owner, struct text *to) {
    const struct step_meter *meter = owner;
    text_printf(to, "%s", meter->longest_us ? meter->cause : "none");
}

static void reset_longest(void *owner) {
    ((struct step_meter *)owner)->longest_us = 0;
}

static const struct metric_row metric_rows[] = {
    {"stats", "longest_step_usec", METRIC_GAUGE, offsetof(struct step_meter, longest_us), .reset = reset_longest,
     .help = "The most CPU time that the server has spent between two looks at its clients."},
    {"stats", "longest_step_cause", METRIC_TEXT, .write = write_cause, .help = "What most of that step went on."},
};

void latency_install(struct instance *instance) {
    struct latency *latency =
        module_create(instance, sizeof *latency, (struct service){.start = start, .destroy = destroy});
    latency->observer.ran = record;
    instance->steps.on_long_step = record_step;
    instance->steps.context = latency;
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), &instance->steps);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), latency);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), latency);
}
