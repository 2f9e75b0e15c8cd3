/* ACL. */
#include <stdlib.h>

#include "base/log.h"
#include "keyspace/database.h"
#include "server/acl_sources.h"
#include "server/client_view.h"
#include "server/modules.h"

enum {
    PASSWORD_BITS = 256,
    PASSWORD_BITS_MAX = 4096,
    LOG_ENTRIES = 10,
};

static void reply_and_free(struct output *out, struct text *text) {
    reply_bulk(out, text_slice(text));
    text_free(text);
}

static void run_setuser(struct call *call) {
    struct text error = {0};
    call->secret_from = 2;
    if (access_set_user(call->instance->access, call->argv[2], call->argv + 3, call->argc - 3, &error))
        reply_ok(call->out);
    else
        call_error(call, "ERR %s", error.data);
    text_free(&error);
}

static void run_deluser(struct call *call) {
    struct access *access = call->instance->access;
    int64_t count = 0;
    call->secret_from = 2;
    for (size_t i = 2; i < call->argc; i++) {
        if (access_find_user(access, call->argv[i]) == access->default_user) {
            call_error(call, "ERR The 'default' user cannot be removed");
            return;
        }
    }
    for (size_t i = 2; i < call->argc; i++) {
        struct user *user = access_find_user(access, call->argv[i]);
        count += user != NULL;
        if (user)
            access_delete_user(access, user);
    }
    reply_integer(call->out, count);
}

static const struct {
    const char *name;
    void (*describe)(const struct selector *selector, struct text *to);
} selector_parts[] = {{"commands", selector_describe_commands},
                      {"keys", selector_describe_keys},
                      {"channels", selector_describe_channels},
                      {"databases", selector_describe_databases}};

static void reply_selector_parts(struct output *out, const struct selector *selector) {
    for (size_t i = 0; i < COUNT_OF(selector_parts); i++) {
        struct text text = {0};
        selector_parts[i].describe(selector, &text);
        reply_bulk_text(out, selector_parts[i].name);
        reply_and_free(out, &text);
    }
}

static void run_getuser(struct call *call) {
    const struct user *user = access_find_user(call->instance->access, call->argv[2]);
    struct output *out = call->out;
    call->secret_from = 2;
    if (!user) {
        reply_null(out);
        return;
    }
    reply_map(out, 3 + COUNT_OF(selector_parts));
    reply_bulk_text(out, "flags");
    reply_set(out, 1 + user->needs_no_password);
    reply_bulk_text(out, user->is_enabled ? "on" : "off");
    if (user->needs_no_password)
        reply_bulk_text(out, "nopass");
    reply_bulk_text(out, "passwords");
    reply_array(out, user_password_count(user));
    for (size_t i = 0; i < user_password_count(user); i++) {
        struct text digest = {0};
        user_append_password(user, i, &digest);
        reply_and_free(out, &digest);
    }
    reply_selector_parts(out, user_selector(user, 0));
    reply_bulk_text(out, "selectors");
    reply_array(out, user_selector_count(user) - 1);
    for (size_t i = 1; i < user_selector_count(user); i++) {
        reply_map(out, COUNT_OF(selector_parts));
        reply_selector_parts(out, user_selector(user, i));
    }
}

static void list_users(struct call *call, bool with_rules) {
    struct buffer users = {.memory = call->memory};
    access_list_users(call->instance->access, &users);
    reply_array(call->out, users.length / sizeof(struct user *));
    for (struct user **user = (void *)users.data; (char *)user < users.data + users.length; user++) {
        struct text line = {0};
        text_printf(&line, with_rules ? "user %.*s " : "%.*s", (int)(*user)->name.length, (*user)->name.data);
        if (with_rules)
            user_describe(*user, true, &line);
        reply_and_free(call->out, &line);
    }
    buffer_free(&users);
}

static void run_list(struct call *call) {
    list_users(call, true);
}

static void run_users(struct call *call) {
    list_users(call, false);
}

static void run_whoami(struct call *call) {
    reply_bulk(call->out, access_user_name(call->client));
}

static void list_category(struct call *call, struct slice name) {
    int category = command_category_named(name);
    if (category < 0) {
        call_error(call, "ERR Unknown category '%.*s'", CALL_SHOWN(name));
        return;
    }
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    for (struct command *command = command_table_first(call->instance->commands); command;
         command = command_after(command)) {
        if (command->categories >> category & 1) {
            reply_bulk_text(call->out, command->row.name);
            count++;
        }
    }
    reply_array_at(call->out, mark, count);
}

static void run_cat(struct call *call) {
    if (call->argc > 3) {
        call_subcommand_error(call);
    } else if (call->argc == 3) {
        list_category(call, call->argv[2]);
    } else {
        struct output_mark mark = output_leave_mark(call->out);
        size_t count = 0;
        while (command_category_names[count])
            reply_bulk_text(call->out, command_category_names[count++]);
        reply_array_at(call->out, mark, count);
    }
}

static void run_genpass(struct call *call) {
    int64_t bits = PASSWORD_BITS;
    if (call->argc > 3) {
        call_subcommand_error(call);
        return;
    }
    if (call->argc == 3 && !call_integer(call, call->argv[2], &bits, NULL))
        return;
    if (bits < 1 || bits > PASSWORD_BITS_MAX) {
        call_error(call,
                   "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up "
                   "to %d",
                   PASSWORD_BITS_MAX);
        return;
    }
    char digits[PASSWORD_BITS_MAX / 4];
    size_t count = ((size_t)bits + 3) / 4;
    arc4random_buf(digits, count);
    for (size_t i = 0; i < count; i++)
        digits[i] = "0123456789abcdef"[digits[i] & 0xf];
    reply_bulk(call->out, (struct slice){digits, count});
}

static void run_log(struct call *call) {
    struct denial_log *log = &call->instance->access->gate.log;
    int64_t count = LOG_ENTRIES;
    if (call->argc > 3) {
        call_subcommand_error(call);
    } else if (call->argc == 3 && slice_is(call->argv[2], "reset")) {
        denial_log_clear(log);
        reply_ok(call->out);
    } else if (call->argc == 2 || call_integer(call, call->argv[2], &count, NULL)) {
        denial_log_reply(log, call->out, count);
    }
}

static void run_dryrun(struct call *call) {
    const struct user *user = access_find_user(call->instance->access, call->argv[2]);
    struct rights_question request = {ASK_REQUEST, .argv = call->argv + 3, .argc = call->argc - 3,
                                      .db = call->client->db};
    const struct command *command = command_table_resolve(call->instance->commands, request.argv, request.argc);
    call->secret_from = 4;
    if (!user) {
        call_error(call, "ERR User '%.*s' not found", CALL_SHOWN(call->argv[2]));
    } else if (!command || (command->subcommands && request.argc > 1)) {
        call_error(call, "ERR Command '%.*s' not found", CALL_SHOWN(call->argv[3]));
    } else if (!command_accepts(command, request.argc)) {
        call_error(call, "ERR wrong number of arguments for '%s' command", command->row.name);
    } else {
        request.command = command;
        struct denial denial = judge_request(user, &request, database_count(call->keyspace));
        struct text message = {0};
        if (!denial.reason) {
            reply_ok(call->out);
            return;
        }
        denial_explain(&denial, user, false, &message);
        reply_and_free(call->out, &message);
    }
}

static bool check_file(struct call *call) {
    const struct acl_sources *sources = call->module;
    if (!*sources->path)
        call_error(call, "ERR This instance is not configured to use an ACL file. You may want to specify users via "
                         "the ACL SETUSER command and then issue a CONFIG REWRITE (assuming you have a configuration "
                         "file set) in order to store users in the configuration.");
    return !call->failed;
}

static void run_load(struct call *call) {
    struct text error = {0};
    if (!check_file(call))
        return;
    if (acl_sources_load_file(call->module, &error))
        reply_ok(call->out);
    else
        call_error(call, "ERR %s. No user was changed", error.data);
    text_free(&error);
}

static void run_save(struct call *call) {
    struct text error = {0};
    if (!check_file(call))
        return;
    if (acl_sources_save_file(call->module, &error)) {
        reply_ok(call->out);
    } else {
        log_write(call->instance->log, LOG_LEVEL_WARNING, "ACL SAVE failed: %s", error.data);
        call_error(call, "ERR There was an error trying to save the ACLs: %s", error.data);
    }
    text_free(&error);
}

#define HARMLESS (COMMAND_NO_SCRIPT | COMMAND_ANY_TIME)

static const struct command_row command_rows[] = {
    {"acl|cat", run_cat, -2, HARMLESS, NO_KEYS, "[category]", "Lists the categories, or the commands of one."},
    {"acl|deluser", run_deluser, -3, COMMAND_OPERATOR, NO_KEYS, "username [username ...]",
     "Deletes users and closes their connections."},
    {"acl|dryrun", run_dryrun, -4, COMMAND_OPERATOR, NO_KEYS, "username command [arg ...]",
     "Says whether a user may run a command, without running it."},
    {"acl|genpass", run_genpass, -2, HARMLESS, NO_KEYS, "[bits]", "Makes a random password."},
    {"acl|getuser", run_getuser, 3, COMMAND_OPERATOR, NO_KEYS, "username", "Describes a user."},
    {"acl|list", run_list, 2, COMMAND_OPERATOR, NO_KEYS, "", "Lists all users with their rules."},
    {"acl|load", run_load, 2, COMMAND_OPERATOR, NO_KEYS, "", "Replaces all users by those of the ACL file."},
    {"acl|log", run_log, -2, COMMAND_OPERATOR, NO_KEYS, "[count|RESET]", "Lists the latest refusals, or forgets them."},
    {"acl|save", run_save, 2, COMMAND_OPERATOR, NO_KEYS, "", "Writes all users to the ACL file."},
    {"acl|setuser", run_setuser, -3, COMMAND_OPERATOR, NO_KEYS, "username [rule [rule ...]]",
     "Makes or changes a user."},
    {"acl|users", run_users, 2, COMMAND_OPERATOR, NO_KEYS, "", "Lists the names of all users."},
    {"acl|whoami", run_whoami, 2, HARMLESS, NO_KEYS, "", "Names the connection's user."},
};

void acl_commands_install(struct instance *instance) {
    instance->access->gate.log.describe_client = client_describe;
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows),
                      acl_sources_install(instance));
}
