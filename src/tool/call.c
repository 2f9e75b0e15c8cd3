/* ebb call: sends one command, so that advice can be pasted where there is no redis-cli. */
#include <stdio.h>
#include <stdlib.h>

#include "base/readable.h"
#include "tool/nodes.h"
#include "tool/subcommands.h"

enum {
    OPTION_ALL_NODES = ENDPOINT_OPTION_END
};

static void print_text(struct slice text, int depth) {
    do {
        struct slice line = slice_cut(&text, '\n');
        struct text shown = {0};
        line.length -= line.length && line.data[line.length - 1] == '\r';
        if (readable_is_whole(line))
            text_append(&shown, line);
        else
            readable_append(&shown, line);
        printf("%*s%s\n", 2 * depth, "", shown.data);
        text_free(&shown);
    } while (text.length);
}

static void print_reply(const redisReply *reply, int depth) {
    if (reply->type == REDIS_REPLY_INTEGER)
        printf("%*s%lld\n", 2 * depth, "", reply->integer);
    else if (reply->type == REDIS_REPLY_NIL)
        print_text(SLICE("(nil)"), depth);
    else if (reply->str || !reply->elements)
        print_text(reply->str ? remote_slice(reply) : SLICE("(empty)"), depth);
    for (size_t i = 0; i < reply->elements; i++)
        print_reply(reply->element[i], depth + (reply->element[i]->elements != 0));
}

/* Returns whether the command succeeded. */
static bool call_node(struct node *node, const struct text *words, size_t count) {
    remote_send_words(&node->remote, words, count);
    const redisReply *reply = remote_read(&node->remote);
    if (reply && reply->type == REDIS_REPLY_ERROR) {
        struct text shown = {0};
        readable_append(&shown, remote_slice(reply));
        subcommand_fail(&call_subcommand, "%s answers: %s", node->place.data, shown.data);
        text_free(&shown);
        return false;
    }
    if (reply && reply->type == REDIS_REPLY_STATUS)
        printf("%s: ", node->place.data);
    if (reply)
        print_reply(reply, 0);
    return reply;
}

static int call_all(struct server_address *endpoint, const struct text *words, size_t count) {
    struct nodes nodes;
    bool is_connected = nodes_open(&nodes, endpoint), has_succeeded = !nodes.unreachable.length;
    for (size_t i = 0; is_connected && i < nodes.count; i++)
        has_succeeded &= call_node(&nodes.items[i], words, count);
    if (nodes.unreachable.length)
        subcommand_fail(&call_subcommand, "these nodes could not be reached: %s", nodes.unreachable.data);
    int status = nodes_status(&nodes, &call_subcommand);
    nodes_close(&nodes);
    return status || has_succeeded ? status : EXIT_FAILURE;
}

static int call_words(struct server_address *endpoint, char **arguments, size_t count) {
    struct text *words = calloc(count, sizeof *words), error = {0};
    CHECK(words);
    bool is_parsed = true;
    for (size_t i = 0; i < count && is_parsed; i++)
        is_parsed = endpoint_read_argument(endpoint, arguments[i], &words[i], &error);
    int status = is_parsed ? call_all(endpoint, words, count) : subcommand_misused(&call_subcommand, "%s", error.data);
    for (size_t i = 0; i < count; i++)
        text_free(&words[i]);
    free(words);
    text_free(&error);
    return status;
}

static int run(int argc, char **argv) {
    static const struct option options[] = {
        ENDPOINT_LONG_OPTIONS, {"all-nodes", no_argument, NULL, OPTION_ALL_NODES}, {0}};
    struct server_address endpoint = endpoint_default();
    struct text error = {0};
    bool is_parsed = true;
    endpoint.is_one_node = true;
    for (int option;
         is_parsed && (option = getopt_long(argc, argv, "+" ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (option == OPTION_ALL_NODES)
            endpoint.is_one_node = false;
        else
            is_parsed = endpoint_take_option(&endpoint, option, optarg, &error);
    }
    is_parsed = is_parsed && (optind < argc || text_fail(&error, "give a command, after the options"));
    int status = is_parsed ? call_words(&endpoint, argv + optind, (size_t)(argc - optind))
                           : subcommand_refuse(&call_subcommand, &error);
    text_free(&error);
    endpoint_free(&endpoint);
    return status;
}

const struct subcommand call_subcommand = {
    .name = "call",
    .summary = "Sends one command, and prints the reply.",
    .usage = "[OPTION...] COMMAND [ARGUMENT...]",
    .help = "  --all-nodes         send it to every node of a cluster\n\n" ENDPOINT_HELP
            "\nExit status: 0 done, 1 an error, 2 wrong usage.\n",
    .run = run,
};
