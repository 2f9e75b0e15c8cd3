/* What a running server uses: commands, options, users, functions and modules. */
#include "audit/wording.h"
#include "base/number.h"
#include "base/words.h"
#include "runtime/unsupported.h"
#include "tool/check/sources.h"
#include "tool/queries.h"

static const redisReply *ask_for_list(struct move_review *review, struct node *node, enum obstacle_area area,
                                      const char *command) {
    remote_send(&node->remote, command);
    const redisReply *reply = remote_read(&node->remote);
    if (!reply || reply->type == REDIS_REPLY_ARRAY)
        return reply;
    /* A server that is too old for a command has nothing for it to list. CONFIG has always been there. */
    if (area == AREA_OPTIONS || !slice_starts_with(remote_slice(reply), SLICE("ERR unknown")))
        review_add(review, area, false, "Not checked, as the server refuses %s: %s", command,
                   wording_name(remote_slice(reply)).text);
    return NULL;
}

/* `name` is as in INFO: "get", or "config|get". */
static bool has_command(const struct move_review *review, struct slice name) {
    const struct command *command = command_table_find(review->server->commands, slice_cut(&name, '|'));
    return command && (!name.length || !command->subcommands || command_find_subcommand(command, name));
}

static void check_commands(struct move_review *review, const struct node *node) {
    for (struct slice rest = text_slice(&node->info); rest.length;) {
        struct slice line = slice_cut(&rest, '\n'), name = slice_cut(&line, ':');
        uint64_t calls;
        if (!slice_equal(slice_cut(&name, '_'), SLICE("cmdstat")) || has_command(review, name))
            continue;
        slice_cut(&line, '=');
        /* An earlier check may have sent this one. */
        if (!number_parse_unsigned(slice_cut(&line, ','), &calls) || !calls || slice_is(name, "module|list"))
            continue;
        struct slice container = name;
        const char *feature = unsupported_feature(slice_cut(&container, '|'));
        review_add(review, AREA_COMMANDS, true, "Clients have called %s, which Ebb does not have%s%s",
                   wording_name(name).text, feature ? ": it does not support " : "", feature ? feature : "");
    }
}

static void try_directive(struct move_review *review, const struct slice *words, size_t count) {
    struct text error = {0};
    if (!configuration_check_directive(review->server->options, words, count, &error))
        review_add(review, AREA_OPTIONS, true, "%s", error.data);
    text_free(&error);
}

/* CONFIG GET gives one string, where a file has one word or several. */
static void try_option(struct move_review *review, const struct setting *setting, struct slice name,
                       struct slice value) {
    struct text line = {0};
    struct words words;
    text_append_quoted(&line, name);
    text_printf(&line, " ");
    (setting->row->flags & OPTION_WORDS ? text_append : text_append_quoted)(&line, value);
    if (words_split(&words, text_slice(&line))) {
        try_directive(review, words.items, words.count);
        words_free(&words);
    }
    text_free(&line);
}

static void check_options(struct move_review *review, struct node *node) {
    const redisReply *options = ask_for_list(review, node, AREA_OPTIONS, "CONFIG GET *");
    struct text unknown = {0};
    for (size_t i = 0; options && i + 1 < options->elements; i += 2) {
        struct slice name = remote_slice(options->element[i]), value = remote_slice(options->element[i + 1]);
        const struct setting *setting = options_find(review->server->options, name);
        if (!setting)
            text_printf(&unknown, "%s%s", unknown.length ? ", " : "", wording_name(name).text);
        else if (value.length && !slice_is(name, "dir") && !(setting->row->flags & OPTION_LINES))
            try_option(review, setting, name, value);
    }
    if (unknown.length)
        review_add(review, AREA_OPTIONS, false, "Ebb would refuse these options if a configuration file named them: %s",
                   unknown.data);
    text_free(&unknown);
}

static void check_users(struct move_review *review, struct node *node) {
    const redisReply *users = ask_for_list(review, node, AREA_COMMANDS, "ACL LIST");
    for (size_t i = 0; users && i < users->elements; i++) {
        struct words words;
        if (words_split(&words, remote_slice(users->element[i]))) {
            if (words.count)
                try_directive(review, words.items, words.count);
            words_free(&words);
        }
    }
}

static void check_functions(struct move_review *review, struct node *node) {
    const redisReply *libraries = ask_for_list(review, node, AREA_DATA, "FUNCTION LIST WITHCODE");
    for (size_t i = 0; libraries && i < libraries->elements; i++)
        review_try_function(review, remote_slice(reply_field(libraries->element[i], "library_code")));
}

/* Redis 8 and Valkey 9 come with some, so a module blocks a move only through its keys and commands. */
static void check_modules(struct move_review *review, struct node *node) {
    const redisReply *modules = ask_for_list(review, node, AREA_MODULES, "MODULE LIST");
    for (size_t i = 0; modules && i < modules->elements; i++) {
        struct slice name = remote_slice(reply_field(modules->element[i], "name"));
        if (!slice_is(name, "lua"))
            review_add(review, AREA_MODULES, false,
                       "The module %s is loaded, and Ebb has no modules; any use of it is listed as blocking",
                       wording_name(name).text);
    }
}

void check_servers(struct move_review *review, struct nodes *nodes) {
    struct node *first = nodes->items;
    if (!first->info.length) {
        remote_fail(&first->remote, "the server does not answer INFO, which names its databases and commands");
        return;
    }
    nodes_describe(nodes, &review->subjects);
    text_printf(&review->subjects, ". Its commands are known for the last %s, or since its statistics were reset.\n",
                wording_duration((int64_t)MIN(info_number(&first->info, "uptime_in_seconds"), INT32_MAX) * 1000).text);
    text_append(&review->host, text_slice(&first->endpoint.host));
    review->port = (int64_t)info_number(&first->info, "tcp_port");
    review->is_cluster = info_number(&first->info, "cluster_enabled");
    review->has_password = first->endpoint.password.length;
    if (nodes->unreachable.length)
        review_add(review, AREA_OPTIONS, false, "Not checked, as they could not be reached: %s",
                   nodes->unreachable.data);
    check_functions(review, first);
    check_users(review, first);
    NODES_EACH (node, nodes) {
        check_commands(review, node);
        check_options(review, node);
        check_modules(review, node);
        if (node->holds_keys && nodes_are_ok(nodes))
            check_server_data(review, node);
    }
}
