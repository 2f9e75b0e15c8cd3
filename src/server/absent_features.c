/* The commands by which clients ask about features that Ebb lacks. Each gets the true answer. */
#include "runtime/module.h"
#include "server/modules.h"

static void list_nothing(struct call *call) {
    reply_array(call->out, 0);
}

#define QUESTION (COMMAND_NO_SCRIPT | COMMAND_ANY_TIME)

static const struct command_row server_rows[] = {
    {"module|list", list_nothing, 2, COMMAND_OPERATOR, NO_KEYS, "", "An empty list: there are no modules."},
};

void absent_features_install(struct instance *instance) {
    command_table_add(instance->commands, "server", server_rows, COUNT_OF(server_rows), NULL);
}
