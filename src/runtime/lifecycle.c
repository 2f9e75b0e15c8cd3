#include "runtime/lifecycle.h"

#include <errno.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/option.h"
#include "keyspace/settings.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"
#include "runtime/error_counts.h"
#include "runtime/help.h"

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
                                  .commands = command_table_create(help_run),
                                  .slow_us = -1,
                                  .started_us = clock_monotonic_us(),
                                  .started_ticks = clock_ticks()};
    struct chain *chains[] = {&instance->services,   &instance->gates,    &instance->observers,
                              &instance->tasks,      &instance->clients,  &instance->postponed,
                              &instance->room_queue, &instance->stepping, &instance->before_replies};
    for (size_t i = 0; i < COUNT_OF(chains); i++)
        chain_init(chains[i]);
    output_init(&instance->dropped_replies, memory);
    instance->dropped_replies.limit_bytes = MIB;
    instance->log = log_create(instance->options);
    instance->network = network_create(memory, loop, instance->log, &dispatch_handlers);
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
        chain_remove(&service->step_link);
        chain_remove(&service->replies_link);
        if (service->destroy)
            service->destroy(service);
    }
    network_destroy(instance->network);
    output_clear(&instance->dropped_replies);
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

bool instance_start(struct instance *instance, struct text *error) {
    keyspace_apply_settings(instance->keyspace);
    instance_read_clock(instance);
    instance_calibrate_clock(instance);
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->start && !service->start(service, error))
            return false;
    }
    return true;
}

bool instance_shut_down(struct instance *instance, unsigned flags) {
    struct execution *execution = instance->execution;
    bool is_half_done = execution && execution->has_written;
    if (is_half_done)
        flags = (flags & ~(unsigned)SHUTDOWN_SAVE) | SHUTDOWN_NOSAVE;
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->prepare_shutdown && !service->prepare_shutdown(service, flags))
            return false;
    }
    if (is_half_done)
        execution_abort(execution);
    instance->stopping = true;
    return true;
}
