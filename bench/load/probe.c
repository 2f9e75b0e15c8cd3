/* An open loop: requests leave on a schedule whatever the server does, and each wait counts from when its request was
 * due. A stall therefore shows in every request that it delayed, not just in one. */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "link.h"
#include "modes.h"

struct probe {
    struct plan *plan;
    struct link link;
    char *request;
    struct slice unsent;
    int64_t start_us;
    uint64_t sent, answered;
    struct text waits; /* printed only at the end, as a full pipe would hold up the schedule */
};

static int64_t due_us(const struct probe *probe, uint64_t request) {
    return probe->start_us + (int64_t)(request * 1000000 / probe->plan->rate);
}

static void send_due(struct probe *probe, int64_t until_us) {
    link_send(&probe->link, &probe->unsent);
    while (!probe->unsent.length && due_us(probe, probe->sent) <= until_us) {
        template_fill(&probe->plan->template, &probe->plan->names, probe->request);
        probe->unsent = (struct slice){probe->request, probe->plan->template.bytes.length};
        probe->sent++;
        link_send(&probe->link, &probe->unsent);
    }
}

static void note_replies(struct probe *probe) {
    link_receive(&probe->link);
    int64_t now_us = clock_monotonic_us();
    for (enum outcome outcome; (outcome = link_next(&probe->link)); probe->answered++) {
        if (outcome == OUTCOME_ERROR)
            errx(1, "the server refused a request");
        text_printf(&probe->waits, "%s%" PRId64, probe->answered ? "," : "", now_us - due_us(probe, probe->answered));
    }
}

static bool is_told_to_stop(void) {
    sigset_t pending;
    return sigpending(&pending) == 0 && (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}

static void hold_stop_signals(void) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
}

void probe(struct plan *plan) {
    if (plan->template.commands != 1)
        errx(2, "a probe sends one command");
    struct probe probe = {.plan = plan, .request = malloc(plan->template.bytes.length)};
    CHECK(probe.request);
    link_open(&probe.link, plan->port, plan->memcached);
    hold_stop_signals();
    /* The default slack of 50 µs would be added to every wait. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    probe.start_us = clock_monotonic_us();
    printf("{\"start_us\": %" PRId64 ",\n", clock_wall_us());
    fflush(stdout);

    int64_t end_us = plan->duration_ms ? probe.start_us + (int64_t)plan->duration_ms * 1000 : INT64_MAX;
    while (due_us(&probe, probe.answered) <= end_us) {
        send_due(&probe, MIN(clock_monotonic_us(), end_us));
        int64_t next_us = due_us(&probe, probe.sent), pause_us = next_us - clock_monotonic_us();
        bool sending = probe.unsent.length;
        link_wait(&probe.link, sending, sending || next_us > end_us ? -1 : MAX(pause_us, 0));
        note_replies(&probe);
        if (is_told_to_stop())
            end_us = MIN(end_us, clock_monotonic_us());
    }
    printf("\"waits_us\": [%s]}\n", text_slice(&probe.waits).data);
    text_free(&probe.waits);
    free(probe.request);
}
