#include "tool/simulation/simulation.h"

#include <errno.h>
#include <stdlib.h>

#include "base/hashing.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "types/string/string_value.h"

enum {
    SEED = 1,
    SAMPLING_SEED = 2,
    LAST_WRITES = 1 << 20,
    REQUESTS_PER_UPKEEP = 16,
    /* A longer pause counts in full for deadlines only. Otherwise the engine would sweep its keys many times in each.
     */
    PAUSE_MAX_MS = 1000,
    OBJECT_HEADER_BYTES = 16,
};

struct trace_run {
    struct memory *memory;
    struct keyspace *keyspace;
    uint64_t refused_writes;
};

/* What an application would store again after a miss that the traced server did not have. */
struct last_write {
    uint64_t hash;
    int64_t size_bytes, ttl_ms;
};

struct simulation {
    const struct simulation_plan *plan;
    struct last_write *last_writes; /* direct-mapped */
    uint64_t requests, reads, sampled_requests;
    bool has_times;
    int64_t first_time_ms, passed_ms, monotonic_ms;
    size_t run_count;
    struct trace_run runs[SIMULATION_RUNS_MAX];
};

static bool open_run(struct simulation *simulation, enum eviction_policy policy, int64_t limit_bytes) {
    struct memory *memory = memory_create();
    if (!memory)
        return false;
    struct keyspace *keyspace = keyspace_create(memory, SEED);
    simulation->runs[simulation->run_count++] = (struct trace_run){.memory = memory, .keyspace = keyspace};
    struct keyspace_settings *settings = keyspace_settings(keyspace);
    settings->policy = (int)policy;
    settings->databases = TRACE_DATABASES;
    settings->capacity_curve = false;
    keyspace_apply_settings(keyspace);
    timeline_set(keyspace, OBJECT_DEADLINE_EPOCH_MS, 0);
    memory_tidy(memory);
    while (keyspace_upkeep_step(keyspace)) {
    }
    /* What an empty engine takes would weigh too much in a sample. */
    room_set_limit(keyspace, memory_used(memory) + (size_t)(limit_bytes / simulation->plan->sampling));
    return true;
}

struct simulation *simulation_create(const struct simulation_plan *plan) {
    CHECK(plan->policy_count * plan->limit_count <= SIMULATION_RUNS_MAX);
    struct simulation *simulation = calloc(1, sizeof *simulation);
    if (!simulation)
        return NULL;
    simulation->plan = plan;
    bool is_good = (simulation->last_writes = calloc(LAST_WRITES, sizeof(struct last_write))) != NULL;
    for (size_t i = 0; is_good && i < plan->policy_count * plan->limit_count; i++)
        is_good =
            open_run(simulation, plan->policies[i / plan->limit_count], plan->limits_bytes[i % plan->limit_count]);
    if (is_good)
        return simulation;
    int cause = errno;
    simulation_destroy(simulation);
    errno = cause;
    return NULL;
}

void simulation_destroy(struct simulation *simulation) {
    for (size_t i = 0; i < simulation->run_count; i++) {
        keyspace_destroy(simulation->runs[i].keyspace);
        memory_destroy(simulation->runs[i].memory);
    }
    free(simulation->last_writes);
    free(simulation);
}

static int64_t deadline_for(const struct trace_run *run, int64_t ttl_ms) {
    return ttl_ms > 0 ? timeline_now(run->keyspace) + ttl_ms : NO_DEADLINE;
}

static void store(struct trace_run *run, const struct trace_request *request, size_t size_bytes, int64_t deadline_ms) {
    if (!room_make(run->keyspace, request->key.length + size_bytes + OBJECT_HEADER_BYTES)) {
        run->refused_writes++;
        return;
    }
    /* Nobody reads the value, so its bytes are left as they are. */
    struct object *object = size_bytes < BLOB_MIN_BYTES
                                ? object_create(run->memory, TYPE_STRING, request->key, size_bytes, deadline_ms)
                                : string_create(run->memory, request->key, SLICE(""), deadline_ms);
    if (size_bytes >= BLOB_MIN_BYTES)
        string_resize(run->memory, &object, size_bytes);
    struct entry entry;
    keyspace_find(run->keyspace, request->db, request->key, FIND_QUIETLY, &entry);
    keyspace_store(run->keyspace, &entry, object);
}

static void apply_to_key(struct trace_run *run, const struct trace_request *request) {
    struct entry entry;
    unsigned flags = request->action == TRACE_READ ? FIND_TOUCH | FIND_COUNT : FIND_TOUCH;
    bool exists = keyspace_find(run->keyspace, request->db, request->key, flags, &entry);
    size_t size_bytes = (size_t)request->size_bytes;
    if (request->action == TRACE_DELETE) {
        if (exists)
            keyspace_delete(run->keyspace, &entry);
    } else if (request->action == TRACE_EXPIRE) {
        if (exists && request->ttl_ms != TRACE_UNKNOWN)
            keyspace_set_deadline(run->keyspace, &entry, deadline_for(run, request->ttl_ms));
    } else if (request->action == TRACE_CHANGE) {
        if (size_bytes > (exists ? string_value(entry.object).length : 0))
            store(run, request, size_bytes, exists ? object_deadline(entry.object) : NO_DEADLINE);
    } else if (request->action == TRACE_WRITE || !exists) {
        store(run, request, size_bytes, deadline_for(run, request->ttl_ms));
    }
}

static void apply(struct trace_run *run, const struct trace_request *request) {
    if (request->action == TRACE_FLUSH) {
        database_flush(run->keyspace, request->db);
    } else if (request->action == TRACE_FLUSH_ALL) {
        for (uint32_t db = 0; db < TRACE_DATABASES; db++)
            database_flush(run->keyspace, db);
    } else {
        apply_to_key(run, request);
    }
}

/* Fills in the size and the TTL that the trace leaves out. */
static void complete(struct simulation *simulation, struct trace_request *request, uint64_t hash) {
    struct last_write *last = &simulation->last_writes[hash % LAST_WRITES];
    bool is_known = last->hash == hash;
    if (request->size_bytes == TRACE_UNKNOWN)
        request->size_bytes = is_known ? last->size_bytes : simulation->plan->value_bytes;
    if (request->ttl_ms == TRACE_UNKNOWN && is_known && request->action == TRACE_READ)
        request->ttl_ms = last->ttl_ms;
    if (request->action == TRACE_WRITE)
        *last = (struct last_write){hash, request->size_bytes, request->ttl_ms};
    else if (request->action == TRACE_EXPIRE && is_known && request->ttl_ms != TRACE_UNKNOWN)
        last->ttl_ms = request->ttl_ms;
}

/* Never backwards. */
static void advance(struct simulation *simulation, int64_t time_ms) {
    int64_t passed_ms = simulation->passed_ms;
    if (time_ms != TRACE_UNKNOWN) {
        if (!simulation->has_times)
            simulation->first_time_ms = time_ms - passed_ms;
        simulation->has_times = true;
        passed_ms = MAX(passed_ms, time_ms - simulation->first_time_ms);
    } else if (!simulation->has_times) {
        passed_ms = (int64_t)simulation->requests * 1000 / simulation->plan->rate;
    }
    simulation->monotonic_ms += MIN(passed_ms - simulation->passed_ms, PAUSE_MAX_MS);
    simulation->passed_ms = passed_ms;
}

void simulation_visit(void *context, const struct trace_request *request) {
    struct simulation *simulation = context;
    advance(simulation, request->time_ms);
    simulation->requests++;
    simulation->reads += request->action == TRACE_READ;
    uint64_t hash = hashing_of(request->key, SAMPLING_SEED + request->db);
    bool has_key = request->action != TRACE_FLUSH && request->action != TRACE_FLUSH_ALL;
    if (has_key && hash > UINT64_MAX / (uint64_t)simulation->plan->sampling)
        return;
    struct trace_request completed = *request;
    complete(simulation, &completed, hash);
    bool upkeep_is_due = ++simulation->sampled_requests % REQUESTS_PER_UPKEEP == 0;
    for (struct trace_run *run = simulation->runs; run < simulation->runs + simulation->run_count; run++) {
        timeline_set(run->keyspace, OBJECT_DEADLINE_EPOCH_MS + simulation->passed_ms, simulation->monotonic_ms);
        apply(run, &completed);
        while (upkeep_is_due && keyspace_upkeep_step(run->keyspace)) {
        }
    }
}

struct outcome simulation_outcome(const struct simulation *simulation, size_t policy_index, size_t limit_index) {
    const struct simulation_plan *plan = simulation->plan;
    const struct trace_run *run = &simulation->runs[policy_index * plan->limit_count + limit_index];
    const struct keyspace_stats *stats = keyspace_stats(run->keyspace);
    uint64_t scale = (uint64_t)plan->sampling, keys = 0;
    for (uint32_t db = 0; db < TRACE_DATABASES; db++)
        keys += database_size(run->keyspace, db).keys;
    /* A sample's misses scale well. Its hits do not: they depend on whether the hottest keys are in it. */
    return (struct outcome){.policy = plan->policies[policy_index],
                            .limit_bytes = plan->limits_bytes[limit_index],
                            .reads = simulation->reads,
                            .misses = MIN(stats->misses * scale, simulation->reads),
                            .evicted_keys = stats->evicted_keys * scale,
                            .expired_keys = stats->expired_keys * scale,
                            .refused_writes = run->refused_writes * scale,
                            .keys = keys * scale};
}
