#include "events.h"

#include <stdlib.h>

#include "accounts.h"
#include "archive.h"
#include "clocks.h"
#include "comparison.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "keyspace/snapshot.h"
#include "keyspace/state.h"
#include "replica.h"
#include "traffic.h"

enum {
    LIMIT_MIN_BYTES = MIB,
    SETTLING_MAX_STEPS = 1000000
};

#define PICK(simulation, array) ((array)[simulation_below(simulation, COUNT_OF(array))])

static void pass_time(struct simulation *simulation) {
    clocks_advance(simulation, (int64_t)simulation_below(simulation, simulation_one_in(simulation, 2048) ? 20000 : 4));
}

/* The files hold Unix times, and are compared exactly: so with a disk the clock steps only forward. */
static void step_clock(struct simulation *simulation) {
    int64_t step_ms = 50 + (int64_t)simulation_below(simulation, (uint64_t)16 << simulation_below(simulation, 12));
    clocks_step(simulation, simulation->archive || simulation_one_in(simulation, 2) ? step_ms : -step_ms);
}

static void work_in_background(struct simulation *simulation) {
    node_step(&simulation->primary);
}

static void end_turn(struct simulation *simulation) {
    node_end_turn(&simulation->primary);
}

static void tick(struct simulation *simulation) {
    if (simulation->archive)
        node_tick(&simulation->primary);
}

static void settle(struct simulation *simulation) {
    struct keyspace *keyspace = simulation->primary.keyspace;
    for (size_t steps = 0; keyspace_upkeep_step(keyspace); steps++) {
        REQUIRE(steps < SETTLING_MAX_STEPS, "Upkeep never rests");
        /* The sampled strategy works for a share of each period. */
        if (steps % 64 == 63)
            clocks_advance(simulation, keyspace_settings(keyspace)->expire_strategy == EXPIRE_SAMPLED);
    }
    if (keyspace_settings(keyspace)->expire_strategy == EXPIRE_EXACT && !snapshot_is_congested(keyspace))
        REQUIRE(!model_expire(simulation->model), "Upkeep rests while keys or fields are due");
    accounts_audit_at_rest(simulation);
}

static void select_database(struct simulation *simulation) {
    traffic_select(simulation->traffic,
                   (uint16_t)simulation_below(simulation, simulation_one_in(simulation, 2) ? MODEL_DATABASES : 1));
}

static void swap_databases(struct simulation *simulation) {
    struct model *model = simulation->model;
    unsigned db = (unsigned)simulation_below(simulation, MODEL_DATABASES);
    if (!slice_equal(node_call(&simulation->primary, "SWAPDB 0 %u", db).rest, SLICE("+OK\r\n")))
        return;
    struct model before = *model;
    model->values[0] = before.values[db];
    model->values[db] = before.values[0];
    model->key_counts[0] = before.key_counts[db];
    model->key_counts[db] = before.key_counts[0];
}

static void flush(struct simulation *simulation) {
    bool all = simulation_one_in(simulation, 4);
    if (!slice_equal(node_call(&simulation->primary, all ? "FLUSHALL" : "FLUSHDB").rest, SLICE("+OK\r\n")))
        return;
    for (uint32_t db = 0; db < MODEL_DATABASES; db++) {
        if (all || db == simulation->primary.client->db)
            model_flush(simulation->model, (uint16_t)db);
    }
}

static void drop_prefix(struct simulation *simulation) {
    static const char *const prefixes[] = {"a:1", "b:", "b:1", "c:2"};
    const char *prefix = PICK(simulation, prefixes);
    if (!slice_equal(node_call(&simulation->primary, "EBB DROP %s", prefix).rest, SLICE("+OK\r\n")))
        return;
    for (struct place place = {0}; place.db < MODEL_DATABASES; place.db++) {
        for (place.name = 0; place.name < NAME_COUNT; place.name++) {
            if (slice_starts_with(simulation->model->words->names[place.name], slice_of(prefix)))
                model_store(simulation->model, place, NULL);
        }
    }
}

static void switch_compression(struct simulation *simulation) {
    node_set(&simulation->primary, "value-compression-idle-time", simulation_one_in(simulation, 2) ? "0" : "5");
    node_set(&simulation->primary, "value-compression", simulation_one_in(simulation, 3) ? "no" : "yes");
}

/* Allocation fails by refusal at the limit, which is therefore put just around what is in use. */
static void change_limit(struct simulation *simulation) {
    size_t used_bytes = memory_used(simulation->primary.instance->memory);
    size_t limit_bytes = MAX(used_bytes * (40 + simulation_below(simulation, 130)) / 100, LIMIT_MIN_BYTES);
    room_set_limit(simulation->primary.keyspace, simulation_one_in(simulation, 4) ? 0 : limit_bytes);
    accounts_reset_ceiling(simulation);
}

static void change_policy(struct simulation *simulation) {
    node_set(&simulation->primary, "maxmemory-policy",
             eviction_policy_names[simulation_below(simulation, POLICY_COUNT)]);
}

static void change_settings(struct simulation *simulation) {
    static const char *const strategies[] = {"exact", "exact", "sampled", "lazy"};
    static const char *const dialects[] = {"redis", "valkey"}, *const answers[] = {"yes", "no"};
    node_set(&simulation->primary, "expire-strategy", PICK(simulation, strategies));
    node_set(&simulation->primary, "rdb-field-ttl-format", PICK(simulation, dialects));
    node_set(&simulation->primary, "rdbcompression", PICK(simulation, answers));
}

static int64_t draw_term_ms(struct simulation *simulation) {
    return simulation_one_in(simulation, 2)
               ? 0
               : 1 + (int64_t)simulation_below(simulation, (uint64_t)256 << simulation_below(simulation, 12));
}

static void change_rule(struct simulation *simulation) {
    size_t index = simulation_below(simulation, MODEL_RULES);
    struct slice prefix = slice_of(model_rule_prefixes[index]);
    struct rule_terms *terms = &simulation->model->rules[index].terms;
    terms->jitter_ms = draw_term_ms(simulation);
    terms->default_ttl_ms = draw_term_ms(simulation);
    terms->max_ttl_ms = draw_term_ms(simulation);
    terms->max_ttl_ms += terms->max_ttl_ms ? terms->default_ttl_ms : 0;
    terms->pin = simulation_one_in(simulation, 3);
    terms->no_compression = simulation_one_in(simulation, 4);
    terms->reserve.percent = simulation_one_in(simulation, 3) ? 1 + (int64_t)simulation_below(simulation, 33) : 0;
    terms->policy =
        !terms->pin && simulation_one_in(simulation, 3) ? 1 + (int)simulation_below(simulation, POLICY_COUNT) : 0;
    terms->quota.bytes = simulation_one_in(simulation, 3) ? (int64_t)(256 * KIB) << simulation_below(simulation, 4) : 0;
    simulation->model->rules[index].is_set = !simulation_one_in(simulation, 3);
    if (simulation->model->rules[index].is_set)
        CHECK(rules_set(simulation->primary.keyspace, prefix, terms, &(struct text){0}));
    else
        rules_remove(simulation->primary.keyspace, prefix);
    /* So that keys are evicted while their pins are still being brought up to date. */
    if (room_limit(simulation->primary.keyspace) && simulation_one_in(simulation, 2))
        change_limit(simulation);
}

static void resync_replica(struct simulation *simulation) {
    if (simulation_one_in(simulation, 8))
        replica_disconnect(simulation->replica);
    else
        replica_resync(simulation->replica);
}

static void stall_link(struct simulation *simulation) {
    replica_stall(simulation->replica, simulation_one_in(simulation, 4));
}

static void feed_replica(struct simulation *simulation) {
    replica_catch_up(simulation->replica);
}

static void stir_archive(struct simulation *simulation) {
    if (simulation->archive)
        archive_stir(simulation->archive);
}

static void heal_disk(struct simulation *simulation) {
    simulation->machine->disk = DISK_HEALTHY;
}

void events_audit(struct simulation *simulation) {
    compare_all(&(struct comparison){simulation->primary.keyspace, simulation->model, "the primary", 0});
    accounts_audit(simulation);
    replica_audit(simulation->replica);
    simulation->tallies[TALLY_AUDITS]++;
}

static const struct kind {
    void (*happen)(struct simulation *simulation);
    uint64_t period; /* the mean steps between two, at the highest rate */
    bool is_optional;
} kinds[] = {
    {pass_time, 4, false},
    {work_in_background, 4, false},
    {end_turn, 32, false},
    {tick, 300, false},
    {select_database, 100, false},
    {feed_replica, 50, false},
    {stall_link, 300, false},
    {heal_disk, 500, false},
    {events_audit, 15000, false},
    {settle, 10000, true},
    {step_clock, 8000, true},
    {swap_databases, 5000, true},
    {flush, 40000, true},
    {change_limit, 8000, true},
    {change_policy, 8000, false},
    {change_settings, 8000, false},
    {change_rule, 5000, true},
    {resync_replica, 10000, true},
    {stir_archive, 5000, false},
    {drop_prefix, 20000, true},
    {switch_compression, 10000, true},
};

struct events {
    struct simulation *simulation;
    uint64_t periods[COUNT_OF(kinds)], next_steps[COUNT_OF(kinds)];
};

static void schedule(struct events *events, size_t kind) {
    struct simulation *simulation = events->simulation;
    events->next_steps[kind] =
        simulation->whereabouts.step + 1 + simulation_below(simulation, 2 * events->periods[kind]);
}

struct events *events_create(struct simulation *simulation) {
    struct events *events = calloc(1, sizeof *events);
    events->simulation = simulation;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        events->periods[kind] = kinds[kind].period << simulation_below(simulation, 3);
        if (!kinds[kind].is_optional || !simulation_one_in(simulation, 6))
            schedule(events, kind);
    }
    change_policy(simulation);
    return events;
}

void events_destroy(struct events *events) {
    free(events);
}

void events_run(struct events *events) {
    struct simulation *simulation = events->simulation;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        if (events->next_steps[kind] != simulation->whereabouts.step)
            continue;
        kinds[kind].happen(simulation);
        /* A cut that waited for the next command would come before the model had seen that. */
        instance_run_tasks(simulation->primary.instance);
        accounts_check(simulation);
        schedule(events, kind);
    }
}
