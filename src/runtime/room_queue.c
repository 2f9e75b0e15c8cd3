#include "runtime/room_queue.h"

#include "keyspace/tenants/quotas.h"

enum {
    WARMED_MIN_BYTES = 4 * MIB
};

enum room_answer room_queue_ask(struct client *client, size_t bytes) {
    struct instance *instance = client->instance;
    if (UNLIKELY(client->flags & CLIENT_WAITED_FOR_ROOM || !client->connection))
        return room_make(instance->keyspace, bytes - MIN(bytes, memory_offered_bytes(instance->memory))) ? ROOM_READY
                                                                                                         : ROOM_NEVER;
    enum room_answer answer = room_make_some(instance->keyspace, bytes);
    if (UNLIKELY(bytes >= WARMED_MIN_BYTES) && answer == ROOM_READY)
        answer = ROOM_LATER;
    if (UNLIKELY(answer == ROOM_LATER)) {
        client->awaited_bytes = bytes;
        connection_outlast_input(client->connection);
        chain_remove(&client->postponed_link);
        chain_append(&instance->room_queue, &client->postponed_link);
    }
    return answer;
}

/* Returns whether there is more to do for it. */
static bool prepare_room(struct instance *instance, size_t bytes) {
    size_t missing_bytes = bytes - MIN(bytes, memory_warm_bytes(instance->memory));
    enum room_answer answer = room_make_some(instance->keyspace, missing_bytes);
    if (answer == ROOM_READY && bytes >= WARMED_MIN_BYTES)
        return memory_warm_step(instance->memory, bytes);
    return answer == ROOM_LATER;
}

bool room_queue_step(struct instance *instance) {
    if (UNLIKELY(quotas_take_waiters(instance->keyspace)))
        client_retry_postponed(instance);
    /* The client that was resumed in this turn has yet to take its room. */
    if (instance->room_granted_turn == instance->turns)
        return false;
    room_set_aside(instance->keyspace, 0);
    if (chain_is_empty(&instance->room_queue) || memory_offered_bytes(instance->memory))
        memory_drop_warm(instance->memory);
    if (LIKELY(chain_is_empty(&instance->room_queue)))
        return false;
    struct client *client = CONTAINER_OF(instance->room_queue.next, struct client, postponed_link);
    if (prepare_room(instance, client->awaited_bytes)) {
        room_set_aside(instance->keyspace, client->awaited_bytes);
        return true;
    }
    memory_offer_warm(instance->memory);
    instance->room_granted_turn = instance->turns;
    client->flags |= CLIENT_WAITED_FOR_ROOM;
    chain_remove(&client->postponed_link);
    connection_resume(client->connection);
    return false;
}
