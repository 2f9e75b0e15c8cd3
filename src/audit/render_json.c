#include "audit/render.h"
#include "audit/wording.h"
#include "base/duration.h"
#include "base/markup.h"

static void write_name(struct json *json, const char *field, struct slice name) {
    json_string(json, field, wording_name(name).text);
}

/* An empty one is null. */
static void write_optional(struct json *json, const char *field, const char *words) {
    wording_to_json(json, field, words[0] ? words : NULL);
}

static void write_server(struct json *json, const struct audit_report *report) {
    const struct server_facts *server = &report->server;
    json_open(json, "server", '{');
    write_name(json, "name", slice_of(server->name));
    write_name(json, "policy", slice_of(server->policy));
    json_count(json, "used_bytes", server->used_bytes);
    json_count(json, "limit_bytes", server->limit_bytes);
    json_count(json, "container_bytes", server->container_bytes);
    json_count(json, "hits", report->traffic.hits);
    json_count(json, "misses", report->traffic.misses);
    json_count(json, "evicted_keys", report->traffic.evicted_keys);
    json_close(json, '}');
}

static void write_totals(struct json *json, const struct key_totals *totals) {
    static const char *const bands[TTL_BAND_COUNT] = {"1m", "10m", "1h", "1d", "7d", "longer", "none"};
    json_count(json, "keys", totals->keys);
    json_count(json, "bytes", totals->bytes);
    json_count(json, "keys_without_ttl", totals->keys_by_ttl[TTL_NONE]);
    json_count(json, "bytes_without_ttl", totals->bytes_without_ttl);
    json_open(json, "ttls", '{');
    for (size_t band = 0; band < TTL_BAND_COUNT; band++)
        json_count(json, bands[band], totals->keys_by_ttl[band]);
    json_close(json, '}');
}

static void write_prefixes(struct json *json, const char *field, const struct prefix_row *rows, size_t count) {
    if (!rows) {
        json_string(json, field, NULL);
        return;
    }
    json_open(json, field, '[');
    for (const struct prefix_row *row = rows; row < rows + count; row++) {
        json_open(json, NULL, '{');
        wording_to_json(json, "prefix", wording_group(&row->prefix).text);
        write_totals(json, &row->totals);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_steps(struct json *json, const struct finding *finding, const struct advice_target *target) {
    struct text shell = {0};
    json_open(json, "steps", '[');
    for (const struct advice_step *step = finding->steps; step < finding->steps + finding->step_count; step++) {
        struct text line = {0};
        advice_append_line(&line, step, target);
        json_open(json, NULL, '{');
        json_string(json, "effect", advice_effect_name(step->effect));
        json_string(json, "label", advice_effect_label(step->effect));
        json_string(json, "line", line.data);
        json_close(json, '}');
        if (step->effect == STEP_COUNTS && !shell.length)
            text_append(&shell, text_slice(&line));
        text_free(&line);
    }
    json_close(json, ']');
    json_string(json, "shell", shell.data);
    text_free(&shell);
}

void audit_render_findings(const struct finding_list *findings, const struct advice_target *target, struct json *json) {
    json_open(json, "findings", '[');
    for (const struct finding *finding = findings->items; finding < findings->items + findings->count; finding++) {
        json_open(json, NULL, '{');
        json_string(json, "id", finding->id);
        json_string(json, "severity", wording_severity(finding->severity));
        json_bool(json, "is_live", finding->is_live);
        write_optional(json, "prefix", wording_group(&finding->prefix).text);
        wording_to_json(json, "message", finding->message);
        write_optional(json, "directive", finding->directive);
        write_optional(json, "command", finding->command);
        write_steps(json, finding, target);
        json_open(json, "examples", '[');
        for (size_t i = 0; i < FINDING_EXAMPLES && finding->examples[i].length; i++)
            json_string(json, NULL, wording_example(&finding->examples[i]).text);
        json_close(json, ']');
        json_close(json, '}');
    }
    json_close(json, ']');
}

void audit_render_hot_names(const struct hot_names *hot, struct json *json) {
    json_open(json, "hot", '{');
    json_count_or_null(json, "span_ms", hot->span_ms);
    json_count(json, "reads", hot->reads);
    json_count(json, "writes", hot->writes);
    for (enum hot_list list = 0; list < HOT_LIST_COUNT; list++) {
        json_open(json, wording_hot_list(list), '[');
        for (const struct hot_name *name = hot->names[list]; name < hot->names[list] + hot->counts[list]; name++) {
            json_open(json, NULL, '{');
            json_string(json, "name", wording_example(&name->name).text);
            json_count_or_null(json, "db", list < HOT_READ_PREFIXES ? (int64_t)name->db : -1);
            json_count(json, "count", name->uses);
            json_close(json, '}');
        }
        json_close(json, ']');
    }
    json_close(json, '}');
}

static void write_forecast(struct json *json, const struct audit_report *report) {
    static const char *const scales[FORECAST_SCALE_COUNT] = {"seconds", "minutes", "hours"};
    json_open(json, "forecast", '{');
    for (size_t scale = 0; scale < FORECAST_SCALE_COUNT; scale++) {
        json_open(json, scales[scale], '[');
        for (size_t i = 0; i < AUDIT_PERIODS; i++)
            json_count(json, NULL, report->forecast[scale][i]);
        json_close(json, ']');
    }
    json_open(json, "batches", '[');
    for (const struct expiry_batch *batch = report->batches; batch < report->batches + report->batch_count; batch++) {
        json_open(json, NULL, '{');
        wording_to_json(json, "prefix", wording_group(&batch->prefix).text);
        json_count(json, "keys", batch->keys);
        json_count_or_null(json, "unix_s", batch->unix_s);
        json_count_or_null(json, "in_s", MAX(batch->unix_s - report->started_unix_ms / SECOND_MS, 0));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void write_savings(struct json *json, const struct audit_report *report) {
    json_open(json, "compression", '[');
    for (const struct saving_row *row = report->savings; row < report->savings + report->saving_count; row++) {
        json_open(json, NULL, '{');
        wording_to_json(json, "prefix", wording_name(audit_prefix_slice(&row->prefix)).text);
        json_count(json, "bytes", row->bytes);
        json_count(json, "saved_bytes", row->saved_bytes);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void write_largest(struct json *json, const struct audit_report *report) {
    json_open(json, "largest", '[');
    for (const struct large_key *key = report->largest; key < report->largest + report->largest_count; key++) {
        json_open(json, NULL, '{');
        wording_to_json(json, "key", wording_key(key).text);
        json_count(json, "db", key->db);
        write_name(json, "type", slice_of(key->type));
        json_count(json, "bytes", key->bytes);
        json_count_or_null(json, "elements", key->elements);
        json_count_or_null(json, "ttl_ms", key->ttl_ms);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void audit_render_json(const struct audit_report *report, const struct advice_target *target, struct text *to) {
    struct json *json = &(struct json){.to = to};
    json_open(json, NULL, '{');
    json_string(json, "status", wording_severity(finding_list_severity(&report->findings)));
    json_count_or_null(json, "started_unix_ms", report->started_unix_ms);
    json_count_or_null(json, "duration_ms", report->duration_ms);
    json_count_or_null(json, "db", report->db);
    write_optional(json, "within", wording_group(&report->within).text);
    write_server(json, report);
    write_totals(json, &report->totals);
    audit_render_findings(&report->findings, target, json);
    json_count(json, "omitted_findings", report->findings.omitted);
    json_bool(json, "prefixes_are_exact", report->prefixes_are_exact);
    write_prefixes(json, "prefixes", report->prefixes, report->prefix_count);
    write_forecast(json, report);
    write_largest(json, report);
    write_savings(json, report);
    write_prefixes(json, "evicted", report->has_events ? report->evicted : NULL, report->evicted_count);
    write_prefixes(json, "wiped", report->has_events ? report->wiped : NULL, report->wiped_count);
    if (report->has_events)
        audit_render_hot_names(&report->hot, json);
    else
        json_string(json, "hot", NULL);
    json_close(json, '}');
    text_printf(to, "\n");
}
