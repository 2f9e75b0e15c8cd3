/* ebb sweep: deletes keys by pattern without holding up the server. */
#include <inttypes.h>

#include "base/markup.h"
#include "tool/bulk_job.h"
#include "tool/subcommands.h"

struct sweep {
    struct bulk_job *job;
    bool no_ttl_only;
    uint64_t selected; /* in a run that only counts */
};

static bool has_no_ttl(void *context, int64_t deadline_ms) {
    (void)context;
    return deadline_ms == DEADLINE_NONE;
}

static void send_unlink(void *context, const redisReply *key, int64_t deadline_ms) {
    (void)deadline_ms;
    remote_send(((struct sweep *)context)->job->remote, "UNLINK %b", key->str, key->len);
}

static void count_group(void *context, struct key_group group) {
    struct sweep *sweep = context;
    sweep->selected += sweep->no_ttl_only ? bulk_job_count_without_ttl(sweep->job, group) : group.count;
}

/* One command a key: a node of a cluster refuses several from different slots. */
static void delete_group(void *context, struct key_group group) {
    struct sweep *sweep = context;
    struct bulk_job *job = sweep->job;
    if (sweep->no_ttl_only) {
        bulk_job_change_guarded(job, group, &(struct guarded_change){has_no_ttl, send_unlink, sweep});
    } else if (bulk_job_pace(job, group.count)) {
        for (size_t i = 0; i < group.count; i++)
            send_unlink(sweep, group.keys[i], DEADLINE_NONE);
        for (size_t i = 0; i < group.count; i++) {
            const redisReply *reply = remote_expect(job->remote, REDIS_REPLY_INTEGER, "UNLINK");
            job->changed += reply && reply->integer == 1;
        }
    }
}

static void report(const struct sweep *sweep, struct text *to) {
    const struct bulk_job *job = sweep->job;
    if (job->as_json) {
        struct json *json = &(struct json){.to = to};
        bulk_job_open_json(job, json);
        json_count(json, "selected", job->confirmed ? job->changed + job->contended : sweep->selected);
        json_count(json, "deleted", job->changed);
        json_close(json, '}');
        return;
    }
    bulk_job_describe_matches(job, to);
    text_printf(to, ". ");
    const char *which = sweep->no_ttl_only ? " without a TTL" : "";
    if (job->confirmed)
        text_printf(to, "Deleted %" PRIu64 "%s.", job->changed, which);
    else
        text_printf(to, "Would delete %" PRIu64 "%s; add --yes to do so.", sweep->selected, which);
}

static int work(struct bulk_job *job) {
    struct sweep sweep = {job, .no_ttl_only = job->own[0]};
    if (bulk_job_connect(job)) {
        struct text outcome = {0};
        bulk_job_walk(job, job->confirmed ? "Deleting" : "Counting", job->confirmed ? delete_group : count_group,
                      &sweep);
        report(&sweep, &outcome);
        bulk_job_print(job, &outcome);
    }
    return nodes_status(&job->nodes, &sweep_subcommand);
}

static int run(int argc, char **argv) {
    static const struct option own[BULK_JOB_OWN_MAX] = {{"no-ttl-only", no_argument, NULL, BULK_JOB_OWN}};
    return bulk_job_run(&sweep_subcommand, argc, argv, own, work);
}

const struct subcommand sweep_subcommand = {
    .name = "sweep",
    .summary = "Deletes the keys that match a pattern, in small batches.",
    .usage = "PATTERN [--no-ttl-only] [--yes] [OPTION...]",
    .help = "  --no-ttl-only       only keys without a TTL; one that gets a TTL meanwhile stays\n" BULK_JOB_SPARE_HELP
        BULK_JOB_HELP "\n" ENDPOINT_HELP,
    .run = run,
};
