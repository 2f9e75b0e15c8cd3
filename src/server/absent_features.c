/* The commands by which clients ask about features that Ebb lacks. Each gets the true answer. */
#include "runtime/module.h"
#include "server/modules.h"

static void list_nothing(struct call *call) {
    reply_array(call->out, 0);
}

static void refuse_module(struct call *call) {
    call_error(call, "ERR Ebb does not support modules");
}

static void show_version(struct call *call) {
    reply_verbatim(call->out, SLICE("Ebb ver. " EBB_VERSION "\n"));
}

#define QUESTION (COMMAND_NO_SCRIPT | COMMAND_ANY_TIME)

static const struct command_row server_rows[] = {
    {"module|list", list_nothing, 2, COMMAND_OPERATOR, NO_KEYS, "", "An empty list: there are no modules."},
    {"module|load", refuse_module, -3, COMMAND_ADMIN | COMMAND_NO_SCRIPT, NO_KEYS, "path [arg ...]", "Fails."},
    {"module|loadex", refuse_module, -3, COMMAND_ADMIN | COMMAND_NO_SCRIPT, NO_KEYS, "path [arg ...]", "Fails."},
    {"module|unload", refuse_module, 3, COMMAND_ADMIN | COMMAND_NO_SCRIPT, NO_KEYS, "name", "Fails."},
    {"lolwut", show_version, -1, COMMAND_READONLY | COMMAND_FAST, NO_KEYS, "[VERSION version]",
     "Ebb's version, without a picture."},
};

void absent_features_install(struct instance *instance) {
    command_table_add(instance->commands, "server", server_rows, COUNT_OF(server_rows), NULL);
}
