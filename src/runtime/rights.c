#include "runtime/rights.h"

/* NULL while no user has limits. */
static struct authority *authority_of(const struct client *client) {
    const struct chain *gates = &client->instance->gates;
    if (chain_is_empty(gates))
        return NULL;
    struct gate *first = CONTAINER_OF(gates->next, struct gate, link);
    return first->place == GATE_ACCESS ? CONTAINER_OF(first, struct authority, gate) : NULL;
}

static bool ask(const struct client *client, const struct rights_question *question) {
    struct authority *authority = authority_of(client);
    return !authority || authority->allows(authority, client, question);
}

bool rights_are_limited(const struct client *client) {
    return !ask(client, &(struct rights_question){.kind = ASK_EVERYTHING});
}

bool rights_allow_key(const struct client *client, uint32_t db, struct slice key, unsigned rights) {
    return ask(client, &(struct rights_question){.kind = ASK_KEY, .db = db, .name = key, .rights = rights});
}

void rights_list_key_patterns(const struct client *client, uint32_t db, struct buffer *patterns) {
    struct authority *authority = authority_of(client);
    CHECK(authority);
    authority->list_key_patterns(authority, client, db, patterns);
}

bool rights_allow_request(const struct client *client, const struct command *command, const struct slice *argv,
                          size_t argc) {
    return ask(client, &(struct rights_question){ASK_REQUEST, command, argv, argc, .db = client->db});
}

static bool ask_for_prefix(const struct call *call, uint32_t db, struct slice prefix, unsigned rights,
                           struct call *to_refuse) {
    struct rights_question question = {ASK_PREFIX, call->command, call->argv, call->argc,
                                       db,         prefix,        rights,     to_refuse};
    return ask(call->client, &question);
}

bool rights_allow_prefix(const struct call *call, uint32_t db, struct slice prefix, unsigned rights) {
    return ask_for_prefix(call, db, prefix, rights, NULL);
}

bool rights_require_key(struct call *call, uint32_t db, struct slice key, unsigned rights) {
    return ask(call->client,
               &(struct rights_question){.kind = ASK_KEY, .db = db, .name = key, .rights = rights, .to_refuse = call});
}

bool rights_require_prefix(struct call *call, uint32_t db, struct slice prefix, unsigned rights) {
    return ask_for_prefix(call, db, prefix, rights, call);
}

bool rights_require_command(struct call *call) {
    return ask(call->client, &(struct rights_question){ASK_COMMAND, call->command, .to_refuse = call});
}
