#include "runtime/instance.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "runtime/effects.h"

enum {
    FRESH_US = 50,
    /* The two clocks are read again if the thread lost the CPU between them, which would look like a step. */
    READING_MAX_US = 1000,
    READING_TRIES = 3,
    /* Buffers may pass maxmemory by this share of it, or else a full cache could serve no long pipeline. */
    BUFFER_ALLOWANCE_SHARE = 50,
    BUFFER_ALLOWANCE_MIN_BYTES = 2 * MIB,
};

void instance_add_service(struct instance *instance, struct service *service) {
    chain_append(&instance->services, &service->link);
    if (service->step)
        chain_append(&instance->stepping, &service->step_link);
    if (service->before_replies)
        chain_append(&instance->before_replies, &service->replies_link);
}

/* The counter's rate is its mean since the start, so it gets more exact with time. */
void instance_calibrate_clock(struct instance *instance) {
    double ticks = (double)(instance->clock_ticks - instance->started_ticks);
    instance->us_per_tick = (double)MAX(instance->monotonic_us - instance->started_us, 1) / MAX(ticks, 1);
    instance->fresh_ticks = (uint64_t)(FRESH_US / instance->us_per_tick);
}

void instance_read_clock(struct instance *instance) {
    uint64_t old_ticks = instance->clock_ticks;
    for (int tries = 0; tries < READING_TRIES; tries++) {
        uint64_t before_ticks = clock_ticks();
        instance->wall_us = clock_wall_us();
        instance->monotonic_us = clock_monotonic_us();
        instance->clock_ticks = before_ticks;
        if ((double)(clock_ticks() - before_ticks) * instance->us_per_tick < READING_MAX_US)
            break;
    }
    if (instance->execution) {
        /* The keyspace's time stands still, so the next command must not take this reading for a fresh one. */
        instance->clock_ticks = old_ticks;
        return;
    }
    int64_t step_ms = timeline_set(instance->keyspace, instance->wall_us / 1000, instance->monotonic_us / 1000);
    if (UNLIKELY(step_ms)) {
        log_write(instance->log, LOG_LEVEL_WARNING, "The system clock stepped %s by %.3f s",
                  step_ms < 0 ? "back" : "forward", (double)llabs(step_ms) / 1000);
    }
}

size_t instance_spare_buffer_bytes(const struct instance *instance) {
    size_t limit_bytes = room_limit(instance->keyspace), used_bytes = memory_used(instance->memory);
    if (!limit_bytes)
        return SIZE_MAX;
    size_t allowance_bytes =
        MAX(limit_bytes / BUFFER_ALLOWANCE_SHARE, BUFFER_ALLOWANCE_MIN_BYTES) + room_lent_bytes(instance->keyspace);
    size_t buffer_bytes = memory_usage(instance->memory)->block_bytes[MEMORY_BUFFER];
    return MAX(limit_bytes - MIN(limit_bytes, used_bytes), allowance_bytes - MIN(allowance_bytes, buffer_bytes));
}

void instance_defer(struct instance *instance, struct task *task) {
    if (!chain_is_linked(&task->link))
        chain_append(&instance->tasks, &task->link);
}

void instance_run_tasks(struct instance *instance) {
    effects_settle(instance->effects);
    for (struct chain *link; !instance->execution && (link = chain_pop(&instance->tasks));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
        effects_settle(instance->effects);
    }
}
