/* EBB RULE. */
#include "keyspace/rules/rules.h"

#include "audit/finding.h"
#include "audit/wording.h"
#include "commands/installers.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/tenants/quotas.h"
#include "runtime/call.h"
#include "runtime/module.h"
#include "runtime/rights.h"

enum {
    REFUSAL_SHOWN_MS = 60 * 1000
};

/* A rule can remove every key under its prefix, and one with a stream copies their values there. */
static bool require_rights(struct call *call, struct slice prefix, const struct rule_terms *terms) {
    unsigned rights = RIGHT_WRITE;
    for (enum departure_reason reason = 0; reason < DEPARTURE_REASON_COUNT; reason++) {
        struct slice stream = rule_stream(terms, reason);
        if (stream.length && !rights_require_key(call, RIGHTS_EVERY_DB, stream, RIGHT_WRITE))
            return false;
        rights |= stream.length ? RIGHT_READ : 0;
    }
    return rights_require_prefix(call, RIGHTS_EVERY_DB, prefix, rights);
}

static void set_rule(struct call *call) {
    struct rule_terms terms;
    struct text error = {0};
    if (rule_parse_terms(call->argv + 4, call->argc - 4, &terms, &error) &&
        require_rights(call, call->argv[3], &terms) && rules_set(call->keyspace, call->argv[3], &terms, &error))
        reply_ok(call->out);
    else if (!call->failed)
        call_error(call, "ERR %s", error.data);
    text_free(&error);
}

static void delete_rules(struct call *call) {
    for (size_t i = 3; i < call->argc; i++) {
        if (!rights_require_prefix(call, RIGHTS_EVERY_DB, call->argv[i], RIGHT_WRITE))
            return;
    }
    int64_t deleted = 0;
    for (size_t i = 3; i < call->argc; i++)
        deleted += rules_remove(call->keyspace, call->argv[i]);
    reply_integer(call->out, deleted);
}

static void describe_rule(struct output *out, const struct rule *rule) {
    size_t counters = 0;
    while (rule_counters[counters].name)
        counters++;
    struct text directive = {0};
    rule_format(&directive, rule->prefix.bytes, &rule->terms);
    reply_map(out, 4 + counters);
    reply_bulk_text(out, "prefix");
    reply_bulk(out, rule->prefix.bytes);
    reply_bulk_text(out, "rule");
    reply_bulk(out, text_slice(&directive));
    reply_bulk_text(out, "acted");
    reply_integer(out, (int64_t)rule_acts(rule));
    for (size_t i = 0; i < counters; i++) {
        reply_bulk_text(out, rule_counters[i].name);
        reply_integer(out, (int64_t)rule_counter_read(&rule_counters[i], &rule->counts));
    }
    reply_bulk_text(out, "counting");
    reply_integer(out, rule->tenant.is_counting);
    text_free(&directive);
}

/* Whoever may see the audit sees every prefix there too. */
static void list_rules(struct call *call) {
    const struct slice audit[] = {SLICE("ebb"), SLICE("audit")};
    const struct command *command = command_table_resolve_real(call->instance->commands, audit, COUNT_OF(audit));
    bool sees_all = rights_allow_request(call->client, command, audit, COUNT_OF(audit));
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (size_t i = 0; i < rules_count(call->keyspace); i++) {
        const struct rule *rule = rules_at(call->keyspace, i);
        if (sees_all || rights_allow_prefix(call, call->client->db, rule->prefix.bytes, RIGHT_ANY)) {
            describe_rule(call->out, rule);
            count++;
        }
    }
    reply_array_at(call->out, mark, count);
}

static void run_rule(struct call *call) {
    bool sets = slice_is(call->argv[2], "set"), lists = slice_is(call->argv[2], "list");
    if (!sets && !lists && !slice_is(call->argv[2], "del"))
        call_error(call, "ERR unknown subcommand '%.*s'. Try EBB HELP.", CALL_SHOWN(call->argv[2]));
    else if (lists != (call->argc == 3))
        call_arity_error(call);
    else if (sets)
        set_rule(call);
    else if (lists)
        list_rules(call);
    else
        delete_rules(call);
    quotas_hurry(call->keyspace);
}

static void add_findings(struct service *service, struct finding_list *findings) {
    const struct keyspace *keyspace = ((struct module *)module_of(service))->instance->keyspace;
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        const struct rule *rule = rules_at(keyspace, i);
        if (!rule->counts.refused || timeline_now(keyspace) - rule->tenant.refused_ms > REFUSAL_SHOWN_MS)
            continue;
        struct finding finding =
            finding_make(SEVERITY_CRITICAL, "quota-reached",
                         "Writes under %s get OOM errors: they would pass its quota, and it has no key that may be "
                         "evicted. Raise the quota, or give the rule a policy.",
                         wording_name(rule->prefix.bytes).text);
        finding_set_prefix(&finding, rule->prefix.bytes);
        finding_add(findings, &finding);
    }
}

static const struct command_row rows[] = {
    {"ebb|rule", run_rule, -3, COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_ANY_TIME,
     .syntax =
         "SET prefix [JITTER duration|share] [DEFAULT-TTL duration] [MAX-TTL duration] [PIN] "
         "[SLIDING duration] [SINGLE-FLIGHT duration] [REFRESH-AHEAD duration] [ON-EXPIRE stream] [ON-EVICT stream] "
         "[QUOTA size|share] [RESERVE size|share] [POLICY policy] [NO-COMPRESSION] [NONE] | "
         "DEL prefix [prefix ...] | LIST",
     .summary = "Sets, deletes or lists the rules for keys under a prefix."},
};

void rules_install(struct instance *instance) {
    module_create(instance, sizeof(struct module),
                  (struct service){.add_findings = add_findings, .destroy = module_free});
    command_table_add(instance->commands, "server", rows, COUNT_OF(rows), NULL);
}
