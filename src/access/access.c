#include "access/access.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/option.h"
#include "keyspace/database.h"
#include "runtime/pubsub.h"

#define DEFAULT_NAME SLICE("default")

struct user_rules_context access_rules_context(const struct access *access) {
    const struct instance *instance = access->module.instance;
    return (struct user_rules_context){instance->memory, instance->commands, access->new_users_get_all_channels};
}

struct user *access_find_user(const struct access *access, struct slice name) {
    const struct name_entry *entry = name_map_find(&access->users, name);
    return entry ? entry->value : NULL;
}

static int compare_names(const void *first, const void *second) {
    return slice_compare((*(const struct user *const *)first)->name, (*(const struct user *const *)second)->name);
}

void access_list_users(const struct access *access, struct buffer *users) {
    for (const struct name_entry *entry = NULL; (entry = name_map_next(&access->users, entry));)
        buffer_append(users, &entry->value, sizeof(struct user *));
    qsort(users->data, access->users.count, sizeof(struct user *), compare_names);
}

struct slice access_user_name(const struct client *client) {
    if (client->flags & CLIENT_REPLAYING)
        return SLICE("(superuser)");
    return client->user ? client->user->name : DEFAULT_NAME;
}

/* Takes over what `value` holds. */
static struct user *store(struct name_map *users, struct slice name, const struct user *value) {
    struct name_entry *entry = name_map_add(users, name);
    if (entry->value)
        user_free(entry->value);
    else
        entry->value = memory_allocate(users->memory, MEMORY_FIXED, sizeof *value);
    struct user *user = entry->value;
    *user = *value;
    user->name = entry->name;
    return user;
}

static bool may_run(const struct access *access, const struct user *user, const struct command *command) {
    struct rights_question request = {ASK_REQUEST, command, &command->word, 1, .db = 0};
    return !judge_request(user, &request, database_count(access->module.instance->keyspace)).reason;
}

static bool may_run_named(const struct access *access, const struct user *user, struct slice name) {
    return may_run(access, user, command_table_find_real(access->module.instance->commands, name));
}

static bool may_keep_subscription(const void *user, enum subscription_kind kind, struct slice name) {
    return judge_channel(user, name, kind == SUBSCRIPTION_PATTERN);
}

/* These sessions go on being sent data without another command, which the gate could refuse. */
static bool may_keep_session(const struct access *access, const struct user *user, const struct client *client) {
    if (client->flags & CLIENT_MONITOR && !may_run_named(access, user, SLICE("monitor")))
        return false;
    if (client->flags & CLIENT_REPLICA && !may_run_named(access, user, SLICE("psync")) &&
        !may_run_named(access, user, SLICE("sync")))
        return false;
    return pubsub_all_subscriptions(client, may_keep_subscription, user);
}

static void disconnect(struct client *client) {
    const struct execution *execution = client->instance->execution;
    if (execution && execution->caller == client)
        connection_close_after_replies(client->connection);
    else
        connection_close(client->connection);
}

static bool is_logged_in_as(const struct access *access, const struct client *client, const struct user *user) {
    return access_gate_user(&access->gate, client) == user && !(client->flags & CLIENT_REPLAYING);
}

static void enforce(struct access *access, const struct user *user) {
    struct instance *instance = access->module.instance;
    if (user == access->default_user)
        instance->needs_login = !user->is_enabled || !user->needs_no_password;
    if (user->is_unlimited)
        return;
    admission_add_gate(instance, &access->gate.authority.gate);
    CHAIN_EACH (link, &instance->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (is_logged_in_as(access, client, user) && !may_keep_session(access, user, client))
            disconnect(client);
    }
}

static bool has_any_limits(const struct access *access) {
    for (const struct name_entry *entry = NULL; (entry = name_map_next(&access->users, entry));) {
        if (!((const struct user *)entry->value)->is_unlimited)
            return true;
    }
    CHAIN_EACH (link, &access->module.instance->clients) {
        if (CONTAINER_OF(link, struct client, link)->user == &access->nobody)
            return true;
    }
    return false;
}

bool access_set_user(struct access *access, struct slice name, const struct slice *rules, size_t count,
                     struct text *error) {
    const char *objection = user_name_objection(name);
    if (objection)
        return text_fail(error, "%s", objection);
    struct user_rules_context context = access_rules_context(access);
    const struct user *old = access_find_user(access, name);
    struct user draft;
    if (old)
        user_copy(&draft, old);
    else
        user_init(&draft, &context);
    if (!user_apply(&draft, &context, rules, count, true, error)) {
        user_free(&draft);
        return false;
    }
    enforce(access, store(&access->users, name, &draft));
    if (draft.is_unlimited && !has_any_limits(access))
        admission_remove_gate(&access->gate.authority.gate);
    /* A password that was taken away must not come back through CONFIG REWRITE. */
    if (old == access->default_user && !user_has_password(old, text_slice(&access->password)))
        text_free(&access->password);
    return true;
}

void access_delete_user(struct access *access, struct user *user) {
    struct instance *instance = access->module.instance;
    CHECK(user != access->default_user);
    struct user_rules_context context = access_rules_context(access);
    if (!access->nobody.shortcuts.length)
        CHECK(user_apply(&access->nobody, &context, NULL, 0, false, NULL));
    CHAIN_EACH (link, &instance->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->user != user)
            continue;
        /* The rest of its transaction or script is refused. */
        admission_add_gate(instance, &access->gate.authority.gate);
        client->user = &access->nobody;
        disconnect(client);
    }
    name_map_remove(&access->users, name_map_find(&access->users, user->name));
    user_free(user);
    memory_free(instance->memory, user);
}

void access_init_set(const struct access *access, struct name_map *set) {
    name_map_init(set, access->users.memory, access->users.seed);
}

bool access_add_to_set(const struct access *access, struct name_map *set, const struct slice *words, size_t count,
                       struct text *error) {
    const char *objection = user_name_objection(words[0]);
    if (objection)
        return text_fail(error, "%s", objection);
    if (name_map_find(set, words[0]))
        return text_fail(error, "Duplicate user '%.*s' found", CALL_SHOWN(words[0]));
    struct user_rules_context context = access_rules_context(access);
    struct user draft;
    user_init(&draft, &context);
    return user_apply(store(set, words[0], &draft), &context, words + 1, count - 1, false, error);
}

void access_free_set(struct name_map *set) {
    for (struct name_entry *entry = NULL; (entry = name_map_next(set, entry));) {
        user_free(entry->value);
        memory_free(set->memory, entry->value);
    }
    name_map_clear(set);
}

static void add_default_user(const struct access *access, struct name_map *set) {
    struct slice words[] = {DEFAULT_NAME, SLICE("on"), SLICE("nopass"), SLICE("~*"), SLICE("&*"), SLICE("+@all")};
    CHECK(access_add_to_set(access, set, words, COUNT_OF(words), NULL));
}

/* Redis drops requirepass for any default user that is declared, even one without a password. */
static void lend_requirepass(struct access *access, struct user *user) {
    struct slice password = text_slice(&access->password);
    if (!password.length || user_has_password(user, password))
        return;
    if (!user_password_count(user)) {
        user_set_password(user, password);
        return;
    }
    log_write(access->module.instance->log, LOG_LEVEL_WARNING,
              "requirepass is ignored, as the default user is declared with another password");
    text_free(&access->password);
}

void access_adopt_set(struct access *access, struct name_map *set) {
    if (!name_map_find(set, DEFAULT_NAME))
        add_default_user(access, set);
    lend_requirepass(access, name_map_find(set, DEFAULT_NAME)->value);
    struct buffer old = {.memory = set->memory};
    access_list_users(access, &old);
    for (struct user **user = (void *)old.data; (char *)user < old.data + old.length; user++) {
        if (!name_map_find(set, (*user)->name))
            access_delete_user(access, *user);
    }
    buffer_free(&old);
    for (struct name_entry *entry = NULL; (entry = name_map_next(set, entry));) {
        enforce(access, store(&access->users, entry->name, entry->value));
        memory_free(set->memory, entry->value);
    }
    name_map_clear(set);
}

bool access_has_only_requirepass(const struct access *access, const struct user *user) {
    return user == access->default_user && access->password.length && user_password_count(user) == 1 &&
           user_has_password(user, text_slice(&access->password));
}

static void log_in(struct client *client, const struct user *user) {
    client->user = user;
    client_set_authenticated(client, true);
}

/* `user` may be NULL. */
static bool accepts(const struct user *user, struct slice password) {
    bool is_right = user_has_password(user, password);
    return user && user->is_enabled && (is_right || user->needs_no_password);
}

bool access_log_in(struct call *call, struct slice name, struct slice password) {
    struct access *access = call->instance->access;
    const struct user *user = access_find_user(access, name);
    if (accepts(user, password)) {
        log_in(call->client, user);
        return true;
    }
    struct denial denial = {DENIED_LOGIN, call->argv[0], 0};
    denial_log_add(&access->gate.log, &denial, name, access_gate_context(call), call->client);
    call_error(call, "WRONGPASS invalid username-password pair or user is disabled.");
    return false;
}

bool access_log_in_by_name(struct client *client, struct slice name) {
    struct access *access = client->instance->access;
    const struct user *user = access_find_user(access, name);
    if (user && user->is_enabled)
        log_in(client, user);
    else
        denial_log_add(&access->gate.log, &(struct denial){DENIED_LOGIN, SLICE("certificate"), 0}, name, "toplevel",
                       client);
    return user && user->is_enabled;
}

enum visitor_standing access_judge_visitor(struct access *access, const char *name, const char *password,
                                           const struct command *command) {
    struct slice guess = slice_of(password ? password : "");
    const struct user *user = name ? access_find_user(access, slice_of(name)) : NULL;
    if (!accepts(user, guess))
        user = accepts(access->default_user, guess) ? access->default_user : NULL;
    if (user && may_run(access, user, command))
        return user->needs_no_password ? VISITOR_UNPROVEN : VISITOR_PROVEN;
    bool is_known = user && (user != access->default_user || !user->needs_no_password);
    struct denial denial = {is_known ? DENIED_COMMAND : DENIED_LOGIN, slice_of(command->row.name), 0};
    /* A browser first asks without a password. */
    if (name)
        denial_log_add(&access->gate.log, &denial, is_known ? user->name : slice_of(name), "http", NULL);
    return is_known ? VISITOR_FORBIDDEN : VISITOR_UNKNOWN;
}

static bool parse_password(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct access *access = owner;
    (void)count;
    (void)error;
    text_free(&access->password);
    text_append(&access->password, words[0]);
    return true;
}

static void format_password(void *owner, struct text *to) {
    text_append(to, text_slice(&((struct access *)owner)->password));
}

static bool apply_password(void *owner, struct text *error) {
    struct access *access = owner;
    (void)error;
    user_set_password(access->default_user, text_slice(&access->password));
    enforce(access, access->default_user);
    return true;
}

static const char *const channel_defaults[] = {"resetchannels", "allchannels", NULL};

static const struct option_row option_rows[] = {
    {"requirepass", .type = OPTION_CUSTOM, .flags = OPTION_SECRET, .initial = "", .parse = parse_password,
     .format = format_password, .apply = apply_password, .help = "The default user's password; empty for none."},
    {"acl-pubsub-default", .type = OPTION_CHOICE, .offset = offsetof(struct access, new_users_get_all_channels),
     .choices = channel_defaults, .initial = "resetchannels", .help = "Whether a new user may use every channel."},
};

static void forget_client(struct service *service, struct client *client) {
    const struct access *access = module_of(service);
    if (client->user != &access->nobody)
        client->user = NULL;
}

static void destroy(struct service *service) {
    struct access *access = module_of(service);
    denial_log_clear(&access->gate.log);
    access_free_set(&access->users);
    user_free(&access->nobody);
    text_free(&access->password);
    module_free(service);
}

void access_install(struct instance *instance) {
    struct access *access =
        module_create(instance, sizeof *access, (struct service){.forget_client = forget_client, .destroy = destroy});
    instance->access = access;
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), access);
    access_gate_init(&access->gate, instance);
    name_map_init(&access->users, instance->memory, random_seed());
    /* It has no limits, so nothing is compiled for the commands that are yet to be added. */
    add_default_user(access, &access->users);
    access->gate.default_user = access->default_user = access_find_user(access, DEFAULT_NAME);
    struct user_rules_context context = access_rules_context(access);
    user_init(&access->nobody, &context);
}
