#include "tool/bulk_job.h"

#include <stdlib.h>

#include "audit/wording.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/number.h"

enum {
    DEFAULT_BATCH = 500,
    DEFAULT_PAUSE_MS = 5,
    BATCHES_PER_SECOND_MIN = 10
};

static bool take_option(struct bulk_job *bulk_job, int option, struct text *error) {
    switch (option) {
    case BULK_JOB_YES:
        return bulk_job->confirmed = true;
    case BULK_JOB_JSON:
        return bulk_job->as_json = true;
    case BULK_JOB_RATE:
        return (number_parse_integer(slice_of(optarg), &bulk_job->rate) && bulk_job->rate > 0) ||
               text_fail(error, "--rate needs a number of keys a second, above 0");
    case BULK_JOB_BATCH:
        return (number_parse_integer(slice_of(optarg), &bulk_job->batch) && bulk_job->batch > 0 &&
                bulk_job->batch <= INQUIRY_KEYS_MAX) ||
               text_fail(error, "--batch needs a number from 1 to %d", INQUIRY_KEYS_MAX);
    case BULK_JOB_PAUSE:
        return duration_parse(slice_of(optarg), &bulk_job->pause_ms) ||
               text_fail(error, "--pause needs a duration, such as 20ms");
    case BULK_JOB_OWN:
        bulk_job->own_argument = optarg;
        return bulk_job->has_own_option = true;
    default:
        return endpoint_take_option(&bulk_job->endpoint, option, optarg, error);
    }
}

static bool parse_arguments(struct bulk_job *bulk_job, int argc, char **argv, struct option own_option,
                            struct text *error) {
    const struct option options[] = {ENDPOINT_LONG_OPTIONS,
                                     {"yes", no_argument, NULL, BULK_JOB_YES},
                                     {"json", no_argument, NULL, BULK_JOB_JSON},
                                     {"rate", required_argument, NULL, BULK_JOB_RATE},
                                     {"batch", required_argument, NULL, BULK_JOB_BATCH},
                                     {"pause", required_argument, NULL, BULK_JOB_PAUSE},
                                     own_option,
                                     {0}};
    for (int option; (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (!take_option(bulk_job, option, error))
            return false;
    }
    if (optind != argc - 1 || !argv[optind][0])
        return text_fail(error, "give one pattern, in quotes so that the shell leaves it alone");
    bulk_job->pattern = argv[optind];
    if (bulk_job->rate && bulk_job->confirmed)
        bulk_job->batch = MIN(bulk_job->batch, MAX(bulk_job->rate / BATCHES_PER_SECOND_MIN, 1));
    return true;
}

int bulk_job_run(const struct subcommand *subcommand, int argc, char **argv, struct option own_option,
                 int (*work)(struct bulk_job *bulk_job)) {
    struct bulk_job *bulk_job = calloc(1, sizeof *bulk_job);
    CHECK(bulk_job);
    bulk_job->endpoint = endpoint_default();
    bulk_job->batch = DEFAULT_BATCH;
    bulk_job->pause_ms = DEFAULT_PAUSE_MS;
    struct text error = {0};
    int status;
    if (parse_arguments(bulk_job, argc, argv, own_option, &error))
        status = work(bulk_job);
    else
        status = error.length ? subcommand_misused(subcommand, "%s", error.data) : subcommand_show_usage(subcommand);
    if (bulk_job->remote.context)
        remote_close(&bulk_job->remote);
    text_free(&error);
    endpoint_free(&bulk_job->endpoint);
    free(bulk_job);
    return status;
}

bool bulk_job_connect(struct bulk_job *bulk_job) {
    struct text info = {0};
    remote_open(&bulk_job->remote, &bulk_job->endpoint);
    inquiry_info(&bulk_job->remote, "cluster", &info);
    bulk_job->is_cluster = info_number(&info, "cluster_enabled");
    bulk_job->exact_deadlines = inquiry_has_exact_deadlines(&bulk_job->remote);
    text_free(&info);
    return remote_is_going(&bulk_job->remote);
}

struct key_walk {
    struct bulk_job *bulk_job;
    key_group_visitor *visit;
    void *context;
};

static void visit_group(void *context, struct key_group group) {
    struct key_walk *walk = context;
    walk->bulk_job->matched += group.count;
    if (group.count)
        walk->visit(walk->context, group);
    progress_update(&walk->bulk_job->progress, -1, walk->bulk_job->matched);
}

void bulk_job_walk(struct bulk_job *bulk_job, const char *label, key_group_visitor *visit, void *context) {
    bulk_job->matched = 0;
    bulk_job->progress = progress_start(label, "keys matched");
    inquiry_scan(&bulk_job->remote, bulk_job->pattern, (size_t)bulk_job->batch, visit_group,
                 &(struct key_walk){bulk_job, visit, context});
    progress_clear(&bulk_job->progress);
}

bool bulk_job_pace(struct bulk_job *bulk_job, size_t count) {
    remote_sleep(&bulk_job->remote, bulk_job->next_change_us - clock_monotonic_us());
    int64_t earned_us = bulk_job->rate ? (int64_t)count * 1000000 / bulk_job->rate : 0;
    bulk_job->next_change_us = clock_monotonic_us() + MAX(earned_us, bulk_job->pause_ms * 1000);
    return remote_is_going(&bulk_job->remote);
}

/* Returns how many keys the change applies to. */
static size_t watch_and_read(struct bulk_job *bulk_job, struct key_group group, const struct guarded_change *change) {
    struct remote *remote = &bulk_job->remote;
    for (size_t i = 0; i < group.count; i++)
        remote_send(remote, "WATCH %b", group.keys[i]->str, group.keys[i]->len);
    for (size_t i = 0; i < group.count; i++)
        remote_expect(remote, REDIS_REPLY_STATUS, "WATCH");
    size_t count = 0;
    if (inquiry_deadlines(remote, bulk_job->exact_deadlines, group, bulk_job->deadlines_ms)) {
        for (size_t i = 0; i < group.count; i++)
            count += change->applies(change->context, bulk_job->deadlines_ms[i]);
    }
    return count;
}

/* False when a key changed meanwhile, so that nothing was done. */
static bool try_transaction(struct bulk_job *bulk_job, struct key_group group, const struct guarded_change *change) {
    struct remote *remote = &bulk_job->remote;
    size_t count = watch_and_read(bulk_job, group, change);
    /* By itself, because if it were refused the commands after it would run unguarded. */
    remote_send(remote, "MULTI");
    remote_expect(remote, REDIS_REPLY_STATUS, "MULTI");
    for (size_t i = 0; count && i < group.count; i++) {
        if (change->applies(change->context, bulk_job->deadlines_ms[i]))
            change->send(change->context, group.keys[i], bulk_job->deadlines_ms[i]);
    }
    remote_send(remote, "EXEC");
    for (size_t i = 0; i < count; i++)
        remote_expect(remote, REDIS_REPLY_STATUS, "the change");
    const redisReply *results = remote_read(remote);
    if (results && results->type == REDIS_REPLY_NIL)
        return !count;
    if (results && results->type != REDIS_REPLY_ARRAY)
        remote_fail_with(remote, "EXEC", results);
    for (size_t i = 0; results && i < results->elements; i++) {
        if (results->element[i]->type == REDIS_REPLY_INTEGER)
            bulk_job->changed += results->element[i]->integer == 1;
        else
            remote_fail_with(remote, "the change", results->element[i]);
    }
    return true;
}

/* One busy key spoils the transaction of all, so halving narrows it down. A cluster takes one key's slot at a time. */
static void change_or_split(struct bulk_job *bulk_job, struct key_group group, const struct guarded_change *change) {
    bool may_try = group.count == 1 || !bulk_job->is_cluster;
    if (!remote_is_going(&bulk_job->remote) || (may_try && try_transaction(bulk_job, group, change)))
        return;
    if (group.count == 1) {
        bulk_job->contended++;
        return;
    }
    size_t half = group.count / 2;
    change_or_split(bulk_job, (struct key_group){group.keys, half}, change);
    change_or_split(bulk_job, (struct key_group){group.keys + half, group.count - half}, change);
}

void bulk_job_change_guarded(struct bulk_job *bulk_job, struct key_group group, const struct guarded_change *change) {
    /* A first look keeps the keys that are of no concern out of the transaction, and out of the rate. */
    if (!inquiry_deadlines(&bulk_job->remote, bulk_job->exact_deadlines, group, bulk_job->deadlines_ms))
        return;
    redisReply **keys = calloc(group.count, sizeof(redisReply *));
    CHECK(keys);
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++) {
        if (change->applies(change->context, bulk_job->deadlines_ms[i]))
            keys[count++] = group.keys[i];
    }
    if (count && bulk_job_pace(bulk_job, count))
        change_or_split(bulk_job, (struct key_group){keys, count}, change);
    free((void *)keys);
}

void bulk_job_open_json(const struct bulk_job *bulk_job, struct json *json) {
    json_open(json, NULL, '{');
    json_string(json, "pattern", wording_name(slice_of(bulk_job->pattern)).text);
    json_bool(json, "dry_run", !bulk_job->confirmed);
    json_bool(json, "complete", remote_is_going(&bulk_job->remote));
    json_count(json, "matched", bulk_job->matched);
    json_count(json, "contended", bulk_job->contended);
}
