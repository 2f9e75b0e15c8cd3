#include "cluster/targets.h"

enum {
    IDLE_US = 10 * 1000000,
    IDLE_MAX = 64
};

void target_close(struct migration_target *target) {
    chain_remove(&target->link);
    peer_socket_close(&target->socket);
    memory_free(target->socket.input.memory, target);
}

struct migration_target *target_take(struct instance *instance, struct chain *idle, const struct endpoint *endpoint,
                                     bool logs_in) {
    CHAIN_EACH (link, idle) {
        struct migration_target *target = CONTAINER_OF(link, struct migration_target, link);
        if (endpoint_equal(&target->endpoint, endpoint) && (logs_in || !target->has_logged_in)) {
            chain_remove(link);
            target->is_reused = true;
            return target;
        }
    }
    struct migration_target *target = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *target);
    *target = (struct migration_target){.endpoint = *endpoint};
    peer_socket_init(&target->socket, instance->memory, instance->loop, instance->network, false);
    return target;
}

static void lost_while_idle(struct peer_socket *socket, const char *cause) {
    (void)cause;
    target_close(CONTAINER_OF(socket, struct migration_target, socket));
}

static void heard_while_idle(struct peer_socket *socket) {
    if (socket->input.length)
        lost_while_idle(socket, NULL);
}

void target_keep(struct instance *instance, struct chain *idle, struct migration_target *target) {
    target->socket.progressed = heard_while_idle;
    target->socket.failed = lost_while_idle;
    target->idle_since_us = instance->monotonic_us;
    chain_insert_after(idle, &target->link);
}

void targets_tick(struct instance *instance, struct chain *idle) {
    size_t count = 0;
    CHAIN_EACH (link, idle) {
        struct migration_target *target = CONTAINER_OF(link, struct migration_target, link);
        if (++count > IDLE_MAX || instance->monotonic_us - target->idle_since_us > IDLE_US)
            target_close(target);
    }
}

enum target_kind target_kind_of(struct slice info) {
    while (info.length) {
        struct slice line = slice_cut(&info, '\n');
        if (slice_starts_with(line, SLICE("ebb_version:")))
            return TARGET_EBB;
        if (slice_starts_with(line, SLICE("valkey_version:")))
            return TARGET_VALKEY;
    }
    return TARGET_REDIS;
}
