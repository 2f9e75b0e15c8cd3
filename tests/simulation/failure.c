#include "failure.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

enum {
    SHOWN_ARGUMENTS = 10
};

static const struct whereabouts *watched;

static void report(void) {
    if (!watched)
        return;
    for (size_t i = 0; i < MIN(watched->argc, SHOWN_ARGUMENTS); i++)
        (void)fprintf(stderr, "%s %.*s", i ? "" : "In the command:", SHOWN(watched->argv[i]));
    (void)fprintf(stderr,
                  "%sFailed at step %" PRIu64 " of seed %" PRIu64 ". To repeat: ebb-simulation --seed %" PRIu64 "\n",
                  watched->argc ? "\n" : "", watched->step, watched->seed, watched->seed);
}

static void on_signal(int number) {
    report();
    (void)raise(number);
}

void failure_watch(const struct whereabouts *whereabouts) {
    watched = whereabouts;
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGPROF, &action, NULL);
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_set_death_callback(report);
#else
    sigaction(SIGSEGV, &action, NULL);
#endif
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
    (void)fputc('\n', stderr);
    abort();
}
