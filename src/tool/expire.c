/* ebb expire: gives a TTL, with jitter, to the keys that have none. */
#include <inttypes.h>
#include <stdlib.h>

#include "audit/wording.h"
#include "base/duration.h"
#include "base/number.h"
#include "base/random.h"
#include "tool/bulk_job.h"
#include "tool/subcommands.h"

enum own_option {
    OWN_TTL,
    OWN_JITTER,
    OWN_INCLUDE_PINNED,
    OWN_INCLUDE_STREAMS
};

struct ttl_job {
    struct bulk_job *job;
    int64_t ttl_ms, jitter_ms;
    uint64_t selected; /* in a run that only counts */
    uint64_t spared_streams;
    struct random random;
};

static bool has_no_ttl(void *context, int64_t deadline_ms) {
    (void)context;
    return deadline_ms == DEADLINE_NONE;
}

static void send_ttl(void *context, const redisReply *key, int64_t deadline_ms) {
    struct ttl_job *ttl_job = context;
    (void)deadline_ms;
    int64_t ttl_ms = ttl_job->ttl_ms + (int64_t)random_below(&ttl_job->random, (uint64_t)ttl_job->jitter_ms + 1);
    remote_send(ttl_job->job->remote, "PEXPIRE %b %lld", key->str, key->len, (long long)ttl_ms);
}

/* A stream is most often a queue, whose jobs and groups would go with it. */
static size_t select_keys(struct ttl_job *ttl_job, struct key_group group, redisReply **selected) {
    const struct bulk_job *job = ttl_job->job;
    struct key_facts *facts = calloc(group.count, sizeof *facts);
    CHECK(facts);
    size_t count = 0;
    bool is_known = query_facts(job->remote, job->lookup, group, facts);
    for (size_t i = 0; is_known && i < group.count; i++) {
        if (facts[i].deadline_ms != DEADLINE_NONE)
            continue;
        if (!job->own[OWN_INCLUDE_STREAMS] && strcmp(facts[i].type, "stream") == 0)
            ttl_job->spared_streams++;
        else
            selected[count++] = group.keys[i];
    }
    free(facts);
    return count;
}

static void handle_group(void *context, struct key_group group) {
    struct ttl_job *ttl_job = context;
    redisReply **keys = calloc(group.count, sizeof(redisReply *));
    CHECK(keys);
    struct key_group selected = {keys, select_keys(ttl_job, group, keys)};
    ttl_job->selected += selected.count;
    if (ttl_job->job->confirmed && selected.count)
        bulk_job_change_guarded(ttl_job->job, selected, &(struct guarded_change){has_no_ttl, send_ttl, ttl_job});
    free((void *)keys);
}

static void report(const struct ttl_job *ttl_job, struct text *to) {
    const struct bulk_job *job = ttl_job->job;
    uint64_t selected = job->confirmed ? job->changed + job->contended : ttl_job->selected;
    if (job->as_json) {
        struct json *json = &(struct json){.to = to};
        bulk_job_open_json(job, json);
        json_count(json, "selected", selected);
        json_count(json, "spared_streams", ttl_job->spared_streams);
        json_count(json, "changed", job->changed);
        json_count_or_null(json, "ttl_ms", ttl_job->ttl_ms);
        json_count_or_null(json, "jitter_ms", ttl_job->jitter_ms);
        json_close(json, '}');
        return;
    }
    bulk_job_describe_matches(job, to);
    text_printf(to, ", and %" PRIu64 " have no TTL.", selected + ttl_job->spared_streams);
    if (ttl_job->spared_streams)
        text_printf(to, " Left out %s; --include-streams changes that.",
                    wording_counted(ttl_job->spared_streams, "stream").text);
    if (!selected)
        return;
    text_printf(to, " %s %" PRIu64 " a TTL of %s", job->confirmed ? "Gave" : "Would give",
                job->confirmed ? job->changed : selected, wording_duration(ttl_job->ttl_ms).text);
    if (ttl_job->jitter_ms)
        text_printf(to, ", plus up to %s", wording_duration(ttl_job->jitter_ms).text);
    text_printf(to, "%s", job->confirmed ? "." : "; add --yes to do so.");
}

static bool parse_jitter(struct slice word, struct ttl_job *ttl_job) {
    int64_t percent;
    if (!word.length || word.data[word.length - 1] != '%')
        return duration_parse(word, &ttl_job->jitter_ms);
    if (!number_parse_integer((struct slice){word.data, word.length - 1}, &percent) || percent < 0 || percent > 100)
        return false;
    ttl_job->jitter_ms = ttl_job->ttl_ms * percent / 100;
    return true;
}

static int work(struct bulk_job *job) {
    struct ttl_job ttl_job = {job, .random = {random_seed()}};
    if (!job->own[OWN_TTL] || !duration_parse(slice_of(job->own[OWN_TTL]), &ttl_job.ttl_ms) ||
        ttl_job.ttl_ms < SECOND_MS)
        return subcommand_misused(&expire_subcommand, "--ttl needs a duration of at least 1s, such as 30m or 7d");
    if (!parse_jitter(slice_of(job->own[OWN_JITTER] ? job->own[OWN_JITTER] : "10%"), &ttl_job))
        return subcommand_misused(&expire_subcommand, "--jitter needs a duration, or a share from 0%% to 100%%");
    job->spares_pinned |= !job->own[OWN_INCLUDE_PINNED];
    if (bulk_job_connect(job)) {
        struct text outcome = {0};
        bulk_job_walk(job, job->confirmed ? "Giving TTLs" : "Counting", handle_group, &ttl_job);
        report(&ttl_job, &outcome);
        bulk_job_print(job, &outcome);
    }
    return nodes_status(&job->nodes, &expire_subcommand);
}

static int run(int argc, char **argv) {
    static const struct option own[BULK_JOB_OWN_MAX] = {
        {"ttl", required_argument, NULL, BULK_JOB_OWN + OWN_TTL},
        {"jitter", required_argument, NULL, BULK_JOB_OWN + OWN_JITTER},
        {"include-pinned", no_argument, NULL, BULK_JOB_OWN + OWN_INCLUDE_PINNED},
        {"include-streams", no_argument, NULL, BULK_JOB_OWN + OWN_INCLUDE_STREAMS}};
    return bulk_job_run(&expire_subcommand, argc, argv, own, work);
}

const struct subcommand expire_subcommand = {
    .name = "expire",
    .summary = "Gives a TTL to the keys that match a pattern and have none.",
    .usage = "PATTERN --ttl DURATION [--yes] [OPTION...]",
    .help = "  --ttl DURATION      such as 30m or 7d; a key that has a TTL keeps it\n"
            "  --jitter AMOUNT     add up to this to each TTL, such as 90s or 0; 10% unless given\n"
            "  --include-pinned    also the keys that a rule pins or exempts\n"
            "  --include-streams   also streams, which are most often queues\n" BULK_JOB_HELP "\n" ENDPOINT_HELP,
    .run = run,
};
