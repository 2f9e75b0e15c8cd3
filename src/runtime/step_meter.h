/*
 * The longest step: the most CPU time that the main thread has spent between two looks at its sockets, and so the
 * longest that the server itself has made a client wait. Time that the kernel or a hypervisor gave to others is left
 * out. A step is timed in parts by the CPU's counter, and the largest part is named as its cause.
 */
#pragma once

#include "base/check.h"
#include "base/clock.h"

struct command;

enum {
    STEP_PARTS_MAX = 12,
    STEP_CAUSE_SIZE = 64
};

struct step_part {
    const char *name;
    uint64_t ticks;
};

struct step_meter {
    uint64_t start_ticks, mark_ticks, least_part_ticks;
    struct step_part parts[STEP_PARTS_MAX];
    size_t part_count;
    const struct command *command; /* the slowest of this step */
    uint64_t command_ticks;
    /* The thread's CPU time costs a system call, so it is read only after this much work. */
    int64_t cpu_us;
    uint64_t unread_ticks;

    uint64_t longest_us;
    char cause[STEP_CAUSE_SIZE];
    /* Optional. Hears of each step that took a millisecond or more. */
    void (*on_long_step)(void *context, uint64_t duration_us);
    void *context;
};

static inline void step_meter_begin(struct step_meter *meter, uint64_t ticks) {
    meter->start_ticks = meter->mark_ticks = ticks;
    meter->part_count = meter->command_ticks = 0;
}

void step_meter_add(struct step_meter *meter, const char *name, uint64_t ticks);

/* The time since the last mark went on `name`, a constant. Returns the counter. */
static inline uint64_t step_meter_mark(struct step_meter *meter, const char *name) {
    uint64_t now_ticks = clock_ticks(), ticks = now_ticks - meter->mark_ticks;
    meter->mark_ticks = now_ticks;
    if (ticks >= meter->least_part_ticks)
        step_meter_add(meter, name, ticks);
    return now_ticks;
}

static inline void step_meter_note_command(struct step_meter *meter, const struct command *command, uint64_t ticks) {
    if (UNLIKELY(ticks > meter->command_ticks)) {
        meter->command = command;
        meter->command_ticks = ticks;
    }
}

/* At the last mark. */
void step_meter_end(struct step_meter *meter, double us_per_tick);
