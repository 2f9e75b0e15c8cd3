#include "runtime/frozen_keys.h"

#include "types/pages.h"
#include "types/value.h"

static const struct pages *frozen_pages(struct call *call, struct slice key) {
    struct entry entry;
    const struct pages *pages =
        keyspace_find(call->keyspace, call->client->db, key, FIND_QUIETLY, &entry) ? value_pages(entry.object) : NULL;
    return pages && pages->older ? pages : NULL;
}

bool frozen_keys_object(struct call *call, frozen_key_judge *judge, void *context) {
    if (call->instance->execution || call->flags & COMMAND_PUBSUB)
        return false;
    struct key_list keys;
    call_find_keys(call, &keys);
    size_t named = 0;
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        named += run->count;
        for (size_t i = 0; run->flags & KEY_RW && i < run->count; i++) {
            const struct pages *pages = frozen_pages(call, key_run_at(run, call->argv, i));
            if (pages && (!judge || judge(context, pages)))
                return true;
        }
    }
    return !judge && !named && call->flags & (COMMAND_RUNS_QUEUE | COMMAND_MAY_REPLICATE);
}
