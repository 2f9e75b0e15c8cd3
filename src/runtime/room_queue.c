#include "runtime/room_queue.h"

#include "keyspace/tenants/quotas.h"

enum room_answer room_queue_ask(struct client *client, size_t bytes) {
    struct instance *instance = client->instance;
    if (UNLIKELY(client->flags & CLIENT_WAITED_FOR_ROOM || !client->connection))
        return room_make(instance->keyspace, bytes) ? ROOM_READY : ROOM_NEVER;
    enum room_answer answer = room_make_some(instance->keyspace, bytes);
    if (UNLIKELY(answer == ROOM_LATER)) {
        client->awaited_bytes = bytes;
        chain_remove(&client->postponed_link);
        chain_append(&instance->room_queue, &client->postponed_link);
    }
    return answer;
}

bool room_queue_step(struct instance *instance) {
    if (UNLIKELY(quotas_take_waiters(instance->keyspace)))
        client_retry_postponed(instance);
    if (LIKELY(chain_is_empty(&instance->room_queue))) {
        room_set_aside(instance->keyspace, 0);
        return false;
    }
    /* The client that was resumed in this turn has yet to take its room. */
    if (instance->room_granted_turn == instance->turns)
        return false;
    struct client *client = CONTAINER_OF(instance->room_queue.next, struct client, postponed_link);
    room_set_aside(instance->keyspace, 0);
    if (room_make_some(instance->keyspace, client->awaited_bytes) == ROOM_LATER) {
        room_set_aside(instance->keyspace, client->awaited_bytes);
        return true;
    }
    instance->room_granted_turn = instance->turns;
    client->flags |= CLIENT_WAITED_FOR_ROOM;
    chain_remove(&client->postponed_link);
    connection_resume(client->connection);
    return false;
}
