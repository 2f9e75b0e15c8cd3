#include "tool/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/check.h"
#include "base/clock.h"

#define ERASE_TO_END "\033[K"

enum {
    REDRAW_US = 100 * 1000,
    BAR_COLUMNS = 24,
    LINE_BYTES = 160
};

struct progress progress_start(const char *label, const char *unit) {
    int64_t now_us = clock_monotonic_us();
    return (struct progress){label, unit, .on_terminal = isatty(STDERR_FILENO), .started_us = now_us,
                             .next_draw_us = now_us};
}

/* A line that wraps cannot be drawn over. */
static int usable_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col - 1 : LINE_BYTES;
}

void progress_update(struct progress *progress, double fraction, uint64_t count) {
    if (!progress->on_terminal)
        return;
    int64_t now_us = clock_monotonic_us();
    if (now_us < progress->next_draw_us)
        return;
    progress->next_draw_us = now_us + REDRAW_US;
    char line[LINE_BYTES], bar[BAR_COLUMNS + 1] = {0};
    if (fraction > 0) {
        fraction = MIN(fraction, 1);
        for (int i = 0; i < BAR_COLUMNS; i++)
            bar[i] = i < (int)(fraction * BAR_COLUMNS) ? '#' : '-';
        double left_s = (double)(now_us - progress->started_us) / 1e6 * (1 - fraction) / fraction;
        snprintf(line, sizeof line, "%s [%s] %3.0f%%  %" PRIu64 " %s  %.0f s left", progress->label, bar,
                 fraction * 100, count, progress->unit, left_s);
    } else {
        snprintf(line, sizeof line, "%s  %" PRIu64 " %s", progress->label, count, progress->unit);
    }
    fprintf(stderr, "\r%.*s" ERASE_TO_END, usable_columns(), line);
    progress->drawn = true;
}

void progress_clear(struct progress *progress) {
    if (progress->drawn)
        fputs("\r" ERASE_TO_END, stderr);
    progress->drawn = false;
}
