#include "access/gate.h"

#include "base/number.h"
#include "keyspace/database.h"
#include "runtime/transactions.h"

const char *access_gate_context(const struct call *call) {
    return call->client->flags & CLIENT_SCRIPT ? "lua" : call->client->flags & CLIENT_IN_MULTI ? "multi" : "toplevel";
}

static void refuse(struct access_gate *gate, struct call *call, const struct user *user, const struct denial *denial) {
    static const char *const lacks[DENIAL_REASON_COUNT] = {
        [DENIED_DATABASE] = "access the specified database",
        [DENIED_COMMAND] = "execute the command or subcommand",
        [DENIED_KEY] = "touch the specified keys",
        [DENIED_CHANNEL] = "access one of the channels used as arguments",
    };
    struct text message = {0};
    denial_explain(denial, user, true, &message);
    if (!call->is_probe)
        denial_log_add(&gate->log, denial, user->name, access_gate_context(call), call_caller(call));
    if (call->client->flags & CLIENT_SCRIPT)
        call_error(call, "ERR ACL failure in script: %s", message.data);
    else if (call->nested && denial->argument < call->argc)
        call_error(call,
                   "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. "
                   "This command is no longer allowed for the following reason: no permission to %s",
                   lacks[denial->reason]);
    else
        call_error(call, "NOPERM %s", message.data);
    text_free(&message);
}

/* A command that is being queued will run in the database that the transaction has selected by then. */
static uint32_t database_of(const struct call *call) {
    struct client *client = call->client;
    if (!(client->flags & CLIENT_IN_MULTI) || call->nested)
        return client->db;
    if (!transaction_length(client))
        client->queued_db = client->db;
    return client->queued_db;
}

static void follow_select(const struct call *call) {
    uint64_t db;
    if (command_subject(call->command) == SUBJECT_NEXT_DATABASE && number_parse_unsigned(call->argv[1], &db) &&
        db < database_count(call->keyspace))
        call->client->queued_db = (uint32_t)db;
}

__attribute__((noinline)) static enum verdict check_fully(struct access_gate *gate, struct call *call) {
    const struct client *caller = call_caller(call);
    const struct user *user = access_gate_user(gate, caller);
    if (user->is_unlimited || caller->flags & CLIENT_REPLAYING)
        return VERDICT_PASS;
    struct rights_question request = {ASK_REQUEST, call->command, call->argv, call->argc, .db = database_of(call)};
    struct denial denial = judge_request(user, &request, database_count(call->keyspace));
    if (!denial.reason) {
        follow_select(call);
        return VERDICT_PASS;
    }
    refuse(gate, call, user, &denial);
    return VERDICT_REFUSE;
}

/* Prefixes are short, and a call to memcmp would cost more than all the rest of the check. */
static inline bool has_prefix(struct slice key, struct slice prefix) {
    if (key.length < prefix.length)
        return false;
    size_t at = prefix.length;
    if (at < sizeof(uint32_t)) {
        while (at && key.data[at - 1] == prefix.data[at - 1])
            at--;
        return !at;
    }
    for (; at > sizeof(uint32_t); at -= sizeof(uint32_t)) {
        if (memcmp(key.data + at - sizeof(uint32_t), prefix.data + at - sizeof(uint32_t), sizeof(uint32_t)) != 0)
            return false;
    }
    return memcmp(key.data, prefix.data, sizeof(uint32_t)) == 0;
}

static enum verdict check(struct gate *link, struct call *call) {
    struct access_gate *gate = CONTAINER_OF(link, struct access_gate, authority.gate);
    const struct user *user = access_gate_user(gate, call_caller(call));
    if (user->is_unlimited)
        return VERDICT_PASS;
    enum user_shortcut shortcut = (uint8_t)user->shortcuts.data[call->command->index];
    if (shortcut >= SHORTCUT_READ_PREFIX ? has_prefix(call->argv[1], user->prefixes[shortcut - SHORTCUT_READ_PREFIX])
                                         : shortcut == SHORTCUT_PASS)
        return VERDICT_PASS;
    return check_fully(gate, call);
}

static const struct client *caller_of(const struct client *client) {
    const struct execution *execution = client->instance->execution;
    return client->flags & CLIENT_SCRIPT && execution ? execution->caller : client;
}

static bool allows(struct authority *authority, const struct client *client, const struct rights_question *question) {
    struct access_gate *gate = CONTAINER_OF(authority, struct access_gate, authority);
    const struct client *caller = caller_of(client);
    const struct user *user = access_gate_user(gate, caller);
    if (user->is_unlimited || caller->flags & CLIENT_REPLAYING)
        return true;
    if (question->kind == ASK_EVERYTHING)
        return false;
    struct denial denial = {0};
    if (question->kind == ASK_COMMAND)
        denial = judge_command(user, question->command);
    else if (question->kind != ASK_KEY)
        denial = judge_request(user, question, database_count(client->instance->keyspace));
    else if (!judge_key(user, question->db, question->name, question->rights))
        denial = (struct denial){DENIED_KEY, question->name, SIZE_MAX};
    if (denial.reason && question->to_refuse)
        refuse(gate, question->to_refuse, user, &denial);
    return !denial.reason;
}

static void list_key_patterns(struct authority *authority, const struct client *client, uint32_t db,
                              struct buffer *patterns) {
    const struct user *user =
        access_gate_user(CONTAINER_OF(authority, struct access_gate, authority), caller_of(client));
    for (size_t i = 0; i < user_selector_count(user); i++) {
        const struct selector *selector = user_selector(user, i);
        if (selector_allows_database(selector, db))
            selector_list_key_patterns(selector, patterns);
    }
}

void access_gate_init(struct access_gate *gate, struct instance *instance) {
    gate->authority = (struct authority){{.place = GATE_ACCESS, .check = check}, allows, list_key_patterns};
    denial_log_init(&gate->log, instance);
}
