/* ebb sweep: deletes keys by pattern without holding up the server. */
#include <inttypes.h>
#include <stdio.h>

#include "audit/wording.h"
#include "base/markup.h"
#include "tool/bulk_job.h"
#include "tool/subcommands.h"

struct sweep {
    struct bulk_job *bulk_job;
    bool no_ttl_only;
    uint64_t selected; /* in a run that only counts */
};

static bool has_no_ttl(void *context, int64_t deadline_ms) {
    (void)context;
    return deadline_ms == DEADLINE_NONE;
}

static void send_unlink(void *context, const redisReply *key, int64_t deadline_ms) {
    (void)deadline_ms;
    remote_send(&((struct sweep *)context)->bulk_job->remote, "UNLINK %b", key->str, key->len);
}

static void count_group(void *context, struct key_group group) {
    struct sweep *sweep = context;
    struct bulk_job *bulk_job = sweep->bulk_job;
    if (sweep->no_ttl_only &&
        !inquiry_deadlines(&bulk_job->remote, bulk_job->exact_deadlines, group, bulk_job->deadlines_ms))
        return;
    for (size_t i = 0; i < group.count; i++)
        sweep->selected += !sweep->no_ttl_only || has_no_ttl(sweep, bulk_job->deadlines_ms[i]);
}

/* One command a key: a node of a cluster refuses several from different slots. */
static void delete_group(void *context, struct key_group group) {
    struct sweep *sweep = context;
    struct bulk_job *bulk_job = sweep->bulk_job;
    if (sweep->no_ttl_only) {
        bulk_job_change_guarded(bulk_job, group, &(struct guarded_change){has_no_ttl, send_unlink, sweep});
    } else if (bulk_job_pace(bulk_job, group.count)) {
        for (size_t i = 0; i < group.count; i++)
            send_unlink(sweep, group.keys[i], DEADLINE_NONE);
        for (size_t i = 0; i < group.count; i++) {
            const redisReply *reply = remote_expect(&bulk_job->remote, REDIS_REPLY_INTEGER, "UNLINK");
            bulk_job->changed += reply && reply->integer == 1;
        }
    }
}

static void report(const struct sweep *sweep, struct text *to) {
    const struct bulk_job *bulk_job = sweep->bulk_job;
    bool is_complete = remote_is_going(&bulk_job->remote);
    if (bulk_job->as_json) {
        struct json *json = &(struct json){.to = to};
        bulk_job_open_json(bulk_job, json);
        json_count(json, "selected", bulk_job->confirmed ? bulk_job->changed + bulk_job->contended : sweep->selected);
        json_count(json, "deleted", bulk_job->changed);
        json_close(json, '}');
        return;
    }
    text_printf(to, "%" PRIu64 " keys match \"%s\"%s. ", bulk_job->matched,
                wording_name(slice_of(bulk_job->pattern)).text, is_complete ? "" : " so far");
    const char *which = sweep->no_ttl_only ? " without a TTL" : "";
    if (bulk_job->confirmed)
        text_printf(to, "Deleted %" PRIu64 "%s.", bulk_job->changed, which);
    else
        text_printf(to, "Would delete %" PRIu64 "%s; add --yes to do so.", sweep->selected, which);
    if (bulk_job->contended)
        text_printf(to, " Left %" PRIu64 " that others were changing.", bulk_job->contended);
}

static int work(struct bulk_job *bulk_job) {
    struct sweep sweep = {bulk_job, .no_ttl_only = bulk_job->has_own_option};
    if (bulk_job_connect(bulk_job)) {
        struct text outcome = {0};
        bulk_job_walk(bulk_job, bulk_job->confirmed ? "Deleting" : "Counting",
                      bulk_job->confirmed ? delete_group : count_group, &sweep);
        report(&sweep, &outcome);
        puts(outcome.data);
        text_free(&outcome);
    }
    return remote_status(&bulk_job->remote, &sweep_subcommand);
}

static int run(int argc, char **argv) {
    return bulk_job_run(&sweep_subcommand, argc, argv, (struct option){"no-ttl-only", no_argument, NULL, BULK_JOB_OWN},
                        work);
}

const struct subcommand sweep_subcommand = {
    .name = "sweep",
    .summary = "Deletes the keys that match a pattern, in small batches.",
    .usage = "PATTERN [--no-ttl-only] [--yes] [OPTION...]",
    .help = "  --no-ttl-only       only keys without a TTL; one that gets a TTL meanwhile stays\n" BULK_JOB_HELP
            "\n" ENDPOINT_HELP,
    .run = run,
};
