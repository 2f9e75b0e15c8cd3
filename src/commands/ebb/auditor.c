#include "commands/ebb/auditor.h"

#include <stdio.h>

#include "audit/render.h"
#include "audit/wording.h"
#include "base/metric.h"
#include "base/readable.h"
#include "commands/ebb/audit_commands.h"
#include "commands/ebb/audit_history.h"
#include "commands/ebb/hot_keys.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/settings.h"
#include "runtime/call.h"
#include "runtime/health.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    SCANS_PER_STEP = 4,
    FORMS_MAX = 8,
    TARGET_SIZE = 1024
};

enum form {
    FORM_LINES,
    FORM_TEXT,
    FORM_JSON,
    FORM_HTML,
    FORM_STATUS,
    FORM_COUNT
};

/* A client that has asked for a report. */
struct audit_waiter {
    struct suspension suspension;
    struct chain link;
    struct client *client;
    int64_t db;
    struct audit_prefix within;
    char program[TARGET_SIZE], address[TARGET_SIZE];
    bool is_muted;
    size_t form_count;
    enum form forms[FORMS_MAX];
};

struct auditor {
    struct service service;
    struct instance *instance;
    size_t (*read_container_bytes)(void);
    struct audit_history *history;
    struct hot_keys *hot_keys;
    /* Whoever asks during an audit waits for the next, which shows all that it did before asking. */
    struct chain waiting, served;
    bool is_requested;

    struct audit *audit; /* the one that is running, or NULL */
    int64_t scope;       /* its database, or AUDIT_ALL_DATABASES */
    struct audit_prefix within;
    uint32_t db, end_db;
    const struct rule *last_rule; /* within one step */
    bool last_rule_exempts;
    uint64_t cursor, seen_keys;

    struct audit_report *report;
    uint64_t report_number;
};

static struct audit_waiter *waiter_of(struct chain *link) {
    return CONTAINER_OF(link, struct audit_waiter, link);
}

static void release(struct audit_waiter *waiter) {
    chain_remove(&waiter->link);
    client_resume(waiter->client);
    memory_free(waiter->client->instance->memory, waiter);
}

static void interrupt(struct suspension *suspension, enum wake_reason reason) {
    struct audit_waiter *waiter = CONTAINER_OF(suspension, struct audit_waiter, suspension);
    if (reason != WAKE_GONE && !waiter->is_muted)
        reply_error(waiter->client->out, SLICE("UNBLOCKED the audit was interrupted"));
    release(waiter);
}

static void render(const struct audit_report *report, const struct advice_target *target, enum form form,
                   struct text *to) {
    if (form == FORM_STATUS)
        text_printf(to, "%s", wording_severity(finding_list_severity(&report->findings)));
    else if (form == FORM_JSON)
        audit_render_json(report, target, to);
    else if (form == FORM_HTML)
        audit_render_html(report, target, to);
    else
        audit_render_text(report, target, to);
}

/* As HELP does, because redis-cli shows a string's line breaks as "\n". */
static void reply_lines(struct output *out, struct slice text) {
    struct output_mark mark = output_leave_mark(out);
    size_t count = 0;
    for (; text.length; count++)
        reply_status(out, slice_cut(&text, '\n'));
    reply_array_at(out, mark, count);
}

static void answer(const struct audit_waiter *waiter, const struct audit_report *report) {
    struct output *out = waiter->client->out;
    struct advice_target target = {waiter->program, waiter->address,
                                   .is_cluster_node = waiter->client->instance->sharding != NULL};
    if (waiter->form_count > 1)
        reply_array(out, waiter->form_count);
    for (const enum form *form = waiter->forms; form < waiter->forms + waiter->form_count; form++) {
        struct text text = {0};
        render(report, &target, *form, &text);
        (*form == FORM_LINES ? reply_lines : reply_bulk)(out, text_slice(&text));
        text_free(&text);
    }
}

static void answer_all(struct auditor *auditor, const struct audit_report *report) {
    CHAIN_EACH (link, &auditor->served) {
        if (!waiter_of(link)->is_muted)
            answer(waiter_of(link), report);
        release(waiter_of(link));
    }
}

static int64_t unix_now_ms(const struct keyspace *keyspace) {
    return timeline_to_unix(keyspace, timeline_now(keyspace));
}

static void start_audit(struct auditor *auditor) {
    struct keyspace *keyspace = auditor->instance->keyspace;
    auditor->scope = chain_is_empty(&auditor->waiting) ? AUDIT_ALL_DATABASES : waiter_of(auditor->waiting.next)->db;
    auditor->within =
        chain_is_empty(&auditor->waiting) ? (struct audit_prefix){0} : waiter_of(auditor->waiting.next)->within;
    CHAIN_EACH (link, &auditor->waiting) {
        if (waiter_of(link)->db == auditor->scope && audit_prefix_equal(&waiter_of(link)->within, &auditor->within)) {
            chain_remove(link);
            chain_append(&auditor->served, link);
        }
    }
    bool is_whole = auditor->scope == AUDIT_ALL_DATABASES;
    auditor->db = is_whole ? 0 : (uint32_t)auditor->scope;
    auditor->end_db = is_whole ? database_count(keyspace) : auditor->db + 1;
    auditor->cursor = auditor->seen_keys = 0;
    auditor->audit =
        audit_start(memory_allocate(auditor->instance->memory, MEMORY_BUFFER, audit_size()), unix_now_ms(keyspace),
                    auditor->scope, audit_prefix_slice(&auditor->within), random_seed());
}

static void drop_audit(struct auditor *auditor) {
    memory_free(auditor->instance->memory, auditor->audit);
    auditor->audit = NULL;
    auditor->seen_keys = 0;
}

static void visit(void *context, const struct object *object) {
    struct auditor *auditor = context;
    const struct instance *instance = auditor->instance;
    const struct rule *rule = rules_match(instance->keyspace, object_key(object));
    if (rule && rule != auditor->last_rule) {
        auditor->last_rule = rule;
        auditor->last_rule_exempts = audit_rule_exempts(rule);
    }
    auditor->seen_keys++;
    struct audited_key key = {.name = object_key(object),
                              .type = value_type_name(object_type(object)),
                              .db = auditor->db,
                              .elements = inspect_count_elements(object),
                              .is_pinned = rule && rule->terms.pin,
                              .resists_eviction = audit_rule_resists_eviction(rule),
                              .is_exempt = rule && auditor->last_rule_exempts,
                              .bytes = value_bytes(instance->memory, object),
                              .deadline_unix_ms = object_has_deadline(object)
                                                      ? timeline_to_unix(instance->keyspace, object_deadline(object))
                                                      : -1};
    audit_add(auditor->audit, &key);
    if (inspect_could_compress(object) && !(rule && rule->terms.no_compression) &&
        audit_wants_value(auditor->audit, &key))
        audit_add_value(auditor->audit, string_value(object));
}

static const struct rule *find_rule(const void *keyspace, struct slice key) {
    return rules_match(keyspace, key);
}

static struct server_facts gather_facts(const struct auditor *auditor) {
    const struct instance *instance = auditor->instance;
    struct server_facts facts = {.name = "Ebb " EBB_VERSION,
                                 .is_ebb = true,
                                 .is_lone_replica = instance->is_replica && !instance->sharding,
                                 .used_bytes = memory_used(instance->memory),
                                 .limit_bytes = room_limit(instance->keyspace),
                                 .container_bytes = auditor->read_container_bytes(),
                                 .keys_calls = command_table_find_real(instance->commands, SLICE("keys"))->calls};
    (void)snprintf(facts.policy, sizeof facts.policy, "%s",
                   eviction_policy_names[keyspace_settings(instance->keyspace)->policy]);
    for (size_t i = 0; i < rules_count(instance->keyspace); i++)
        facts.has_quotas |= audit_rule_has_quota(rules_at(instance->keyspace, i));
    facts.has_curve = capacity_recent_curve(instance->keyspace, &facts.curve) == CAPACITY_KNOWN;
    return facts;
}

static void finish_audit(struct auditor *auditor) {
    struct instance *instance = auditor->instance;
    struct hot_names hot;
    hot_keys_list(auditor->hot_keys, &hot);
    struct audit_context context = {gather_facts(auditor), .hot = &hot, .find_rule = find_rule,
                                    .rules = instance->keyspace};
    void *history = audit_history_copy(auditor->history, &context);
    struct audit_report *report = memory_allocate(instance->memory, MEMORY_BUFFER, sizeof *report);
    audit_finish(auditor->audit, unix_now_ms(instance->keyspace), &context, report);
    audit_check_largest(report);
    health_add_findings(instance, &report->findings);
    drop_audit(auditor);
    answer_all(auditor, report);
    if (auditor->scope == AUDIT_ALL_DATABASES && !auditor->within.length) {
        if (!auditor->report)
            auditor->report = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *report);
        *auditor->report = *report;
        auditor->report_number++;
        auditor->is_requested = false;
    }
    memory_free(instance->memory, report);
    memory_free(instance->memory, history);
}

static void scan_some(struct auditor *auditor) {
    auditor->last_rule = NULL;
    for (size_t i = 0; i < SCANS_PER_STEP && auditor->db < auditor->end_db; i++) {
        auditor->cursor = database_scan(auditor->instance->keyspace, auditor->db, auditor->cursor, visit, auditor);
        auditor->db += !auditor->cursor;
    }
}

static bool step(struct service *service) {
    struct auditor *auditor = CONTAINER_OF(service, struct auditor, service);
    if (!auditor->audit && !auditor->is_requested && chain_is_empty(&auditor->waiting))
        return false;
    if (!auditor->audit)
        start_audit(auditor);
    else if (!auditor->is_requested && chain_is_empty(&auditor->served))
        drop_audit(auditor);
    else if (auditor->db < auditor->end_db)
        scan_some(auditor);
    else
        finish_audit(auditor);
    return true;
}

static bool take_prefix(struct call *call, struct slice prefix, struct audit_waiter *waiter) {
    if (prefix.length > AUDIT_PREFIX_BYTES) {
        call_error(call, "ERR the prefix can have at most %d bytes", AUDIT_PREFIX_BYTES);
        return false;
    }
    waiter->within.length = (uint8_t)prefix.length;
    memcpy(waiter->within.bytes, prefix.data, prefix.length);
    return true;
}

static bool take_shell_words(struct call *call, struct slice words, char to[TARGET_SIZE]) {
    if (words.length < TARGET_SIZE && readable_is_whole(words))
        return snprintf(to, TARGET_SIZE, "%.*s", (int)words.length, words.data) >= 0;
    call_error(call, "ERR the tool's program and address must be text of less than %d bytes", TARGET_SIZE);
    return false;
}

/* Returns how many arguments it took, or 0 after an error. */
static size_t take_option(struct call *call, size_t at, struct audit_waiter *waiter) {
    static const char *const names[FORM_COUNT] = {"lines", "text", "json", "html", "status"};
    const struct slice *words = call->argv + at;
    size_t left = call->argc - at;
    uint32_t db;
    for (enum form form = 0; form < FORM_COUNT && waiter->form_count < FORMS_MAX; form++) {
        if (slice_is(words[0], names[form])) {
            waiter->forms[waiter->form_count++] = form;
            return 1;
        }
    }
    if (slice_is(words[0], "prefix") && left > 1)
        return take_prefix(call, words[1], waiter) ? 2 : 0;
    if (slice_is(words[0], "tool") && left > 2)
        return take_shell_words(call, words[1], waiter->program) && take_shell_words(call, words[2], waiter->address)
                   ? 3
                   : 0;
    if (!slice_is(words[0], "db") || left < 2)
        call_syntax_error(call);
    else if (call_database(call, words[1], &db))
        waiter->db = db;
    return call->failed ? 0 : 2;
}

static bool parse_arguments(struct call *call, struct audit_waiter *waiter) {
    for (size_t at = 2, taken; at < call->argc; at += taken) {
        if (!(taken = take_option(call, at, waiter)))
            return false;
    }
    waiter->form_count = MAX(waiter->form_count, 1);
    return true;
}

/* The one by which this client came. */
static void name_own_address(struct audit_waiter *waiter) {
    char local[CONNECTION_ADDRESS_SIZE];
    struct text address = {0};
    connection_local_address(waiter->client->connection, local);
    advice_append_address(&address, slice_of(local), connection_transport(waiter->client->connection)->layer != NULL);
    (void)snprintf(waiter->address, TARGET_SIZE, "%s", address.data);
    text_free(&address);
}

static void run_audit(struct call *call) {
    struct auditor *auditor = call->module;
    struct audit_waiter request = {.suspension.interrupt = interrupt,
                                   .client = call->client,
                                   .db = AUDIT_ALL_DATABASES,
                                   .program = "ebb",
                                   .is_muted = call->out != call->client->out};
    if (!parse_arguments(call, &request))
        return;
    if (call->nested || !call->client->connection) {
        call_error(call, "ERR EBB AUDIT needs a connection that can wait for it");
        return;
    }
    if (!request.address[0])
        name_own_address(&request);
    struct audit_waiter *waiter = memory_allocate(call->memory, MEMORY_FIXED, sizeof *waiter);
    *waiter = request;
    chain_append(&auditor->waiting, &waiter->link);
    client_suspend(call->client, &waiter->suspension);
}

void auditor_request(struct auditor *auditor) {
    auditor->is_requested = true;
}

const struct hot_keys *auditor_hot_keys(const struct auditor *auditor) {
    return auditor->hot_keys;
}

const struct audit_report *auditor_last_report(const struct auditor *auditor) {
    return auditor->report;
}

uint64_t auditor_report_number(const struct auditor *auditor) {
    return auditor->report_number;
}

static void tick(struct service *service) {
    audit_history_tick(CONTAINER_OF(service, struct auditor, service)->history);
}

static void destroy(struct service *service) {
    struct auditor *auditor = CONTAINER_OF(service, struct auditor, service);
    drop_audit(auditor);
    audit_history_destroy(auditor->history);
    memory_free(auditor->instance->memory, auditor->report);
    memory_free(auditor->instance->memory, auditor);
}

static const struct command_row command_rows[] = {
    {"ebb|audit", run_audit, -2,
     COMMAND_ADMIN | ALSO_IN(CATEGORY_AUDIT) | COMMAND_NO_SCRIPT | COMMAND_NO_MULTI | COMMAND_WHILE_STALE,
     .syntax = "[DB index] [PREFIX prefix] [TOOL program address] [LINES|TEXT|JSON|HTML|STATUS ...]",
     .summary = "Reports on prefixes, TTLs and risks, without holding up other clients."},
};

static const struct metric_row metric_rows[] = {
    {"stats", "audit_seen_keys", METRIC_GAUGE, .offset = offsetof(struct auditor, seen_keys),
     .help = "Keys that the running audit has seen so far; 0 when none runs."},
};

struct auditor *auditor_install(struct instance *instance, size_t (*read_container_bytes)(void)) {
    struct auditor *auditor = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *auditor);
    *auditor = (struct auditor){.service = {.tick = tick, .step = step, .destroy = destroy},
                                .instance = instance,
                                .read_container_bytes = read_container_bytes,
                                .history = audit_history_create(instance)};
    auditor->hot_keys = hot_keys_install(instance);
    inspect_install(instance);
    stampedes_install(instance);
    troubles_install(instance);
    chain_init(&auditor->waiting);
    chain_init(&auditor->served);
    instance_add_service(instance, &auditor->service);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), auditor);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), auditor);
    return auditor;
}
