/* A closed loop: each connection sends a batch, and the next one once all of its replies are in. */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "link.h"
#include "modes.h"
#include "net/tls/context.h"

struct sender {
    struct link link;
    char *batch;
    struct slice unsent;
    uint64_t awaited;
    int64_t sent_us;
    uint32_t events;
};

struct flood {
    struct plan *plan;
    int poller;
    int64_t end_us, longest_us;
    uint64_t rounds_left, busy_senders;
    uint64_t outcomes[OUTCOME_ERROR + 1];
};

static void send_more(struct flood *flood, struct sender *sender) {
    link_send(&sender->link, &sender->unsent);
    bool is_sending = sender->unsent.length || transport_holds_output(&sender->link.transport);
    struct epoll_event wanted = {is_sending ? EPOLLIN | EPOLLOUT : EPOLLIN, {.ptr = sender}};
    int change = sender->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    if (wanted.events != sender->events && epoll_ctl(flood->poller, change, sender->link.transport.fd, &wanted) < 0)
        err(1, "watching a connection");
    sender->events = wanted.events;
}

static void start_batch(struct flood *flood, struct sender *sender) {
    const struct template *template = &flood->plan->template;
    uint64_t rounds = MIN(flood->plan->depth, flood->rounds_left);
    if (!rounds)
        return;
    for (uint64_t i = 0; i < rounds; i++)
        template_fill(template, &flood->plan->names, sender->batch + i * template->bytes.length);
    flood->rounds_left -= rounds;
    flood->busy_senders++;
    sender->unsent = (struct slice){sender->batch, rounds * template->bytes.length};
    sender->awaited = rounds * template->commands;
    sender->sent_us = clock_monotonic_us();
    send_more(flood, sender);
}

static void take_replies(struct flood *flood, struct sender *sender) {
    link_receive(&sender->link);
    for (enum outcome outcome; (outcome = link_next(&sender->link));) {
        if (!sender->awaited)
            errx(1, "a reply came to no request");
        flood->outcomes[outcome]++;
        if (--sender->awaited)
            continue;
        int64_t now_us = clock_monotonic_us();
        flood->longest_us = MAX(flood->longest_us, now_us - sender->sent_us);
        flood->busy_senders--;
        if (now_us < flood->end_us)
            start_batch(flood, sender);
    }
}

static void serve(struct flood *flood, struct sender *sender) {
    send_more(flood, sender);
    do
        take_replies(flood, sender);
    while (transport_holds_input(&sender->link.transport));
}

static void secure(struct sender *senders, uint64_t count) {
    struct text error = {0};
    SSL_CTX *context = tls_context_for_client(&(struct tls_settings){0}, &error);
    if (!context)
        errx(1, "%s", error.data);
    for (uint64_t i = 0; i < count; i++)
        link_secure(&senders[i].link, context);
    SSL_CTX_free(context);
}

static void run(struct flood *flood, struct sender *senders) {
    for (uint64_t i = 0; i < flood->plan->connections; i++)
        start_batch(flood, &senders[i]);
    while (flood->busy_senders) {
        struct epoll_event ready[64];
        int count = epoll_wait(flood->poller, ready, COUNT_OF(ready), -1);
        if (count < 0 && errno != EINTR)
            err(1, "waiting");
        for (int i = 0; i < count; i++)
            serve(flood, ready[i].data.ptr);
    }
}

void flood(struct plan *plan) {
    struct flood flood = {.plan = plan, .poller = epoll_create1(0), .rounds_left = plan->count ?: UINT64_MAX};
    struct sender *senders = calloc(plan->connections, sizeof *senders);
    if (flood.poller < 0 || !senders)
        err(1, "starting");
    for (uint64_t i = 0; i < plan->connections; i++) {
        link_open(&senders[i].link, plan->port, plan->memcached);
        senders[i].batch = calloc(plan->depth, plan->template.bytes.length);
        if (!senders[i].batch)
            err(1, "starting");
    }
    if (plan->uses_tls)
        secure(senders, plan->connections);
    int64_t start_us = clock_monotonic_us();
    flood.end_us = plan->duration_ms ? start_us + (int64_t)plan->duration_ms * 1000 : INT64_MAX;
    run(&flood, senders);
    printf("{\"values\": %" PRIu64 ", \"misses\": %" PRIu64 ", \"errors\": %" PRIu64 ", \"elapsed_us\": %" PRId64
           ", \"longest_us\": %" PRId64 "}\n",
           flood.outcomes[OUTCOME_VALUE], flood.outcomes[OUTCOME_MISS], flood.outcomes[OUTCOME_ERROR],
           clock_monotonic_us() - start_us, flood.longest_us);
    for (uint64_t i = 0; i < plan->connections; i++) {
        transport_close(&senders[i].link.transport);
        free(senders[i].batch);
    }
    free(senders);
}
