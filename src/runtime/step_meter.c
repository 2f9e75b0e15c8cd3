#include "runtime/step_meter.h"

#include <stdio.h>

#include "runtime/command.h"

enum {
    /* A step is overstated by at most this, and only when the thread lost the CPU during it. */
    CPU_READING_PERIOD_US = 400,
    LEAST_PART_US = 10,
    WAIT_COST_US = 2, /* about what the wait between two steps takes of the CPU */
    LONG_STEP_US = 1000
};

void step_meter_add(struct step_meter *meter, const char *name, uint64_t ticks) {
    size_t i = 0;
    while (i < meter->part_count && meter->parts[i].name != name)
        i++;
    if (i < meter->part_count)
        meter->parts[i].ticks += ticks;
    else if (i < STEP_PARTS_MAX)
        meter->parts[meter->part_count++] = (struct step_part){name, ticks};
}

static void name_cause(struct step_meter *meter) {
    struct step_part largest = {"requests", 0};
    for (size_t i = 0; i < meter->part_count; i++) {
        if (meter->parts[i].ticks > largest.ticks)
            largest = meter->parts[i];
    }
    if (meter->command_ticks > largest.ticks / 2)
        (void)snprintf(meter->cause, sizeof meter->cause, "command %s", meter->command->row.name);
    else
        (void)snprintf(meter->cause, sizeof meter->cause, "%s", largest.name);
}

void step_meter_end(struct step_meter *meter, double us_per_tick) {
    if (UNLIKELY(!meter->start_ticks || us_per_tick <= 0))
        return;
    uint64_t ticks = meter->mark_ticks - meter->start_ticks;
    meter->unread_ticks += ticks + meter->least_part_ticks * WAIT_COST_US / LEAST_PART_US;
    if (LIKELY((double)meter->unread_ticks * us_per_tick < CPU_READING_PERIOD_US))
        return;
    int64_t cpu_us = clock_read_us(CLOCK_THREAD_CPUTIME_ID);
    uint64_t duration_us = (uint64_t)MIN((double)(cpu_us - meter->cpu_us), (double)ticks * us_per_tick);
    meter->cpu_us = cpu_us;
    meter->unread_ticks = 0;
    meter->least_part_ticks = (uint64_t)(LEAST_PART_US / us_per_tick);
    if (duration_us > meter->longest_us) {
        meter->longest_us = duration_us;
        name_cause(meter);
    }
    if (duration_us >= LONG_STEP_US && meter->on_long_step)
        meter->on_long_step(meter->context, duration_us);
}
