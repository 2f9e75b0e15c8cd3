/* The findings about requests that are being refused, EBB FINDINGS and EBB READY. */
#include "audit/wording.h"
#include "base/metric.h"
#include "commands/ebb/audit_commands.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/settings.h"
#include "runtime/admission.h"
#include "runtime/error_counts.h"
#include "runtime/health.h"
#include "runtime/module.h"
#include "runtime/unsupported.h"

enum {
    REFUSAL_MEMORY_US = 10 * 1000000,
    SMALL_WRITE_BYTES = 64,
    NAMES_SHOWN = 6
};

struct troubles {
    struct module module;
    double refusals, quota_refusals; /* OOM errors, and those of them that a quota caused, as of the last look */
    /* When the count last rose, and under which settings: once those change, the refusals are history. */
    int64_t refused_us;
    size_t limit_bytes;
    int policy;
};

static double count_quota_refusals(const struct keyspace *keyspace) {
    uint64_t count = 0;
    for (size_t i = 0; i < rules_count(keyspace); i++)
        count += rules_at(keyspace, i)->counts.refused;
    return (double)count;
}

static void look_for_refusals(struct service *service) {
    struct troubles *troubles = module_of(service);
    struct instance *instance = troubles->module.instance;
    double refusals = error_counts_read(instance->error_counts, SLICE("OOM"));
    double quota_refusals = refusals ? count_quota_refusals(instance->keyspace) : 0;
    int policy = keyspace_settings(instance->keyspace)->policy;
    if (refusals < troubles->refusals || troubles->limit_bytes != room_limit(instance->keyspace) ||
        troubles->policy != policy)
        troubles->refused_us = 0;
    else if (refusals - troubles->refusals > MAX(quota_refusals - troubles->quota_refusals, 0))
        troubles->refused_us = instance->monotonic_us;
    troubles->refusals = refusals;
    troubles->quota_refusals = quota_refusals;
    troubles->limit_bytes = room_limit(instance->keyspace);
    troubles->policy = policy;
}

static void check_memory(struct troubles *troubles, struct finding_list *findings) {
    struct instance *instance = troubles->module.instance;
    look_for_refusals(&troubles->module.service);
    bool has_refused = troubles->refused_us && instance->monotonic_us - troubles->refused_us < REFUSAL_MEMORY_US;
    if (!has_refused && (instance->is_replica || room_could_fit(instance->keyspace, SMALL_WRITE_BYTES)))
        return;
    struct finding finding =
        finding_make(SEVERITY_CRITICAL, "out-of-memory",
                     "Writes are being refused for lack of memory (OOM). The server uses %s, and maxmemory is %s.",
                     wording_bytes(memory_used(instance->memory)).text, wording_bytes(troubles->limit_bytes).text);
    finding_say(&finding, troubles->policy == POLICY_NOEVICTION ? "The policy noeviction lets no key go."
                          : policy_is_volatile(troubles->policy)
                              ? "The policy evicts only keys that have a TTL and no pin."
                              : "What is left is pinned, or a write is too large for the limit or for its quota.");
    finding_say(&finding, "Raise the limit, delete keys, or let more of them be evicted.");
    finding_add(findings, &finding);
}

static void check_gates(struct instance *instance, struct finding_list *findings) {
    CHAIN_EACH (link, &instance->gates) {
        struct gate *gate = CONTAINER_OF(link, struct gate, link);
        if (gate->add_findings)
            gate->add_findings(gate, findings);
    }
}

static bool is_blocked_by_script(const struct instance *instance) {
    return instance->execution && instance->execution->runs_script;
}

/* Nothing else is served in the midst of a script, until it has run for too long. */
static void check_script(const struct instance *instance, struct finding_list *findings) {
    if (!is_blocked_by_script(instance))
        return;
    struct finding finding = finding_make(SEVERITY_CRITICAL, "script-busy",
                                          "A script is blocking the server: other clients get the BUSY error.");
    if (instance->execution->has_written)
        finding_say(&finding, "It has written, so it cannot be killed. Wait for it, or give SHUTDOWN NOSAVE, which "
                              "loses what is not on disk.");
    else
        finding_advise_command(&finding, STEP_STOPS_SCRIPT, AUDIT_NO_DATABASE,
                               (struct slice[]){slice_is(instance->execution->call->argv[0], "fcall") ||
                                                        slice_is(instance->execution->call->argv[0], "fcall_ro")
                                                    ? SLICE("FUNCTION")
                                                    : SLICE("SCRIPT"),
                                                SLICE("KILL")},
                               2);
    finding_add(findings, &finding);
}

static void check_unknown_commands(const struct instance *instance, bool are_unsupported,
                                   struct finding_list *findings) {
    struct text names = {0};
    size_t count = 0;
    const struct unknown_command *command;
    for (size_t i = 0; (command = error_counts_unknown_at(instance->error_counts, i)); i++) {
        struct slice rest = slice_of(command->name);
        if ((unsupported_feature(slice_cut(&rest, '|')) != NULL) == are_unsupported && count++ < NAMES_SHOWN)
            text_printf(&names, "%s%s (%s)", names.length ? ", " : "", command->name,
                        wording_count(command->calls).text);
    }
    if (!count)
        return;
    text_printf(&names, "%s", count > NAMES_SHOWN ? ", ..." : "");
    struct finding finding =
        are_unsupported
            ? finding_make(SEVERITY_WARNING, "unsupported-command",
                           "Clients sent commands that Ebb does not support: %s. Each got an error.", names.data)
            : finding_make(SEVERITY_NOTICE, "unknown-command",
                           "Clients sent commands that Ebb does not know: %s. Each got an error.", names.data);
    finding_advise_tool(&finding, STEP_READS, AUDIT_NO_DATABASE, "call",
                        (struct slice[]){SLICE("INFO"), SLICE("unknowncommands")}, 2);
    finding_add(findings, &finding);
    text_free(&names);
}

static void add_findings(struct service *service, struct finding_list *findings) {
    struct troubles *troubles = module_of(service);
    struct instance *instance = troubles->module.instance;
    check_script(instance, findings);
    check_gates(instance, findings);
    check_memory(troubles, findings);
    check_unknown_commands(instance, true, findings);
    check_unknown_commands(instance, false, findings);
}

static const char *why_not_ready(struct service *service) {
    return is_blocked_by_script(((struct troubles *)module_of(service))->module.instance) ? "busy" : NULL;
}

static void run_ready(struct call *call) {
    const char *reason = health_why_not_ready(call->instance);
    reply_status(call->out, slice_of(reason ? reason : "ok"));
}

static void run_findings(struct call *call) {
    struct finding_list *findings = memory_allocate(call->memory, MEMORY_BUFFER, sizeof *findings);
    finding_list_start(findings);
    health_add_findings(call->instance, findings);
    reply_array(call->out, findings->count);
    for (const struct finding *finding = findings->items; finding < findings->items + findings->count; finding++) {
        reply_map(call->out, 4);
        reply_bulk_text(call->out, "id");
        reply_bulk_text(call->out, finding->id);
        reply_bulk_text(call->out, "severity");
        reply_bulk_text(call->out, wording_severity(finding->severity));
        reply_bulk_text(call->out, "prefix");
        reply_bulk(call->out, audit_prefix_slice(&finding->prefix));
        reply_bulk_text(call->out, "message");
        reply_bulk_text(call->out, finding->message);
    }
    memory_free(call->memory, findings);
}

static double read_is_ready(void *owner) {
    return !health_why_not_ready(owner);
}

static const struct command_row command_rows[] = {
    {"ebb|findings", run_findings, 2,
     COMMAND_OPERATOR | ALSO_IN(CATEGORY_AUDIT) | COMMAND_WHILE_BUSY | COMMAND_NO_MULTI, .syntax = "",
     .summary = "Returns what is wrong with the server at this moment, without looking at its keys."},
    {"ebb|ready", run_ready, 2, COMMAND_ANY_TIME | COMMAND_WHILE_BUSY | COMMAND_NO_SCRIPT | COMMAND_FAST, .syntax = "",
     .summary = "Returns ok, or why the server could not answer a read correctly, as /readyz does."},
};

static const struct metric_row metric_rows[] = {
    {"server", "ready", METRIC_GAUGE, .read = read_is_ready, .help = "Whether a read would be answered correctly."},
};

void troubles_install(struct instance *instance) {
    module_create(
        instance, sizeof(struct troubles),
        (struct service){.tick = look_for_refusals, .add_findings = add_findings, .why_not_ready = why_not_ready});
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), NULL);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), instance);
}
