/* ebb ping: /readyz for a probe that runs a program. */
#include <stdio.h>
#include <stdlib.h>

#include "audit/wording.h"
#include "base/duration.h"
#include "tool/queries.h"
#include "tool/subcommands.h"

enum {
    PROBE_TIMEOUT_MS = 3 * SECOND_MS
};

/* Redis and Valkey answer PING with the error that a read would get. */
static void ping(struct remote *remote) {
    remote_send(remote, "EBB READY");
    const redisReply *reply = remote_read(remote);
    if (reply && slice_starts_with(remote_slice(reply), SLICE("ERR unknown"))) {
        remote_send(remote, "PING");
        reply = remote_read(remote);
    }
    if (reply && !slice_is(remote_slice(reply), "ok") && !slice_is(remote_slice(reply), "pong"))
        remote_fail(remote, "not ready: %s", wording_name(remote_slice(reply)).text);
}

static int run(int argc, char **argv) {
    static const struct option options[] = {ENDPOINT_LONG_OPTIONS, {0}};
    struct server_address endpoint = endpoint_default();
    struct text error = {0};
    bool is_parsed = true;
    endpoint.timeout_ms = PROBE_TIMEOUT_MS;
    for (int option; is_parsed && (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;)
        is_parsed = endpoint_take_option(&endpoint, option, optarg, &error);
    int status;
    if (is_parsed && (optind == argc || text_fail(&error, "it takes only options; give a URL with -u"))) {
        struct remote remote;
        remote_open(&remote, &endpoint);
        ping(&remote);
        if (remote_is_ok(&remote))
            puts("ok");
        status = remote_status(&remote, &ping_subcommand);
        remote_close(&remote);
    } else {
        status = subcommand_refuse(&ping_subcommand, &error);
    }
    text_free(&error);
    endpoint_free(&endpoint);
    return status;
}

const struct subcommand ping_subcommand = {
    .name = "ping",
    .summary = "Tells whether the server could answer a read correctly, as /readyz does.",
    .usage = "[OPTION...]",
    .help = "It waits for 3 seconds, unless -t says otherwise.\n\n" ENDPOINT_HELP
            "\nExit status: 0 ready, 1 not ready, 2 wrong usage.\n",
    .run = run,
};
