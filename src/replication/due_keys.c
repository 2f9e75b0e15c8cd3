#include "replication/due_keys.h"

#include "base/metric.h"
#include "keyspace/expiry/census.h"

enum {
    /* The rest after a census is this many times as long as the census was, so that counting takes little CPU. */
    REST_RATIO = 20,
    REST_MAX_US = 10000000,
};

struct due_keys {
    struct service service;
    struct instance *instance;
    struct due_census census;
    bool is_counting;
    int64_t began_us, next_us;
    uint64_t count;
};

static struct due_keys *due_keys_of(struct service *service) {
    return CONTAINER_OF(service, struct due_keys, service);
}

static bool may_hold_any(const struct due_keys *due) {
    return due->instance->is_replica && due_census_is_needed(due->instance->keyspace);
}

static void tick(struct service *service) {
    struct due_keys *due = due_keys_of(service);
    if (!may_hold_any(due)) {
        due->count = 0;
        due->is_counting = false;
    } else if (!due->is_counting && due->instance->monotonic_us >= due->next_us) {
        due->census = (struct due_census){0};
        due->is_counting = true;
        due->began_us = due->instance->monotonic_us;
    }
}

static bool step(struct service *service) {
    struct due_keys *due = due_keys_of(service);
    if (LIKELY(!due->is_counting) || due_census_step(due->instance->keyspace, &due->census))
        return due->is_counting;
    int64_t now_us = due->instance->monotonic_us;
    due->count = due->census.count;
    due->is_counting = false;
    due->next_us = now_us + MIN((now_us - due->began_us) * REST_RATIO, REST_MAX_US);
    return false;
}

static void destroy(struct service *service) {
    memory_free(due_keys_of(service)->instance->memory, due_keys_of(service));
}

static double read_count(void *owner) {
    return may_hold_any(owner) ? (double)((struct due_keys *)owner)->count : 0;
}

static const struct metric_row metric_rows[] = {
    {"replication", "replica_due_keys", METRIC_GAUGE, .read = read_count,
     .help = "Keys that a replica hides as due until its primary deletes them, as last counted."},
};

void due_keys_install(struct instance *instance) {
    struct due_keys *due = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *due);
    *due = (struct due_keys){.service = {.tick = tick, .step = step, .destroy = destroy}, .instance = instance};
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), due);
    instance_add_service(instance, &due->service);
}
