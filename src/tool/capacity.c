/* ebb capacity: the capacity curve in words and sizes, and the limit to choose. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/advice.h"
#include "audit/wording.h"
#include "tool/nodes.h"
#include "tool/queries.h"
#include "tool/scan_audit.h"
#include "tool/subcommands.h"

enum {
    OPTION_JSON = ENDPOINT_OPTION_END,
    BAR_COLUMNS = 30
};

/* A lower limit would evict at once, so one is recommended only if the data would fit it. */
static size_t recommend(const struct server_facts *server) {
    size_t best = advice_best_point(&server->curve, advice_safe_limit_bytes(server));
    while (best < CAPACITY_PRESENT_POINT &&
           server->curve.points[best].limit_bytes < server->used_bytes + server->used_bytes / 4)
        best++;
    return best;
}

static void print_curve(const struct capacity_curve *curve, size_t best) {
    static const char *const names[CAPACITY_POINTS] = {"a quarter", "half", "now", "twice", "four times"};
    printf("\n  %-10s  %10s  %9s\n", "", "maxmemory", "hit ratio");
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        int length = (int)round(curve->points[i].hit_ratio * BAR_COLUMNS);
        printf("  %-10s  %10s  %8.1f%%  %.*s%s\n", names[i], wording_bytes(curve->points[i].limit_bytes).text,
               100 * curve->points[i].hit_ratio, length, "##############################",
               i == best && !curve->is_warming ? "  <- recommended" : "");
    }
    putchar('\n');
}

static void explain(const struct server_facts *server, size_t best, const char *line) {
    const struct capacity_point *points = server->curve.points, *present = &points[CAPACITY_PRESENT_POINT];
    if (server->curve.is_warming)
        puts("The curve is still warming up: it rests on too few reads to recommend a limit. Ask again later.");
    else if (best > CAPACITY_PRESENT_POINT)
        printf("Raise maxmemory to %s. The hit ratio would rise from %.1f%% to about %.1f%%.\n",
               wording_bytes(points[best].limit_bytes).text, 100 * present->hit_ratio, 100 * points[best].hit_ratio);
    else if (advice_best_point(&server->curve, UINT64_MAX) > CAPACITY_PRESENT_POINT)
        printf("More memory would raise the hit ratio, but the container or machine has only %s.\n",
               wording_bytes(server->container_bytes).text);
    else if (best < CAPACITY_PRESENT_POINT)
        printf("More memory would not raise the hit ratio. %s would hold the present data too.\n",
               wording_bytes(points[best].limit_bytes).text);
    else
        printf("Keep maxmemory at %s. More would not raise the hit ratio.\n", wording_bytes(present->limit_bytes).text);
    if (line)
        printf("%s:\n    %s\n", advice_effect_label(STEP_CHANGES_SETTINGS), line);
}

static void print_json(const char *place, const struct capacity_curve *curve, size_t best, const char *line) {
    struct text text = {0};
    struct json *json = &(struct json){.to = &text};
    json_open(json, NULL, '{');
    json_string(json, "server", place);
    json_bool(json, "is_warming", curve->is_warming);
    json_open(json, "curve", '[');
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        json_open(json, NULL, '{');
        json_count(json, "limit_bytes", curve->points[i].limit_bytes);
        json_count(json, "hits_per_million", (uint64_t)round(curve->points[i].hit_ratio * 1e6));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_count_or_null(json, "recommended_bytes", curve->is_warming ? -1 : (int64_t)curve->points[best].limit_bytes);
    json_string(json, "line", line);
    json_close(json, '}');
    puts(text.data);
    text_free(&text);
}

static void report(struct nodes *nodes, bool as_json) {
    struct node *node = nodes->items;
    struct server_facts server = scan_audit_read_facts(node);
    if (!server.has_curve) {
        remote_send(&node->remote, "EBB CAPACITY");
        const redisReply *reply = remote_read(&node->remote);
        if (reply && (server.is_ebb || !node->info.length))
            remote_fail_with(&node->remote, "EBB CAPACITY", reply);
        remote_fail(&node->remote, "only Ebb keeps a capacity curve; for another server, give a trace to ebb simulate");
        return;
    }
    struct text place = {0}, line = {0};
    size_t best = recommend(&server);
    nodes_describe(nodes, &place);
    if (best != CAPACITY_PRESENT_POINT && !server.curve.is_warming) {
        subcommand_append_program(&line);
        text_printf(&line, " call ");
        node->endpoint.is_one_node = false;
        endpoint_format(&node->endpoint, &line);
        size_t bytes = server.curve.points[best].limit_bytes;
        text_printf(&line, " CONFIG SET maxmemory %zu%s", bytes % MIB ? bytes : bytes / MIB, bytes % MIB ? "" : "mb");
    }
    if (as_json) {
        print_json(place.data, &server.curve, best, line.data);
    } else {
        printf("Connected to %s. It uses %s, under %s.\n", place.data, wording_bytes(server.used_bytes).text,
               wording_name(slice_of(server.policy)).text);
        print_curve(&server.curve, best);
        explain(&server, best, line.data);
    }
    text_free(&place);
    text_free(&line);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {ENDPOINT_LONG_OPTIONS, {"json", no_argument, NULL, OPTION_JSON}, {0}};
    struct server_address endpoint = endpoint_default();
    struct text error = {0};
    struct nodes nodes = {0};
    bool is_parsed = true, as_json = false;
    for (int option; is_parsed && (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        as_json |= option == OPTION_JSON;
        is_parsed = option == OPTION_JSON || endpoint_take_option(&endpoint, option, optarg, &error);
    }
    is_parsed = is_parsed && (optind == argc || text_fail(&error, "it takes only options; give a URL with -u"));
    endpoint.is_one_node = true;
    if (is_parsed && nodes_open(&nodes, &endpoint))
        report(&nodes, as_json);
    int status =
        is_parsed ? nodes_status(&nodes, &capacity_subcommand) : subcommand_refuse(&capacity_subcommand, &error);
    nodes_close(&nodes);
    text_free(&error);
    endpoint_free(&endpoint);
    return status;
}

const struct subcommand capacity_subcommand = {
    .name = "capacity",
    .summary = "Shows the hit ratio to expect with more or less memory, and recommends a limit.",
    .usage = "[--json] [OPTION...]",
    .help = "It changes nothing. The server must be Ebb, with a maxmemory.\n\n"
            "  --json              print JSON instead of text\n\n" ENDPOINT_HELP,
    .run = run,
};
