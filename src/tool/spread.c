/* ebb spread: one walk finds the seconds in which deadlines are bunched, and a second puts those deadlines off. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/wording.h"
#include "base/duration.h"
#include "base/markup.h"
#include "base/random.h"
#include "tool/bulk_job.h"
#include "tool/bunches.h"
#include "tool/subcommands.h"

struct spread {
    struct bulk_job *bulk_job;
    int64_t over_ms;
    struct bunches bunches;
    uint64_t timed, bunched;
    struct random random;
};

static void count_group(void *context, struct key_group group) {
    struct spread *spread = context;
    struct bulk_job *bulk_job = spread->bulk_job;
    if (!inquiry_deadlines(&bulk_job->remote, bulk_job->exact_deadlines, group, bulk_job->deadlines_ms))
        return;
    for (size_t i = 0; i < group.count; i++) {
        if (bulk_job->deadlines_ms[i] >= 0) {
            spread->timed++;
            bunches_add(&spread->bunches, bulk_job->deadlines_ms[i]);
        }
    }
}

static bool is_bunched(void *context, int64_t deadline_ms) {
    const struct spread *spread = context;
    return deadline_ms >= 0 && deadline_ms < INT64_MAX - spread->over_ms &&
           bunches_contain(&spread->bunches, deadline_ms);
}

static void send_later_deadline(void *context, const redisReply *key, int64_t deadline_ms) {
    struct spread *spread = context;
    deadline_ms += (int64_t)random_below(&spread->random, (uint64_t)spread->over_ms + 1);
    remote_send(&spread->bulk_job->remote, "PEXPIREAT %b %lld", key->str, key->len, (long long)deadline_ms);
}

static void spread_group(void *context, struct key_group group) {
    struct spread *spread = context;
    bulk_job_change_guarded(spread->bulk_job, group, &(struct guarded_change){is_bunched, send_later_deadline, spread});
}

static void report(const struct spread *spread, struct text *to) {
    const struct bulk_job *bulk_job = spread->bulk_job;
    if (bulk_job->as_json) {
        struct json *json = &(struct json){.to = to};
        bulk_job_open_json(bulk_job, json);
        json_count(json, "with_ttl", spread->timed);
        json_count(json, "bunched", spread->bunched);
        json_count(json, "bunched_seconds", spread->bunches.count);
        json_count(json, "spread", bulk_job->changed);
        json_close(json, '}');
        return;
    }
    text_printf(to, "%" PRIu64 " keys match \"%s\"%s: %" PRIu64 " have a TTL, and %" PRIu64 " are bunched, in %s.",
                bulk_job->matched, wording_name(slice_of(bulk_job->pattern)).text,
                remote_is_going(&bulk_job->remote) ? "" : " so far", spread->timed, spread->bunched,
                wording_counted(spread->bunches.count, "second").text);
    if (bulk_job->confirmed)
        text_printf(to, " Spread %" PRIu64 " over %s.", bulk_job->changed, wording_duration(spread->over_ms).text);
    else if (spread->bunched)
        text_printf(to, " Would spread them over %s; add --yes to do so.", wording_duration(spread->over_ms).text);
    if (bulk_job->contended)
        text_printf(to, " Left %" PRIu64 " that others were changing.", bulk_job->contended);
}

static int work(struct bulk_job *bulk_job) {
    struct spread spread = {bulk_job, .random = {random_seed()}};
    if (!bulk_job->has_own_option || !duration_parse(slice_of(bulk_job->own_argument), &spread.over_ms) ||
        spread.over_ms < SECOND_MS)
        return subcommand_misused(&spread_subcommand, "--over needs a duration of at least 1s, such as 90s or 5m");
    if (bulk_job_connect(bulk_job)) {
        bulk_job_walk(bulk_job, "Reading deadlines", count_group, &spread);
        uint64_t matched = bulk_job->matched;
        spread.bunched = bunches_select(&spread.bunches, spread.over_ms);
        if (bulk_job->confirmed && spread.bunched && remote_is_going(&bulk_job->remote))
            bulk_job_walk(bulk_job, "Spreading", spread_group, &spread);
        bulk_job->matched = matched;
        struct text outcome = {0};
        report(&spread, &outcome);
        puts(outcome.data);
        text_free(&outcome);
        bunches_free(&spread.bunches);
    }
    return remote_status(&bulk_job->remote, &spread_subcommand);
}

static int run(int argc, char **argv) {
    return bulk_job_run(&spread_subcommand, argc, argv, (struct option){"over", required_argument, NULL, BULK_JOB_OWN},
                        work);
}

const struct subcommand spread_subcommand = {
    .name = "spread",
    .summary = "Spreads out deadlines that are bunched in a few seconds.",
    .usage = "PATTERN --over DURATION [--yes] [OPTION...]",
    .help = "  --over DURATION     put each bunched deadline off by up to this long, such as 90s or 5m\n" BULK_JOB_HELP
            "\n" ENDPOINT_HELP,
    .run = run,
};
