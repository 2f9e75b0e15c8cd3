/* ebb spread: one walk finds the seconds in which deadlines are bunched, and a second puts those deadlines off. */
#include <inttypes.h>

#include "audit/wording.h"
#include "base/duration.h"
#include "base/markup.h"
#include "base/random.h"
#include "tool/bulk_job.h"
#include "tool/busy_seconds.h"
#include "tool/subcommands.h"

struct spread {
    struct bulk_job *job;
    int64_t over_ms;
    struct busy_seconds busy_seconds;
    uint64_t timed, bunched;
    struct random random;
};

static void count_group(void *context, struct key_group group) {
    struct spread *spread = context;
    struct bulk_job *job = spread->job;
    if (!query_deadlines(job->remote, job->lookup, group, job->deadlines_ms))
        return;
    for (size_t i = 0; i < group.count; i++) {
        if (job->deadlines_ms[i] >= 0) {
            spread->timed++;
            busy_seconds_add(&spread->busy_seconds, job->deadlines_ms[i]);
        }
    }
}

static bool is_busy(void *context, int64_t deadline_ms) {
    const struct spread *spread = context;
    return deadline_ms >= 0 && deadline_ms < INT64_MAX - spread->over_ms &&
           busy_seconds_contain(&spread->busy_seconds, deadline_ms);
}

static void send_later_deadline(void *context, const redisReply *key, int64_t deadline_ms) {
    struct spread *spread = context;
    deadline_ms += (int64_t)random_below(&spread->random, (uint64_t)spread->over_ms + 1);
    remote_send(spread->job->remote, "PEXPIREAT %b %lld", key->str, key->len, (long long)deadline_ms);
}

static void spread_group(void *context, struct key_group group) {
    struct spread *spread = context;
    bulk_job_change_guarded(spread->job, group, &(struct guarded_change){is_busy, send_later_deadline, spread});
}

static void report(const struct spread *spread, struct text *to) {
    const struct bulk_job *job = spread->job;
    if (job->as_json) {
        struct json *json = &(struct json){.to = to};
        bulk_job_open_json(job, json);
        json_count(json, "with_ttl", spread->timed);
        json_count(json, "bunched", spread->bunched);
        json_count(json, "bunched_seconds", spread->busy_seconds.count);
        json_count(json, "spread", job->changed);
        json_close(json, '}');
        return;
    }
    bulk_job_describe_matches(job, to);
    text_printf(to, ": %" PRIu64 " have a TTL, and %" PRIu64 " fall due together, in %s.", spread->timed,
                spread->bunched, wording_counted(spread->busy_seconds.count, "second").text);
    if (job->confirmed)
        text_printf(to, " Spread %" PRIu64 " over %s.", job->changed, wording_duration(spread->over_ms).text);
    else if (spread->bunched)
        text_printf(to, " Would spread them over %s; add --yes to do so.", wording_duration(spread->over_ms).text);
}

static int work(struct bulk_job *job) {
    struct spread spread = {job, .random = {random_seed()}};
    if (!job->own[0] || !duration_parse(slice_of(job->own[0]), &spread.over_ms) || spread.over_ms < SECOND_MS)
        return subcommand_misused(&spread_subcommand, "--over needs a duration of at least 1s, such as 90s or 5m");
    if (bulk_job_connect(job)) {
        bulk_job_walk(job, "Reading deadlines", count_group, &spread);
        uint64_t matched = job->matched;
        spread.bunched = busy_seconds_select(&spread.busy_seconds, spread.over_ms);
        if (job->confirmed && spread.bunched && nodes_are_ok(&job->nodes))
            bulk_job_walk(job, "Spreading", spread_group, &spread);
        job->matched = matched;
        struct text outcome = {0};
        report(&spread, &outcome);
        bulk_job_print(job, &outcome);
        busy_seconds_free(&spread.busy_seconds);
    }
    return nodes_status(&job->nodes, &spread_subcommand);
}

static int run(int argc, char **argv) {
    static const struct option own[BULK_JOB_OWN_MAX] = {{"over", required_argument, NULL, BULK_JOB_OWN}};
    return bulk_job_run(&spread_subcommand, argc, argv, own, work);
}

const struct subcommand spread_subcommand = {
    .name = "spread",
    .summary = "Spreads out deadlines that are bunched in a few seconds.",
    .usage = "PATTERN --over DURATION [--yes] [OPTION...]",
    .help = "  --over DURATION     put each bunched deadline off by up to this long, such as 90s or "
            "5m\n" BULK_JOB_SPARE_HELP BULK_JOB_HELP "\n" ENDPOINT_HELP,
    .run = run,
};
