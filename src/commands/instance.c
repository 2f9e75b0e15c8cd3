#include "commands/instance.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/option.h"
#include "commands/client.h"
#include "commands/effects.h"
#include "commands/error_counts.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"

enum {
    TICK_US = 100000,
    FRESH_US = 50,
    /* The two clocks are read again if the thread lost the CPU between them, which would look like a step. */
    READING_MAX_US = 1000,
    READING_TRIES = 3,
    SLICE_MIN_US = 30,
    SLICE_MAX_US = 5000,
    /* Giving way costs at most one part in this many of the time, even beside a process that never sleeps. */
    GIVING_WAY_SHARE = 4,
    /* Buffers may pass maxmemory by this share of it, or else a full cache could serve no long pipeline. */
    BUFFER_ALLOWANCE_SHARE = 50,
    BUFFER_ALLOWANCE_MIN_BYTES = 2 * MIB,
};

static struct service *service_of(struct chain *link) {
    return CONTAINER_OF(link, struct service, link);
}

struct instance *instance_create(uint64_t seed) {
    struct memory *memory = memory_create();
    struct loop *loop = memory ? loop_create(memory) : NULL;
    if (!loop) {
        int cause = errno;
        if (memory)
            memory_destroy(memory);
        errno = cause;
        return NULL;
    }
    struct instance *instance = memory_allocate(memory, MEMORY_FIXED, sizeof *instance);
    *instance = (struct instance){.memory = memory,
                                  .keyspace = keyspace_create(memory, seed),
                                  .loop = loop,
                                  .options = options_create(),
                                  .metrics = metrics_create(),
                                  .commands = command_table_create(),
                                  .slow_us = -1,
                                  .started_us = clock_monotonic_us(),
                                  .started_ticks = clock_ticks()};
    struct chain *chains[] = {&instance->services, &instance->gates,   &instance->observers,
                              &instance->tasks,    &instance->clients, &instance->postponed};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_init(chains[i]);
    instance->log = log_create(instance->options);
    instance->network = network_create(memory, loop, instance->log, &client_handlers);
    instance->effects = effects_create(instance);
    instance->error_counts = error_counts_create(memory, instance->metrics);
    keyspace_declare(instance->keyspace, instance->options, instance->metrics);
    instance_read_clock(instance);
    return instance;
}

void instance_destroy(struct instance *instance) {
    struct memory *memory = instance->memory;
    network_close_all(instance->network);
    options_destroy(instance->options);
    while (!chain_is_empty(&instance->services)) {
        struct service *service = service_of(instance->services.previous);
        chain_remove(&service->link);
        if (service->destroy)
            service->destroy(service);
    }
    network_destroy(instance->network);
    effects_destroy(instance->effects);
    error_counts_destroy(instance->error_counts);
    keyspace_destroy(instance->keyspace);
    command_table_destroy(instance->commands);
    metrics_destroy(instance->metrics);
    loop_destroy(instance->loop);
    log_destroy(instance->log);
    memory_free(memory, instance);
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        CHECK(memory_usage(memory)->block_bytes[kind] == 0);
    memory_destroy(memory);
}

void instance_add_service(struct instance *instance, struct service *service) {
    chain_append(&instance->services, &service->link);
}

/* The counter's rate is its mean since the start, so it gets more exact with time. */
static void calibrate(struct instance *instance) {
    double ticks = (double)(instance->clock_ticks - instance->started_ticks);
    instance->us_per_tick = (double)MAX(instance->monotonic_us - instance->started_us, 1) / MAX(ticks, 1);
    instance->fresh_ticks = (uint64_t)(FRESH_US / instance->us_per_tick);
}

bool instance_start(struct instance *instance, struct text *error) {
    keyspace_apply_settings(instance->keyspace);
    instance_read_clock(instance);
    calibrate(instance);
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->start && !service->start(service, error))
            return false;
    }
    return true;
}

bool instance_shut_down(struct instance *instance, unsigned flags) {
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->prepare_shutdown && !service->prepare_shutdown(service, flags))
            return false;
    }
    instance->stopping = true;
    return true;
}

void instance_read_clock(struct instance *instance) {
    for (int tries = 0; tries < READING_TRIES; tries++) {
        uint64_t before_ticks = clock_ticks();
        instance->wall_us = clock_wall_us();
        instance->monotonic_us = clock_monotonic_us();
        instance->clock_ticks = before_ticks;
        if ((double)(clock_ticks() - before_ticks) * instance->us_per_tick < READING_MAX_US)
            break;
    }
    if (instance->call)
        return;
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
    size_t allowance_bytes = MAX(limit_bytes / BUFFER_ALLOWANCE_SHARE, BUFFER_ALLOWANCE_MIN_BYTES);
    size_t buffer_bytes = memory_usage(instance->memory)->block_bytes[MEMORY_BUFFER];
    return MAX(limit_bytes - MIN(limit_bytes, used_bytes), allowance_bytes - MIN(allowance_bytes, buffer_bytes));
}

void instance_defer(struct instance *instance, struct task *task) {
    if (!chain_is_linked(&task->link))
        chain_append(&instance->tasks, &task->link);
}

void instance_run_tasks(struct instance *instance) {
    for (struct chain *link; !instance->call && (link = chain_pop(&instance->tasks));) {
        struct task *task = CONTAINER_OF(link, struct task, link);
        task->run(task);
    }
}

void instance_retry_postponed(struct instance *instance) {
    for (struct chain *link; (link = chain_pop(&instance->postponed));)
        connection_resume(CONTAINER_OF(link, struct client, postponed_link)->connection);
}

static void send_replies(struct instance *instance) {
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->before_replies)
            service->before_replies(service);
    }
    network_flush(instance->network);
}

static void tick(struct instance *instance) {
    instance->next_tick_us = instance->monotonic_us + TICK_US;
    calibrate(instance);
    network_tick(instance->network, !instance_spare_buffer_bytes(instance));
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->tick)
            service->tick(service);
    }
}

static bool step(struct instance *instance) {
    bool more = keyspace_upkeep_step(instance->keyspace);
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->step)
            more |= service->step(service);
    }
    return more;
}

/* The slice is in proportion to the time that clients took, so that a heavy load cannot starve it, and a light one
   hardly waits for it. */
static bool work_in_background(struct instance *instance, uint64_t woken_ticks) {
    uint64_t start_ticks = clock_ticks();
    instance_refresh_clock(instance, start_ticks);
    if (instance->monotonic_us >= instance->next_tick_us)
        tick(instance);
    if (!step(instance))
        return false;
    double served_us = (double)(start_ticks - woken_ticks) * instance->us_per_tick;
    double wanted_us = served_us * (keyspace_upkeep_is_urgent(instance->keyspace) ? 2 : 0.5);
    double slice_us = MIN(MAX(wanted_us, SLICE_MIN_US), SLICE_MAX_US);
    while ((double)(clock_ticks() - start_ticks) * instance->us_per_tick < slice_us && !instance->stopping) {
        if (!step(instance))
            return false;
    }
    return true;
}

void instance_give_way(struct instance *instance) {
    uint64_t start_ticks = clock_ticks();
    if (start_ticks < instance->next_giving_way_ticks)
        return;
    sched_yield();
    instance->next_giving_way_ticks = start_ticks + (clock_ticks() - start_ticks) * GIVING_WAY_SHARE;
}

static int64_t idle_ms(const struct instance *instance) {
    if (instance->has_background_work || network_has_work(instance->network) || !chain_is_empty(&instance->tasks))
        return 0;
    int64_t tick_ms = (instance->next_tick_us - instance->monotonic_us + 999) / 1000;
    int64_t upkeep_ms = keyspace_upkeep_delay_ms(instance->keyspace);
    return MIN(tick_ms, upkeep_ms);
}

void instance_turn(struct instance *instance) {
    loop_wait(instance->loop, idle_ms(instance));
    uint64_t woken_ticks = clock_ticks();
    instance_refresh_clock(instance, woken_ticks);
    loop_serve(instance->loop);
    network_run_resumed(instance->network);
    instance_run_tasks(instance);
    if (network_has_work(instance->network))
        send_replies(instance);
    if (!instance->stopping)
        instance->has_background_work = work_in_background(instance, woken_ticks);
    instance_run_tasks(instance);
    send_replies(instance);
    if (instance->has_background_work)
        instance_give_way(instance);
}

void instance_serve_while_busy(struct instance *instance) {
    instance_read_clock(instance);
    loop_poll_busy(instance->loop);
    network_run_resumed(instance->network);
    send_replies(instance);
}
