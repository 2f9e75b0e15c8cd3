/* A progress bar on standard error, drawn only when that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label, *unit;
    bool on_terminal, drawn;
    int64_t started_us, next_draw_us;
};

/* `unit` names what is counted, in the plural. Both texts must outlive the bar. */
struct progress progress_start(const char *label, const char *unit);
/* `fraction` is from 0 to 1, or negative when the end is unknown. Reads the clock, and draws ten times a second. */
void progress_update(struct progress *progress, double fraction, uint64_t count);
/* Erases the bar: call it before printing anything else. A later update draws it again. */
void progress_clear(struct progress *progress);
