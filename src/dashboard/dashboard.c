#include "dashboard/dashboard.h"

#include <errno.h>

#include "access/access.h"
#include "audit/render.h"
#include "base/metric.h"
#include "base/number.h"
#include "base/option.h"
#include "commands/ebb/auditor.h"
#include "dashboard/exposition.h"
#include "dashboard/history.h"
#include "dashboard/hosts.h"
#include "dashboard/http.h"
#include "dashboard/page.h"
#include "dashboard/prometheus.h"
#include "dashboard/status.h"
#include "runtime/health.h"

enum {
    /* An audit is followed by a rest of this many times its length, so a large server is audited less often. */
    AUDIT_REST_FACTOR = 50,
    RUN_ID_BITS = 48, /* a JavaScript number holds them exactly */
};

struct dashboard {
    struct service service;
    struct instance *instance;
    struct auditor *auditor;
    char *trusted_hosts;
    int64_t audit_interval_s;
    /* Both NULL while it is off. */
    struct http *http;
    struct metric_history *history;
    uint64_t run_id; /* tells the page when the history is another */
    uint64_t report_number;
    int64_t reported_us;
};

static void note_report(struct dashboard *dashboard) {
    if (dashboard->report_number == auditor_report_number(dashboard->auditor))
        return;
    dashboard->report_number = auditor_report_number(dashboard->auditor);
    dashboard->reported_us = dashboard->instance->monotonic_us;
}

/* Audits are made only while somebody looks at them. */
static void refresh_audit(struct dashboard *dashboard) {
    const struct audit_report *report = auditor_last_report(dashboard->auditor);
    note_report(dashboard);
    int64_t age_ms = (dashboard->instance->monotonic_us - dashboard->reported_us) / 1000;
    if (dashboard->audit_interval_s &&
        (!report || age_ms >= MAX(dashboard->audit_interval_s * 1000, report->duration_ms * AUDIT_REST_FACTOR)))
        auditor_request(dashboard->auditor);
}

static void serve_metrics(struct dashboard *dashboard, struct http_reply *reply) {
    refresh_audit(dashboard);
    reply->type = EXPOSITION_TYPE;
    prometheus_write(dashboard->instance, auditor_last_report(dashboard->auditor), &reply->body);
}

static void serve_health(const struct dashboard *dashboard, struct http_reply *reply) {
    /* Requests are served in the midst of a command only when that is a script which has run for too long. */
    const char *trouble = metrics_read(dashboard->instance->metrics, "loading") != 0 ? "loading"
                          : dashboard->instance->execution                           ? "busy"
                                                                                     : NULL;
    reply->status = trouble ? HTTP_UNAVAILABLE : HTTP_OK;
    text_printf(&reply->body, "%s\n", trouble ? trouble : "ok");
}

static void serve_readiness(const struct dashboard *dashboard, struct http_reply *reply) {
    const char *reason = health_why_not_ready(dashboard->instance);
    reply->status = reason ? HTTP_UNAVAILABLE : HTTP_OK;
    text_printf(&reply->body, "%s\n", reason ? reason : "ok");
}

/* The host by which the reader reached this port is the best guess at how they reach the main one. */
static void name_address(const struct instance *instance, const struct http_request *request, struct text *to) {
    struct text place = {0}, port = {0}, tls_port = {0};
    options_get(instance->options, SLICE("port"), &port);
    options_get(instance->options, SLICE("tls-port"), &tls_port);
    bool has_plain = strcmp(port.data, "0") != 0, has_tls = tls_port.length && strcmp(tls_port.data, "0") != 0;
    struct slice host = host_without_port(slice_of(request->host ? request->host : "127.0.0.1"));
    if (has_plain || has_tls)
        text_append(&place, host);
    else
        options_get(instance->options, SLICE("unixsocket"), &place);
    text_printf(&place, ":%s", has_plain || !has_tls ? port.data : tls_port.data);
    advice_append_address(to, text_slice(&place), !has_plain && has_tls);
    text_free(&place);
    text_free(&port);
    text_free(&tls_port);
}

static void serve_status(struct dashboard *dashboard, const struct http_request *request, struct http_reply *reply) {
    const char *after = request->after;
    struct text address = {0};
    name_address(dashboard->instance, request, &address);
    struct json *json = &(struct json){.to = &reply->body};
    uint64_t last_seen;
    if (!after || !number_parse_unsigned(slice_of(after), &last_seen))
        last_seen = 0;
    refresh_audit(dashboard);
    reply->type = "application/json";
    json_open(json, NULL, '{');
    json_count(json, "run_id", dashboard->run_id);
    json_count(json, "audit_number", dashboard->report_number);
    json_bool(json, "audits", dashboard->audit_interval_s != 0);
    status_write(dashboard->instance, auditor_hot_keys(dashboard->auditor),
                 &(struct advice_target){"ebb", address.data, .is_cluster_node = dashboard->instance->sharding != NULL},
                 json);
    history_write(dashboard->history, last_seen, json);
    json_close(json, '}');
    text_free(&address);
}

static void refuse(struct http_reply *reply, enum http_status status, const char *reason) {
    reply->status = status;
    text_printf(&reply->body, "%s\n", reason);
}

static void serve_audit(struct dashboard *dashboard, const struct http_request *request, struct http_reply *reply) {
    const struct audit_report *report = auditor_last_report(dashboard->auditor);
    refresh_audit(dashboard);
    if (!report && !dashboard->audit_interval_s) {
        refuse(reply, HTTP_NOT_FOUND, "No audit has been made, and http-audit-interval is 0. Run EBB AUDIT.");
    } else if (!report) {
        reply->is_deferred = true;
        refuse(reply, HTTP_UNAVAILABLE, "The first audit is under way. Ask again in a moment.");
    } else {
        struct text address = {0};
        name_address(dashboard->instance, request, &address);
        reply->type = "application/json";
        audit_render_json(
            report,
            &(struct advice_target){"ebb", address.data, .is_cluster_node = dashboard->instance->sharding != NULL},
            &reply->body);
        text_free(&address);
    }
}

static void serve_file(const char *path, struct http_reply *reply) {
    for (const struct page_file *file = page_files; file->path; file++) {
        if (strcmp(file->path, path) == 0) {
            reply->type = file->type;
            text_append(&reply->body, file->content);
            return;
        }
    }
    refuse(reply, HTTP_NOT_FOUND, "There is no such page. Try /, /metrics, /healthz or /readyz.");
}

static bool admit(const struct dashboard *dashboard, const struct http_request *request, struct http_reply *reply) {
    const struct instance *instance = dashboard->instance;
    /* A probe has nowhere safe to keep a password, and learns no more than a connection would tell it. */
    bool is_probe = strcmp(request->path, "/healthz") == 0 || strcmp(request->path, "/readyz") == 0;
    /* The pages show what the audit does, so they need the same right. */
    const struct command *audit =
        command_table_resolve_real(instance->commands, (struct slice[]){SLICE("ebb"), SLICE("audit")}, 2);
    enum visitor_standing standing =
        !is_probe               ? access_judge_visitor(instance->access, request->user, request->password, audit)
        : instance->needs_login ? VISITOR_PROVEN
                                : VISITOR_UNPROVEN;
    if (standing == VISITOR_PROVEN)
        return true;
    if (standing == VISITOR_UNKNOWN) {
        refuse(reply, HTTP_UNAUTHORIZED,
               "Give a user and its password, or the server's password (requirepass) with any user name.");
    } else if (standing == VISITOR_FORBIDDEN) {
        refuse(reply, HTTP_FORBIDDEN, "This user may not see the audit. It needs the rule +@audit.");
    } else if (request->is_untrusted) {
        refuse(reply, HTTP_FORBIDDEN,
               "Ebb is running in protected mode: no password is set, so it serves only its own machine. "
               "Set requirepass, or, if only trusted machines can reach it, set protected-mode to no.");
    } else if (request->host && !host_is_trusted(slice_of(request->host), slice_of(dashboard->trusted_hosts))) {
        refuse(reply, HTTP_FORBIDDEN,
               "No password is set, so Ebb answers only to an IP address or localhost. "
               "Set requirepass, or add this host's name to http-hosts.");
    }
    return reply->status == HTTP_OK;
}

static void serve(void *context, const struct http_request *request, struct http_reply *reply) {
    struct dashboard *dashboard = context;
    if (!admit(dashboard, request, reply))
        return;
    if (strcmp(request->path, "/metrics") == 0)
        serve_metrics(dashboard, reply);
    else if (strcmp(request->path, "/healthz") == 0)
        serve_health(dashboard, reply);
    else if (strcmp(request->path, "/readyz") == 0)
        serve_readiness(dashboard, reply);
    else if (strcmp(request->path, "/status.json") == 0)
        serve_status(dashboard, request, reply);
    else if (strcmp(request->path, "/audit.json") == 0)
        serve_audit(dashboard, request, reply);
    else
        serve_file(strcmp(request->path, "/") == 0 ? "/index.html" : request->path, reply);
}

static void switch_off(struct dashboard *dashboard) {
    http_close(dashboard->http);
    history_destroy(dashboard->history);
    dashboard->http = NULL;
    dashboard->history = NULL;
}

bool dashboard_switch(struct dashboard *dashboard, bool on, struct text *error) {
    if (!on)
        switch_off(dashboard);
    if (!on || dashboard->http)
        return true;
    dashboard->http = http_open(dashboard->instance->memory, dashboard->instance->loop, serve, dashboard);
    if (!dashboard->http)
        return text_fail(error, "cannot start the HTTP server: %s", strerror(errno));
    dashboard->history = history_create(dashboard->instance);
    dashboard->run_id = random_seed() >> (64 - RUN_ID_BITS);
    return true;
}

void dashboard_accept(struct dashboard *dashboard, int fd, bool is_untrusted) {
    http_adopt(dashboard->http, fd, is_untrusted);
}

static void tick(struct service *service) {
    struct dashboard *dashboard = CONTAINER_OF(service, struct dashboard, service);
    note_report(dashboard);
    if (!dashboard->http)
        return;
    http_tick(dashboard->http);
    history_tick(dashboard->history);
}

static void destroy(struct service *service) {
    struct dashboard *dashboard = CONTAINER_OF(service, struct dashboard, service);
    switch_off(dashboard);
    memory_free(dashboard->instance->memory, dashboard);
}

static const struct option_row option_rows[] = {
    {"http-hosts", .type = OPTION_TEXT, .flags = OPTION_WORDS, .offset = offsetof(struct dashboard, trusted_hosts),
     .initial = "", .help = "Names that the HTTP port answers to without a password, beside localhost and addresses."},
    {"http-audit-interval", .type = OPTION_INTEGER, .offset = offsetof(struct dashboard, audit_interval_s),
     .most = INT32_MAX, .initial = "10",
     .help = "The least seconds between the audits that the page and /metrics start; 0 for none."},
};

struct dashboard *dashboard_install(struct instance *instance, struct auditor *auditor) {
    struct dashboard *dashboard = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *dashboard);
    *dashboard =
        (struct dashboard){.service = {.tick = tick, .destroy = destroy}, .instance = instance, .auditor = auditor};
    instance_add_service(instance, &dashboard->service);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), dashboard);
    return dashboard;
}
