#include "simulation.h"

#include <sys/time.h>

#include "archive.h"
#include "clocks.h"
#include "comparison.h"
#include "events.h"
#include "losses.h"
#include "replica.h"
#include "traffic.h"

enum {
    /* Of CPU time, for this many steps: only an endless loop takes as long. */
    WATCHDOG_SECONDS = 30,
    WATCHDOG_STEPS = 4096
};

static void set_up(struct simulation *simulation, const struct words *words) {
    simulation->machine = machine_boot(random_next(&simulation->random));
    simulation->model = model_create(words);
    node_open(&simulation->primary);
    bool has_disk = simulation_one_in(simulation, 3);
    const char *clock_step = !has_disk && simulation_one_in(simulation, 3) ? "hold" : "follow";
    node_set(&simulation->primary, "clock-step", clock_step);
    if (has_disk)
        simulation->archive = archive_create(simulation);
    simulation->losses = losses_create(simulation);
    simulation->traffic = traffic_create(simulation);
    simulation->replica = replica_create(simulation, clock_step);
    clocks_advance(simulation, 0);
}

static void tear_down(struct simulation *simulation) {
    replica_destroy(simulation->replica);
    if (simulation->archive)
        archive_shut_down(simulation->archive);
    traffic_destroy(simulation->traffic);
    losses_destroy(simulation->losses);
    simulation->tallies[TALLY_MOVED_BLOCKS] += memory_usage(simulation->primary.instance->memory)->moved_blocks;
    node_close(&simulation->primary);
    if (simulation->archive)
        archive_restart_and_destroy(simulation->archive);
    model_destroy(simulation->model);
}

void simulation_run(const struct words *words, uint64_t seed, uint64_t steps, uint64_t *tallies) {
    struct simulation simulation = {.whereabouts.seed = seed, .random = {seed}, .tallies = tallies};
    failure_watch(&simulation.whereabouts);
    set_up(&simulation, words);
    struct events *events = events_create(&simulation);
    while (simulation.whereabouts.step < steps) {
        if (simulation.whereabouts.step++ % WATCHDOG_STEPS == 0)
            setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = WATCHDOG_SECONDS}, NULL);
        traffic_send(simulation.traffic);
        events_run(events);
        compare_counts(&(struct comparison){simulation.primary.keyspace, simulation.model, "the primary", 0});
    }
    events_audit(&simulation);
    events_destroy(events);
    tear_down(&simulation);
    failure_watch(NULL);
}
