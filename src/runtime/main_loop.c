#include "runtime/main_loop.h"

#include <sched.h>

#include "base/clock.h"
#include "runtime/effects.h"
#include "runtime/room_queue.h"

enum {
    TICK_US = 100000,
    SLICE_MIN_US = 30,
    SLICE_MAX_US = 5000,
    /* Giving way costs at most one part in this many of the time, even beside a process that never sleeps. */
    GIVING_WAY_SHARE = 4,
};

static void send_replies(struct instance *instance) {
    CHAIN_EACH (link, &instance->before_replies) {
        struct service *service = CONTAINER_OF(link, struct service, replies_link);
        service->before_replies(service);
    }
    step_meter_mark(&instance->steps, "writing the log");
    network_flush(instance->network);
    step_meter_mark(&instance->steps, "sending");
}

static void tick(struct instance *instance) {
    instance->next_tick_us = instance->monotonic_us + TICK_US;
    instance_calibrate_clock(instance);
    network_tick(instance->network);
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->tick)
            service->tick(service);
    }
    step_meter_mark(&instance->steps, "periodic checks");
}

static bool step(struct instance *instance) {
    bool more = keyspace_upkeep_step(instance->keyspace);
    more |= room_queue_step(instance);
    step_meter_mark(&instance->steps, "expiry, eviction and freeing");
    CHAIN_EACH (link, &instance->stepping) {
        struct service *service = CONTAINER_OF(link, struct service, step_link);
        effects_settle(instance->effects);
        if (service->step(service)) {
            more = true;
            step_meter_mark(&instance->steps, service->work ? service->work : "background work");
        }
    }
    return more;
}

/* The slice is in proportion to the time that clients took, so that a heavy load cannot starve it, and a light one
   hardly waits for it. */
static bool work_in_background(struct instance *instance, uint64_t woken_ticks) {
    uint64_t start_ticks = instance->steps.mark_ticks;
    instance_refresh_clock(instance, start_ticks);
    if (instance->monotonic_us >= instance->next_tick_us)
        tick(instance);
    if (!step(instance))
        return false;
    double served_us = (double)(start_ticks - woken_ticks) * instance->us_per_tick;
    double wanted_us =
        served_us * (keyspace_upkeep_is_urgent(instance->keyspace) || !chain_is_empty(&instance->room_queue) ? 2 : 0.5);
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

/* A key falls due when the wall clock reaches a whole millisecond. */
static int64_t idle_until_us(const struct instance *instance) {
    if (instance->has_background_work || network_has_work(instance->network) || !chain_is_empty(&instance->tasks))
        return 0;
    int64_t upkeep_us =
        instance->monotonic_us + keyspace_upkeep_delay_ms(instance->keyspace) * 1000 - instance->wall_us % 1000;
    return MIN(instance->next_tick_us, upkeep_us);
}

void instance_turn(struct instance *instance) {
    DEBUG_CHECK(!instance->execution);
    instance->turns++;
    loop_wait_until(instance->loop, idle_until_us(instance));
    uint64_t woken_ticks = clock_ticks();
    step_meter_begin(&instance->steps, woken_ticks);
    instance_refresh_clock(instance, woken_ticks);
    loop_serve(instance->loop);
    network_run_resumed(instance->network);
    instance_run_tasks(instance);
    step_meter_mark(&instance->steps, "requests");
    if (network_has_work(instance->network))
        send_replies(instance);
    if (!instance->stopping)
        instance->has_background_work = work_in_background(instance, woken_ticks);
    instance_run_tasks(instance);
    step_meter_mark(&instance->steps, "background work");
    send_replies(instance);
    step_meter_end(&instance->steps, instance->us_per_tick);
    if (instance->has_background_work)
        instance_give_way(instance);
}

void instance_serve_while_busy(struct instance *instance) {
    uint64_t ticks = step_meter_mark(&instance->steps, instance->execution ? "a busy script or reload" : "loading");
    step_meter_end(&instance->steps, instance->us_per_tick);
    step_meter_begin(&instance->steps, ticks);
    instance_read_clock(instance);
    loop_poll_busy(instance->loop);
    network_run_resumed(instance->network);
    send_replies(instance);
}
