/* ebb check: all that would stop a move to Ebb, the memory that it would need, and the steps. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "tool/check/sources.h"
#include "tool/check/verdict.h"
#include "tool/subcommands.h"

enum {
    OPTION_JSON = ENDPOINT_OPTION_END,
    EXIT_BLOCKED = 3
};

struct check_request {
    struct server_address endpoint;
    bool as_json, names_server;
    char **paths;
};

static int look(struct move_review *review, struct check_request *request) {
    struct text error = {0};
    int status = EXIT_SUCCESS;
    for (char **path = request->paths; *path && !status; path++) {
        if (!check_file(review, *path, &error))
            status = subcommand_fail(&check_subcommand, "%s", error.data);
    }
    text_free(&error);
    if (status || (*request->paths && !request->names_server))
        return status;
    struct nodes nodes;
    if (nodes_open(&nodes, &request->endpoint))
        check_servers(review, &nodes);
    status = nodes_status(&nodes, &check_subcommand);
    nodes_close(&nodes);
    return status;
}

static int check(struct check_request *request) {
    struct move_review review;
    if (!review_open(&review))
        return subcommand_fail(&check_subcommand, "cannot start: %s", strerror(errno));
    int status = look(&review, request);
    if (!status) {
        struct text verdict = {0};
        (request->as_json ? verdict_write_json : verdict_write_text)(&review, &verdict);
        (void)fputs(verdict.data, stdout);
        text_free(&verdict);
        status = review_is_blocked(&review) ? EXIT_BLOCKED : EXIT_SUCCESS;
    }
    review_close(&review);
    return status;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {ENDPOINT_LONG_OPTIONS, {"json", no_argument, NULL, OPTION_JSON}, {0}};
    struct check_request request = {.endpoint = endpoint_default()};
    struct text error = {0};
    bool is_parsed = true;
    for (int option; is_parsed && (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        request.as_json |= option == OPTION_JSON;
        request.names_server |= option != OPTION_JSON;
        is_parsed = option == OPTION_JSON || endpoint_take_option(&request.endpoint, option, optarg, &error);
    }
    request.paths = argv + optind;
    int status = is_parsed ? check(&request) : subcommand_refuse(&check_subcommand, &error);
    text_free(&error);
    endpoint_free(&request.endpoint);
    return status;
}

const struct subcommand check_subcommand = {
    .name = "check",
    .summary = "Lists what would stop a move from Redis or Valkey, the memory needed, and the steps.",
    .usage = "[FILE...] [--json] [OPTION...]",
    .help = "A FILE is a configuration or a snapshot. Without one, or with an option below, it looks at a running\n"
            "server, and changes nothing there.\n\n"
            "  --json              print JSON instead of text\n\n" ENDPOINT_HELP
            "\nExit status: 0 nothing blocks the move, 3 something does, 1 the check failed, 2 wrong usage.\n",
    .run = run,
};
