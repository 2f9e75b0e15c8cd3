/* ebb audit: Ebb's own report, or one made from outside. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/render.h"
#include "audit/wording.h"
#include "base/duration.h"
#include "tool/progress.h"
#include "tool/queries.h"
#include "tool/scan_audit.h"
#include "tool/subcommands.h"

enum {
    EXIT_FINDINGS = 3,
    POLL_MS = 200
};

enum audit_option {
    OPTION_JSON = ENDPOINT_OPTION_END,
    OPTION_HTML,
    OPTION_FAIL_ON,
    OPTION_SCAN,
    OPTION_PREFIX,
    OPTION_OBSERVE
};

struct audit_request {
    struct server_address endpoint;
    bool as_json, scans;
    const char *html_path, *typed_prefix;
    struct text prefix;
    struct text program, address; /* for the advice */
    enum severity fail_on;        /* SEVERITY_COUNT for never */
    int64_t observe_ms;
};

struct audit_outcome {
    enum severity severity;
    struct text printed, page;
};

static bool take_option(struct audit_request *request, int option, struct text *error) {
    switch (option) {
    case OPTION_JSON:
        return request->as_json = true;
    case OPTION_SCAN:
        return request->scans = true;
    case OPTION_PREFIX:
        return (request->typed_prefix = optarg);
    case OPTION_HTML:
        request->html_path = optarg;
        return true;
    case OPTION_FAIL_ON:
        request->fail_on = wording_severity_named(slice_of(optarg));
        return (request->fail_on != SEVERITY_OK && request->fail_on != SEVERITY_COUNT) ||
               slice_is(slice_of(optarg), "never") ||
               text_fail(error, "--fail-on needs notice, warning, critical or never");
    case OPTION_OBSERVE:
        return duration_parse(slice_of(optarg), &request->observe_ms) ||
               text_fail(error, "--observe needs a duration, such as 30s");
    default:
        return endpoint_take_option(&request->endpoint, option, optarg, error);
    }
}

static bool parse_arguments(struct audit_request *request, int argc, char **argv, struct text *error) {
    static const struct option options[] = {ENDPOINT_LONG_OPTIONS,
                                            {"json", no_argument, NULL, OPTION_JSON},
                                            {"html", required_argument, NULL, OPTION_HTML},
                                            {"fail-on", required_argument, NULL, OPTION_FAIL_ON},
                                            {"prefix", required_argument, NULL, OPTION_PREFIX},
                                            {"scan", no_argument, NULL, OPTION_SCAN},
                                            {"observe", required_argument, NULL, OPTION_OBSERVE},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (!take_option(request, option, error))
            return false;
    }
    if (request->typed_prefix &&
        !endpoint_read_argument(&request->endpoint, request->typed_prefix, &request->prefix, error))
        return false;
    if (request->prefix.length > AUDIT_PREFIX_BYTES)
        return text_fail(error, "--prefix can have at most %d bytes", AUDIT_PREFIX_BYTES);
    subcommand_append_program(&request->program);
    endpoint_format(&request->endpoint, &request->address);
    return optind == argc || text_fail(error, "it takes only options; give a URL with -u");
}

/* An audit takes as long as it takes. A second connection asks how far it is, and finds out if the server hangs. */
static bool await_audit(struct remote *remote, const struct audit_request *request, uint64_t expected_keys) {
    if (remote_await(remote, POLL_MS) || !remote_is_ok(remote))
        return remote_is_ok(remote);
    struct progress progress = progress_start("Auditing", "keys");
    struct text info = {0};
    struct remote probe;
    bool probes = remote_open(&probe, &request->endpoint);
    while (!probe.stop_signal && !(probes && probe.failed) && !remote_await(remote, POLL_MS) && remote_is_ok(remote)) {
        query_info(&probe, "stats", &info);
        uint64_t seen_keys = info_number(&info, "audit_seen_keys");
        progress_update(&progress, (double)seen_keys / (double)MAX(expected_keys, 1), seen_keys);
    }
    if (probe.stop_signal)
        remote->stop_signal = probe.stop_signal;
    progress_clear(&progress);
    remote_close(&probe);
    text_free(&info);
    return remote_is_ok(remote);
}

static void ask_ebb(struct remote *remote, const struct audit_request *request, const struct text *info,
                    struct audit_outcome *outcome) {
    int64_t db = request->endpoint.db;
    struct slice prefix = text_slice(&request->prefix);
    remote_send(remote,
                db == AUDIT_ALL_DATABASES ? "EBB AUDIT STATUS %s HTML PREFIX %b TOOL %s %s"
                                          : "EBB AUDIT STATUS %s HTML PREFIX %b TOOL %s %s DB %d",
                request->as_json ? "JSON" : "TEXT", prefix.data, prefix.length, request->program.data,
                request->address.data, (int)db);
    if (!await_audit(remote, request, info_key_count(info, db)))
        return;
    const redisReply *reply = remote_expect(remote, REDIS_REPLY_ARRAY, "EBB AUDIT");
    if (!reply)
        return;
    outcome->severity = reply->elements == 3 ? wording_severity_named(remote_slice(reply->element[0])) : SEVERITY_COUNT;
    if (outcome->severity == SEVERITY_COUNT) {
        remote_fail_with(remote, "EBB AUDIT", reply);
        return;
    }
    text_append(&outcome->printed, remote_slice(reply->element[1]));
    text_append(&outcome->page, remote_slice(reply->element[2]));
}

static void scan(struct nodes *nodes, const struct audit_request *request, struct audit_outcome *outcome) {
    struct audit_report *report = malloc(sizeof *report);
    CHECK(report);
    struct advice_target target = {request->program.data, request->address.data, .is_cluster = nodes->is_cluster};
    if (scan_audit_run(nodes,
                       (struct scan_request){request->endpoint.db, text_slice(&request->prefix), request->observe_ms},
                       report)) {
        outcome->severity = finding_list_severity(&report->findings);
        (request->as_json ? audit_render_json : audit_render_text)(report, &target, &outcome->printed);
        audit_render_html(report, &target, &outcome->page);
    }
    free(report);
}

/* The first release's own audit knew neither prefixes nor the tool's address, and had no field "ready". */
static bool audits_itself(const struct nodes *nodes) {
    const struct text *info = &nodes->items->info;
    return !nodes->is_cluster && info_is_ebb(info) && info_field(info, "ready").length;
}

static bool write_file(const char *path, const struct text *contents) {
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    bool is_written = fputs(contents->data, file) >= 0;
    return fclose(file) == 0 && is_written;
}

/* The report is printed first, so that a long audit is not lost to a bad path. */
static int deliver(const struct audit_request *request, const struct audit_outcome *outcome) {
    bool prints_page = request->html_path && strcmp(request->html_path, "-") == 0;
    (void)fputs((prints_page ? &outcome->page : &outcome->printed)->data, stdout);
    if (request->html_path && !prints_page && !write_file(request->html_path, &outcome->page))
        return subcommand_fail(&audit_subcommand, "cannot write %s: %s", request->html_path, strerror(errno));
    return outcome->severity >= request->fail_on ? EXIT_FINDINGS : EXIT_SUCCESS;
}

static int audit(struct audit_request *request) {
    struct nodes nodes;
    struct audit_outcome outcome = {0};
    if (nodes_open(&nodes, &request->endpoint)) {
        if (audits_itself(&nodes) && !request->scans)
            ask_ebb(&nodes.items->remote, request, &nodes.items->info, &outcome);
        else
            scan(&nodes, request, &outcome);
    }
    int status = nodes_are_ok(&nodes) ? deliver(request, &outcome) : nodes_status(&nodes, &audit_subcommand);
    text_free(&outcome.printed);
    text_free(&outcome.page);
    nodes_close(&nodes);
    return status;
}

static int run(int argc, char **argv) {
    struct audit_request request = {endpoint_default(), .fail_on = SEVERITY_WARNING, .observe_ms = SECOND_MS};
    struct text error = {0};
    int status =
        parse_arguments(&request, argc, argv, &error) ? audit(&request) : subcommand_refuse(&audit_subcommand, &error);
    text_free(&request.prefix);
    text_free(&request.program);
    text_free(&request.address);
    text_free(&error);
    endpoint_free(&request.endpoint);
    return status;
}

const struct subcommand audit_subcommand = {
    .name = "audit",
    .summary = "Reports on the prefixes, TTLs and risks of Ebb, Redis or Valkey.",
    .usage = "[--json] [--html FILE] [OPTION...]",
    .help = "It covers all databases unless one is given, and changes no key.\n\n"
            "  --prefix PREFIX     look inside this prefix: only its keys, grouped by what follows it\n"
            "  --json              print JSON instead of text\n"
            "  --html FILE         also write one self-contained page; - prints only that\n"
            "  --fail-on LEVEL     notice, warning, critical or never; warning unless given\n"
            "  --scan              use SCAN even where the server has EBB AUDIT\n"
            "  --observe DURATION  how long to watch evictions and hits before a scan; 1s unless given\n"
            "\n" ENDPOINT_HELP "\nExit status: 0 passed, 3 a finding at the level or worse, 1 the audit failed, "
            "2 wrong usage.\n",
    .run = run,
};
