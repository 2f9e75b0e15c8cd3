#include "runtime/due_members.h"

#include "keyspace/expiry/hiding.h"
#include "keyspace/expiry/timeline.h"
#include "runtime/module.h"
#include "types/members/members.h"

enum {
    /* Each lookup removes some tens of members. */
    LOOKUPS_AT_ONCE = 8,
    HIDDEN_AT_ONCE = 512,
    PRIMARY_PATIENCE_MS = 5000,
    RETRY_MS = 1,
};

struct due_members {
    struct module module;
    struct timer retry;
};

static bool find_with_due(struct call *call, struct slice key, struct entry *entry) {
    return keyspace_find(call->keyspace, call->client->db, key, FIND_AS_STORED | FIND_IN_STEPS, entry) &&
           object_has_timed_members(entry->object) &&
           members_earliest_deadline(entry->object) < timeline_due_before(call->keyspace);
}

static bool is_held(const struct call *call) {
    return timeline_is_held(call->keyspace) && !(call->command->row.flags & COMMAND_WRITE);
}

/* False when the command had better wait. */
static bool settle(struct call *call, struct slice key, struct buffer *hidden) {
    int64_t now_ms = timeline_now(call->keyspace);
    bool may_wait = call->may_wait && call->client->connection;
    struct entry entry;
    for (int lookups = 1; find_with_due(call, key, &entry); lookups++) {
        if (!is_held(call)) {
            if (may_wait && lookups == LOOKUPS_AT_ONCE)
                return false;
        } else if (may_wait && now_ms - members_earliest_deadline(entry.object) < PRIMARY_PATIENCE_MS &&
                   members_count_due(entry.object, now_ms, HIDDEN_AT_ONCE) > HIDDEN_AT_ONCE) {
            return false;
        } else {
            hiding_take_due_members(call->keyspace, &entry, hidden);
            break;
        }
    }
    return true;
}

void due_members_run(struct call *call) {
    struct buffer hidden = {.memory = call->memory, .kind = MEMORY_BUFFER};
    struct key_list keys;
    call_find_keys(call, &keys);
    for (const struct key_run *run = keys.runs; run < keys.runs + keys.run_count; run++) {
        for (size_t i = 0; i < run->count && !call->awaits_room; i++)
            call->awaits_room = !settle(call, key_run_at(run, call->argv, i), &hidden);
    }
    if (call->awaits_room)
        connection_outlast_input(call->client->connection);
    if (call->awaits_room && !call->instance->due_members->retry.heap_place)
        loop_start_timer(call->instance->loop, &call->instance->due_members->retry, RETRY_MS);
    else if (!call->awaits_room)
        call->command->row.run(call);
    hiding_put_back(call->keyspace, &hidden);
}

static void retry(struct timer *timer) {
    client_retry_postponed(CONTAINER_OF(timer, struct due_members, retry)->module.instance);
}

static void destroy(struct service *service) {
    struct due_members *due = module_of(service);
    loop_stop_timer(due->module.instance->loop, &due->retry);
    module_free(service);
}

void due_members_install(struct instance *instance) {
    instance->due_members = module_create(instance, sizeof(struct due_members), (struct service){.destroy = destroy});
    instance->due_members->retry.fire = retry;
}
