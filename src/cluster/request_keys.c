#include "cluster/request_keys.h"

#include "runtime/transactions.h"

static bool visit_keys(const struct command *command, const struct slice *argv, size_t argc, request_key_visitor *visit,
                       void *context) {
    struct key_list keys;
    key_list_find(&keys, command->row.keys, argv, argc);
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        for (size_t i = 0; i < run->count; i++) {
            if (!visit(context, key_run_at(run, argv, i), run->flags))
                return false;
        }
    }
    return true;
}

bool request_keys_each(const struct call *call, request_key_visitor *visit, void *context) {
    if (!(call->flags & COMMAND_RUNS_QUEUE))
        return visit_keys(call->command, call->argv, call->argc, visit, context);
    for (size_t i = 0; i < transaction_length(call->client); i++) {
        const struct request *request;
        const struct command *command = transaction_command_at(call->client, i, &request);
        if (!visit_keys(command, request->argv, request->argc, visit, context))
            return false;
    }
    return true;
}
