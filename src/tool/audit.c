/* ebb audit: Ebb's own report, or one made from outside. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/render.h"
#include "audit/wording.h"
#include "base/duration.h"
#include "tool/inquiry.h"
#include "tool/progress.h"
#include "tool/subcommands.h"
#include "tool/survey.h"

enum {
    EXIT_FINDINGS = 3,
    POLL_MS = 200
};

enum audit_option {
    OPTION_JSON = ENDPOINT_OPTION_END,
    OPTION_HTML,
    OPTION_FAIL_ON,
    OPTION_SCAN,
    OPTION_OBSERVE
};

struct audit_request {
    struct server_address endpoint;
    bool as_json, scans;
    const char *html_path;
    enum severity fail_on; /* SEVERITY_COUNT for never */
    int64_t observe_ms;
};

struct audit_outcome {
    enum severity severity;
    struct text printed, page;
};

/* SEVERITY_COUNT for a word that is none. */
static enum severity severity_named(struct slice word) {
    enum severity severity = SEVERITY_OK;
    while (severity < SEVERITY_COUNT && !slice_is(word, wording_severity(severity)))
        severity++;
    return severity;
}

static bool take_option(struct audit_request *request, int option, struct text *error) {
    switch (option) {
    case OPTION_JSON:
        return request->as_json = true;
    case OPTION_SCAN:
        return request->scans = true;
    case OPTION_HTML:
        request->html_path = optarg;
        return true;
    case OPTION_FAIL_ON:
        request->fail_on = severity_named(slice_of(optarg));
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
                                            {"scan", no_argument, NULL, OPTION_SCAN},
                                            {"observe", required_argument, NULL, OPTION_OBSERVE},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (!take_option(request, option, error))
            return false;
    }
    return optind == argc || text_fail(error, "it takes only options; give a URL with -u");
}

/* An audit takes as long as it takes. A second connection asks how far it is, and finds out if the server hangs. */
static bool await_audit(struct remote *remote, const struct audit_request *request, uint64_t expected_keys) {
    if (remote_await(remote, POLL_MS) || !remote_is_going(remote))
        return remote_is_going(remote);
    struct progress progress = progress_start("Auditing", "keys");
    struct text info = {0};
    struct remote probe;
    bool probes = remote_open(&probe, &request->endpoint);
    while (!probe.stop_signal && !(probes && probe.failed) && !remote_await(remote, POLL_MS) &&
           remote_is_going(remote)) {
        inquiry_info(&probe, "stats", &info);
        uint64_t seen_keys = info_number(&info, "audit_seen_keys");
        progress_update(&progress, (double)seen_keys / (double)MAX(expected_keys, 1), seen_keys);
    }
    if (probe.stop_signal)
        remote->stop_signal = probe.stop_signal;
    progress_clear(&progress);
    remote_close(&probe);
    text_free(&info);
    return remote_is_going(remote);
}

static void ask_ebb(struct remote *remote, const struct audit_request *request, const struct text *info,
                    struct audit_outcome *outcome) {
    int64_t db = request->endpoint.db;
    const char *form = request->as_json ? "JSON" : "TEXT";
    if (db == AUDIT_ALL_DATABASES)
        remote_send(remote, "EBB AUDIT STATUS %s HTML", form);
    else
        remote_send(remote, "EBB AUDIT STATUS %s HTML DB %d", form, (int)db);
    if (!await_audit(remote, request, survey_key_count(info, db)))
        return;
    const redisReply *reply = remote_expect(remote, REDIS_REPLY_ARRAY, "EBB AUDIT");
    if (!reply)
        return;
    outcome->severity = reply->elements == 3 ? severity_named(remote_slice(reply->element[0])) : SEVERITY_COUNT;
    if (outcome->severity == SEVERITY_COUNT) {
        remote_fail_with(remote, "EBB AUDIT", reply);
        return;
    }
    text_append(&outcome->printed, remote_slice(reply->element[1]));
    text_append(&outcome->page, remote_slice(reply->element[2]));
}

static void scan(struct remote *remote, const struct audit_request *request, const struct text *info,
                 struct audit_outcome *outcome) {
    struct audit_report *report = malloc(sizeof *report);
    CHECK(report);
    if (survey_server(remote, info, request->endpoint.db, request->observe_ms, report)) {
        outcome->severity = report->severity;
        (request->as_json ? audit_render_json : audit_render_text)(report, &outcome->printed);
        audit_render_html(report, &outcome->page);
    }
    free(report);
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

static int audit(const struct audit_request *request) {
    struct remote remote;
    struct text info = {0};
    struct audit_outcome outcome = {0};
    remote_open(&remote, &request->endpoint);
    inquiry_info(&remote, "all", &info);
    if (remote_is_going(&remote))
        (survey_is_ebb(&info) && !request->scans ? ask_ebb : scan)(&remote, request, &info, &outcome);
    int status = remote_is_going(&remote) ? deliver(request, &outcome) : remote_status(&remote, &audit_subcommand);
    text_free(&outcome.printed);
    text_free(&outcome.page);
    text_free(&info);
    remote_close(&remote);
    return status;
}

static int run(int argc, char **argv) {
    struct audit_request request = {endpoint_default(), .fail_on = SEVERITY_WARNING, .observe_ms = SECOND_MS};
    struct text error = {0};
    int status = parse_arguments(&request, argc, argv, &error) ? audit(&request)
                 : error.length                                ? subcommand_misused(&audit_subcommand, "%s", error.data)
                                                               : subcommand_show_usage(&audit_subcommand);
    text_free(&error);
    endpoint_free(&request.endpoint);
    return status;
}

const struct subcommand audit_subcommand = {
    .name = "audit",
    .summary = "Reports on the prefixes, TTLs and risks of Ebb, Redis or Valkey.",
    .usage = "[--json] [--html FILE] [OPTION...]",
    .help = "It covers all databases unless one is given, and changes no key.\n\n"
            "  --json              print JSON instead of text\n"
            "  --html FILE         also write one self-contained page; - prints only that\n"
            "  --fail-on LEVEL     notice, warning, critical or never; warning unless given\n"
            "  --scan              use SCAN even where the server has EBB AUDIT\n"
            "  --observe DURATION  how long to watch evictions and hits before a scan; 1s unless given\n"
            "\n" ENDPOINT_HELP "\nExit status: 0 passed, 3 a finding at the level or worse, 1 the audit failed, "
            "2 wrong usage.\n",
    .run = run,
};
