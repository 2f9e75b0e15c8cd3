#include "runtime/frozen_keys.h"

#include "runtime/transactions.h"
#include "types/pages.h"
#include "types/value.h"

static const struct pages *frozen_pages(struct call *call, struct slice key) {
    struct entry entry;
    const struct pages *pages =
        keyspace_find(call->keyspace, call->client->db, key, FIND_AS_STORED, &entry) ? value_pages(entry.object) : NULL;
    return pages && pages->older ? pages : NULL;
}

static bool objects_to(struct call *call, const struct command *command, const struct request *request,
                       frozen_key_judge *judge, void *context) {
    if (!(command->row.flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE)) || command->row.flags & COMMAND_PUBSUB)
        return false;
    struct key_list keys;
    key_list_find(&keys, command->row.keys, request->argv, request->argc);
    size_t named = 0;
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        named += run->count;
        for (size_t i = 0; run->flags & KEY_RW && i < run->count; i++) {
            const struct pages *pages = frozen_pages(call, key_run_at(run, request->argv, i));
            if (pages && (!judge || judge(context, pages)))
                return true;
        }
    }
    return !judge && !named && command->row.flags & COMMAND_MAY_REPLICATE;
}

bool frozen_keys_object(struct call *call, frozen_key_judge *judge, void *context) {
    if (call->instance->execution)
        return false;
    if (!(call->flags & COMMAND_RUNS_QUEUE))
        return objects_to(call, call->command, &(struct request){.argv = call->argv, .argc = call->argc}, judge,
                          context);
    for (size_t i = 0; i < transaction_length(call->client); i++) {
        const struct command *command;
        const struct request *request = transaction_request(call->client, i, &command);
        if (objects_to(call, command, request, judge, context))
            return true;
    }
    return false;
}
