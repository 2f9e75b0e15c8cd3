#include "access/judge.h"

#include "base/number.h"

struct trial {
    const struct selector *selector;
    const struct rights_question *request;
    uint32_t database_count;
    struct denial denial;
};

static bool deny_argument(struct trial *trial, enum denial_reason reason, size_t argument) {
    trial->denial = (struct denial){reason, trial->request->argv[argument], argument};
    return false;
}

static bool deny_command(struct trial *trial, enum denial_reason reason) {
    trial->denial = (struct denial){reason, slice_of(trial->request->command->row.name), 0};
    return false;
}

static bool allows_database_at(struct trial *trial, size_t argument) {
    uint64_t db;
    return !number_parse_unsigned(trial->request->argv[argument], &db) || db >= trial->database_count ||
           selector_allows_database(trial->selector, (uint32_t)db) || deny_argument(trial, DENIED_DATABASE, argument);
}

static bool has_every_database(const struct trial *trial) {
    uint32_t db = 0;
    while (db < trial->database_count && selector_allows_database(trial->selector, db))
        db++;
    return db == trial->database_count;
}

static bool allows_named_databases(struct trial *trial) {
    const struct rights_question *request = trial->request;
    switch (command_subject(request->command)) {
    case SUBJECT_NEXT_DATABASE:
    case SUBJECT_LAST_IS_DATABASE:
        return allows_database_at(trial, request->argc - 1);
    case SUBJECT_TWO_DATABASES:
        return allows_database_at(trial, 1) && allows_database_at(trial, 2);
    case SUBJECT_DB_OPTION:
        for (size_t i = 3; i + 1 < request->argc; i++) {
            if (slice_is(request->argv[i], "db") && !allows_database_at(trial, ++i))
                return false;
        }
        return true;
    case SUBJECT_EVERY_DATABASE:
        return has_every_database(trial) || deny_command(trial, DENIED_DATABASE);
    default:
        return true;
    }
}

static bool allows_databases(struct trial *trial) {
    const struct rights_question *request = trial->request;
    const struct command *command = request->command;
    if (trial->selector->has_all_databases)
        return true;
    unsigned key_flags = command->row.keys[0].flags;
    bool uses_data = request->kind == ASK_PREFIX || (key_flags && !(key_flags & KEY_NOT_KEY)) ||
                     command->categories & (CATEGORY_KEYSPACE | CATEGORY_READ | CATEGORY_WRITE);
    if (!allows_named_databases(trial))
        return false;
    if (!uses_data || command_subject(command) == SUBJECT_TWO_DATABASES)
        return true;
    return (request->db == RIGHTS_EVERY_DB ? has_every_database(trial)
                                           : selector_allows_database(trial->selector, request->db)) ||
           deny_command(trial, DENIED_DATABASE);
}

static bool allows_keys(struct trial *trial) {
    const struct rights_question *request = trial->request;
    if (trial->selector->keys.has_all)
        return true;
    struct key_list keys;
    key_list_find(&keys, request->command->row.keys, request->argv, request->argc);
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        for (size_t i = 0; i < run->count && !(run->flags & KEY_NOT_KEY); i++) {
            if (!selector_allows_key(trial->selector, key_run_at(run, request->argv, i), acl_rights_needed(run->flags)))
                return deny_argument(trial, DENIED_KEY, run->first + i * run->step);
        }
    }
    if (request->kind != ASK_PREFIX || selector_allows_prefix(trial->selector, request->name, request->rights))
        return true;
    trial->denial = (struct denial){DENIED_KEY, request->name, request->argc};
    return false;
}

static bool allows_channels(struct trial *trial) {
    const struct rights_question *request = trial->request;
    enum command_subject subject = command_subject(request->command);
    size_t end = subject == SUBJECT_FIRST_IS_CHANNEL                          ? 2
                 : subject == SUBJECT_CHANNELS || subject == SUBJECT_PATTERNS ? request->argc
                                                                              : 0;
    for (size_t i = 1; i < end; i++) {
        if (!selector_allows_channel(trial->selector, request->argv[i], subject == SUBJECT_PATTERNS))
            return deny_argument(trial, DENIED_CHANNEL, i);
    }
    return true;
}

static bool allows(struct trial *trial) {
    const struct rights_question *request = trial->request;
    return allows_databases(trial) &&
           (selector_allows_command(trial->selector, request->command, request->argv, request->argc) ||
            deny_command(trial, DENIED_COMMAND)) &&
           allows_keys(trial) && allows_channels(trial);
}

struct denial judge_request(const struct user *user, const struct rights_question *request, uint32_t database_count) {
    struct rights_question with_prefix;
    if (command_subject(request->command) == SUBJECT_LAST_IS_PREFIX) {
        with_prefix = (struct rights_question){
            ASK_PREFIX,           request->command,      request->argv,
            request->argc,        .db = RIGHTS_EVERY_DB, .name = request->argv[request->argc - 1],
            .rights = RIGHT_WRITE};
        request = &with_prefix;
    }
    struct denial nearest = {0};
    for (size_t i = 0; i < user_selector_count(user) && !user->is_unlimited; i++) {
        struct trial trial = {.selector = user_selector(user, i), .request = request, .database_count = database_count};
        if (allows(&trial))
            return (struct denial){0};
        if (trial.denial.reason > nearest.reason ||
            (trial.denial.reason == nearest.reason && trial.denial.argument > nearest.argument))
            nearest = trial.denial;
    }
    return nearest;
}

struct denial judge_command(const struct user *user, const struct command *command) {
    for (size_t i = 0; i < user_selector_count(user); i++) {
        if (user_selector(user, i)->grants.data[command->index] != GRANT_NONE)
            return (struct denial){0};
    }
    return (struct denial){DENIED_COMMAND, slice_of(command->row.name), 0};
}

bool judge_key(const struct user *user, uint32_t db, struct slice key, unsigned rights) {
    for (size_t i = 0; i < user_selector_count(user); i++) {
        const struct selector *selector = user_selector(user, i);
        if (selector_allows_database(selector, db) && selector_allows_key(selector, key, rights))
            return true;
    }
    return false;
}

bool judge_channel(const struct user *user, struct slice channel, bool is_pattern) {
    for (size_t i = 0; i < user_selector_count(user); i++) {
        if (selector_allows_channel(user_selector(user, i), channel, is_pattern))
            return true;
    }
    return false;
}

void denial_explain(const struct denial *denial, const struct user *user, bool is_short, struct text *to) {
    const char *kind = denial->reason == DENIED_KEY ? "key" : "channel";
    if (is_short && denial->reason == DENIED_DATABASE) {
        text_printf(to, "No permissions to access database");
    } else if (is_short && denial->reason != DENIED_COMMAND) {
        text_printf(to, "No permissions to access a %s", kind);
    } else {
        text_printf(to, "User %.*s has no permissions to ", CALL_SHOWN(user->name));
        if (denial->reason == DENIED_COMMAND)
            text_printf(to, "run the '%.*s' command", CALL_SHOWN(denial->object));
        else if (denial->reason == DENIED_DATABASE)
            text_printf(to, "access database %.*s", CALL_SHOWN(denial->object));
        else
            text_printf(to, "access the '%.*s' %s", CALL_SHOWN(denial->object), kind);
    }
}
