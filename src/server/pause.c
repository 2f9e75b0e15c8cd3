/* CLIENT PAUSE: clients wait, and the data stands still. */
#include "base/metric.h"
#include "keyspace/expiry/timeline.h"
#include "runtime/admission.h"
#include "runtime/module.h"
#include "server/modules.h"

/* From the weakest. */
enum pause_mode {
    PAUSE_NONE,
    PAUSE_WRITES,
    PAUSE_ALL
};

struct pause {
    struct module module;
    struct gate gate;
    struct timer timer;
    enum pause_mode mode;
    int64_t end_ms; /* monotonic */
};

static enum verdict check(struct gate *gate, struct call *call) {
    const struct pause *pause = CONTAINER_OF(gate, struct pause, gate);
    bool is_held = pause->mode == PAUSE_ALL || call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE);
    return is_held && !(call->client->flags & CLIENT_REPLICA) ? VERDICT_POSTPONE : VERDICT_PASS;
}

static void end(struct timer *timer) {
    struct pause *pause = CONTAINER_OF(timer, struct pause, timer);
    struct instance *instance = pause->module.instance;
    loop_stop_timer(instance->loop, timer);
    pause->mode = PAUSE_NONE;
    pause->end_ms = 0;
    admission_remove_gate(&pause->gate);
    timeline_hold(instance->keyspace, HOLD_FOR_PAUSE, false);
    client_retry_postponed(instance);
}

/* A second pause never weakens or shortens the first. */
static void begin(struct pause *pause, enum pause_mode mode, int64_t duration_ms) {
    struct instance *instance = pause->module.instance;
    int64_t now_ms = instance->monotonic_us / 1000;
    if (pause->mode == PAUSE_NONE)
        admission_add_gate(instance, &pause->gate);
    pause->mode = MAX(pause->mode, mode);
    pause->end_ms = MAX(pause->end_ms, now_ms + duration_ms);
    timeline_hold(instance->keyspace, HOLD_FOR_PAUSE, true);
    loop_start_timer(instance->loop, &pause->timer, pause->end_ms - now_ms);
}

static void run_pause(struct call *call) {
    bool writes_only = call->argc == 4 && slice_is(call->argv[3], "write");
    int64_t duration_ms;
    if (call->argc > 4) {
        call_subcommand_error(call);
    } else if (call->argc == 4 && !writes_only && !slice_is(call->argv[3], "all")) {
        call_error(call, "ERR CLIENT PAUSE mode must be WRITE or ALL");
    } else if (call_integer(call, call->argv[2], &duration_ms, "ERR timeout is not an integer or out of range")) {
        if (duration_ms < 0 || duration_ms > INT64_MAX - call->instance->wall_us / 1000) {
            call_error(call, "ERR timeout is %s", duration_ms < 0 ? "negative" : "out of range");
            return;
        }
        begin(call->module, writes_only ? PAUSE_WRITES : PAUSE_ALL, duration_ms);
        reply_ok(call->out);
    }
}

static void run_unpause(struct call *call) {
    end(&((struct pause *)call->module)->timer);
    reply_ok(call->out);
}

static void destroy(struct service *service) {
    struct pause *pause = module_of(service);
    end(&pause->timer);
    module_free(service);
}

static void write_reason(void *owner, struct text *to) {
    text_printf(to, "%s", ((struct pause *)owner)->mode == PAUSE_NONE ? "none" : "client_pause");
}

static void write_mode(void *owner, struct text *to) {
    static const char *const names[] = {"none", "write", "all"};
    text_printf(to, "%s", names[((struct pause *)owner)->mode]);
}

static double read_time_left(void *owner) {
    const struct pause *pause = owner;
    int64_t left_ms = pause->end_ms - pause->module.instance->monotonic_us / 1000;
    return (double)MAX(left_ms, 0);
}

static const struct command_row command_rows[] = {
    {"client|pause", run_pause, -3, COMMAND_OPERATOR, NO_KEYS, "milliseconds [WRITE|ALL]",
     "Holds back all commands, or all writes, and with them expiry and eviction."},
    {"client|unpause", run_unpause, 2, COMMAND_OPERATOR, NO_KEYS, "", "Ends a pause."},
};

static const struct metric_row metric_rows[] = {
    {"clients", "paused_reason", METRIC_TEXT, .write = write_reason, .help = "Why clients are paused."},
    {"clients", "paused_actions", METRIC_TEXT, .write = write_mode, .help = "Which commands are held back."},
    {"clients", "paused_timeout_milliseconds", METRIC_GAUGE, .read = read_time_left,
     .help = "What is left of the pause."},
};

void pause_install(struct instance *instance) {
    struct pause *pause = module_create(instance, sizeof *pause, (struct service){.destroy = destroy});
    pause->gate = (struct gate){.place = GATE_PAUSE, .check = check};
    pause->timer.fire = end;
    command_table_add(instance->commands, "connection", command_rows, COUNT_OF(command_rows), pause);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), pause);
}
