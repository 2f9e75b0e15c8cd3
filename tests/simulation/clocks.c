#include "clocks.h"

#include <stdlib.h>

#include "keyspace/expiry/timeline.h"
#include "keyspace/settings.h"
#include "replica.h"

void clocks_advance(struct simulation *simulation, int64_t elapsed_ms) {
    struct machine *machine = simulation->machine;
    struct model *model = simulation->model;
    machine->wall_ms += elapsed_ms;
    machine->monotonic_ms += elapsed_ms;
    instance_read_clock(simulation->primary.instance);
    int64_t now_ms = timeline_now(simulation->primary.keyspace);
    model->now_ms = machine->wall_ms + simulation->kept_skew_ms + simulation->held_back_ms;
    if (simulation->held_back_ms && now_ms == machine->wall_ms) {
        REQUIRE(!model_expire(model), "The time went back while keys were due");
        simulation->held_back_ms = 0;
        model->now_ms = now_ms;
    }
    REQUIRE(now_ms == model->now_ms, "The time is off by %lld ms", (long long)(now_ms - model->now_ms));
}

void clocks_step(struct simulation *simulation, int64_t step_ms) {
    bool holds = keyspace_settings(simulation->primary.keyspace)->clock_step == CLOCK_STEP_HOLD;
    if (holds || step_ms < 0)
        simulation->drift_ms += llabs(step_ms);
    if (holds)
        simulation->kept_skew_ms -= step_ms;
    else
        simulation->held_back_ms = MAX(simulation->held_back_ms - step_ms, 0);
    simulation->machine->wall_ms += step_ms;
    clocks_advance(simulation, 0);
    replica_read_clock(simulation->replica);
    simulation->tallies[TALLY_CLOCK_STEPS]++;
}
