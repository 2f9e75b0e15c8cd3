#include "tool/bulk_job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "audit/wording.h"
#include "base/clock.h"
#include "base/duration.h"
#include "base/glob.h"
#include "base/number.h"

enum {
    DEFAULT_BATCH = 500,
    DEFAULT_PAUSE_MS = 5,
    BATCHES_PER_SECOND_MIN = 10
};

static bool take_option(struct bulk_job *job, int option, struct text *error) {
    switch (option) {
    case BULK_JOB_YES:
        return job->confirmed = true;
    case BULK_JOB_JSON:
        return job->as_json = true;
    case BULK_JOB_RATE:
        return (number_parse_integer(slice_of(optarg), &job->rate) && job->rate > 0) ||
               text_fail(error, "--rate needs a number of keys a second, above 0");
    case BULK_JOB_BATCH:
        return (number_parse_integer(slice_of(optarg), &job->batch) && job->batch > 0 &&
                job->batch <= QUERY_KEYS_MAX) ||
               text_fail(error, "--batch needs a number from 1 to %d", QUERY_KEYS_MAX);
    case BULK_JOB_PAUSE:
        return duration_parse(slice_of(optarg), &job->pause_ms) ||
               text_fail(error, "--pause needs a duration, such as 20ms");
    case BULK_JOB_EXCEPT:
        if (job->exception_count == BULK_JOB_EXCEPTIONS_MAX)
            return text_fail(error, "--except can be given at most %d times", BULK_JOB_EXCEPTIONS_MAX);
        text_append(&job->exceptions[job->exception_count++], slice_of(optarg));
        return true;
    case BULK_JOB_ALL_DATABASES:
        return job->covers_all_databases = true;
    case BULK_JOB_SPARE_PINNED:
        return job->spares_pinned = true;
    default:
        if (option < BULK_JOB_OWN)
            return endpoint_take_option(&job->endpoint, option, optarg, error);
        job->own[option - BULK_JOB_OWN] = optarg ? optarg : "";
        return true;
    }
}

static bool read_patterns(struct bulk_job *job, const char *pattern, struct text *error) {
    bool is_read = endpoint_read_argument(&job->endpoint, pattern, &job->pattern, error);
    for (size_t i = 0; i < job->exception_count && is_read; i++) {
        struct text typed = job->exceptions[i];
        job->exceptions[i] = (struct text){0};
        is_read = endpoint_read_argument(&job->endpoint, typed.data, &job->exceptions[i], error);
        text_free(&typed);
    }
    return is_read;
}

static bool parse_arguments(struct bulk_job *job, int argc, char **argv, const struct option own[BULK_JOB_OWN_MAX],
                            struct text *error) {
    const struct option options[] = {ENDPOINT_LONG_OPTIONS,
                                     {"yes", no_argument, NULL, BULK_JOB_YES},
                                     {"json", no_argument, NULL, BULK_JOB_JSON},
                                     {"rate", required_argument, NULL, BULK_JOB_RATE},
                                     {"batch", required_argument, NULL, BULK_JOB_BATCH},
                                     {"pause", required_argument, NULL, BULK_JOB_PAUSE},
                                     {"except", required_argument, NULL, BULK_JOB_EXCEPT},
                                     {"all-databases", no_argument, NULL, BULK_JOB_ALL_DATABASES},
                                     {"spare-pinned", no_argument, NULL, BULK_JOB_SPARE_PINNED},
                                     own[0],
                                     own[1],
                                     own[2],
                                     own[3],
                                     {0}};
    for (int option; (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (!take_option(job, option, error))
            return false;
    }
    if (optind != argc - 1 || !argv[optind][0])
        return text_fail(error, "give one pattern, in quotes so that the shell leaves it alone");
    if (job->covers_all_databases && job->endpoint.db >= 0)
        return text_fail(error, "give one database, or --all-databases, but not both");
    if (job->rate && job->confirmed)
        job->batch = MIN(job->batch, MAX(job->rate / BATCHES_PER_SECOND_MIN, 1));
    return read_patterns(job, argv[optind], error);
}

int bulk_job_run(const struct subcommand *subcommand, int argc, char **argv, const struct option own[BULK_JOB_OWN_MAX],
                 int (*work)(struct bulk_job *job)) {
    struct bulk_job *job = calloc(1, sizeof *job);
    CHECK(job);
    job->endpoint = endpoint_default();
    job->batch = DEFAULT_BATCH;
    job->pause_ms = DEFAULT_PAUSE_MS;
    struct text error = {0};
    int status = parse_arguments(job, argc, argv, own, &error) ? work(job) : subcommand_refuse(subcommand, &error);
    nodes_close(&job->nodes);
    rule_list_free(&job->rules);
    for (size_t i = 0; i < job->exception_count; i++)
        text_free(&job->exceptions[i]);
    text_free(&job->pattern);
    text_free(&error);
    endpoint_free(&job->endpoint);
    free(job);
    return status;
}

bool bulk_job_connect(struct bulk_job *job) {
    if (!nodes_open(&job->nodes, &job->endpoint))
        return false;
    if (job->covers_all_databases && !job->nodes.items->info.length)
        return remote_fail(&job->nodes.items->remote, "the server hides its INFO, which names its databases; use -n");
    struct text server = {0};
    nodes_describe(&job->nodes, &server);
    if (job->covers_all_databases)
        text_printf(&server, ", all databases");
    else
        text_printf(&server, ", database %" PRId64, MAX(job->endpoint.db, 0));
    if (!job->as_json)
        printf("Connected to %s.\n", server.data);
    (void)fflush(stdout);
    text_free(&server);
    return true;
}

struct key_walk {
    struct bulk_job *job;
    key_group_handler *handle;
    void *context;
};

static bool is_wanted(struct bulk_job *job, struct slice key) {
    for (size_t i = 0; i < job->exception_count; i++) {
        if (glob_match(text_slice(&job->exceptions[i]), key, false))
            return false;
    }
    const struct listed_rule *listed = rule_list_match(&job->rules, key);
    bool is_pinned = listed && (listed->rule.terms.pin || listed->is_exempt);
    job->pinned += is_pinned;
    return !(is_pinned && job->spares_pinned);
}

static void handle_group(void *context, struct key_group group) {
    struct key_walk *walk = context;
    redisReply **keys = calloc(group.count + 1, sizeof(redisReply *));
    CHECK(keys);
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++) {
        if (is_wanted(walk->job, remote_slice(group.keys[i])))
            keys[count++] = group.keys[i];
    }
    walk->job->matched += count;
    if (count)
        walk->handle(walk->context, (struct key_group){keys, count});
    progress_update(&walk->job->progress, -1, walk->job->matched);
    free((void *)keys);
}

static void walk_node(struct key_walk *walk, struct node *node) {
    struct bulk_job *job = walk->job;
    job->remote = &node->remote;
    job->is_cluster = info_number(&node->info, "cluster_enabled");
    job->lookup = query_choose_lookup(job->remote, &node->info);
    rule_list_fetch(&job->rules, node, job->spares_pinned);
    if (!job->covers_all_databases) {
        query_scan(job->remote, text_slice(&job->pattern), (size_t)job->batch, handle_group, walk);
        return;
    }
    uint32_t db;
    uint64_t keys;
    for (struct slice rest = text_slice(&node->info); info_next_database(&rest, AUDIT_ALL_DATABASES, &db, &keys);) {
        if (query_select(job->remote, db))
            query_scan(job->remote, text_slice(&job->pattern), (size_t)job->batch, handle_group, walk);
    }
}

void bulk_job_walk(struct bulk_job *job, const char *label, key_group_handler *handle, void *context) {
    job->matched = job->pinned = 0;
    job->progress = progress_start(label, "keys matched");
    NODES_EACH (node, &job->nodes) {
        if (node->holds_keys && nodes_are_ok(&job->nodes))
            walk_node(&(struct key_walk){job, handle, context}, node);
    }
    progress_clear(&job->progress);
}

bool bulk_job_pace(struct bulk_job *job, size_t count) {
    remote_sleep(job->remote, job->next_change_us - clock_monotonic_us());
    int64_t earned_us = job->rate ? (int64_t)count * 1000000 / job->rate : 0;
    job->next_change_us = clock_monotonic_us() + MAX(earned_us, job->pause_ms * 1000);
    return remote_is_ok(job->remote);
}

/* Returns how many keys the change applies to. */
static size_t watch_and_read(struct bulk_job *job, struct key_group group, const struct guarded_change *change) {
    struct remote *remote = job->remote;
    for (size_t i = 0; i < group.count; i++)
        remote_send(remote, "WATCH %b", group.keys[i]->str, group.keys[i]->len);
    for (size_t i = 0; i < group.count; i++)
        remote_expect(remote, REDIS_REPLY_STATUS, "WATCH");
    size_t count = 0;
    if (query_deadlines(remote, job->lookup, group, job->deadlines_ms)) {
        for (size_t i = 0; i < group.count; i++)
            count += change->applies(change->context, job->deadlines_ms[i]);
    }
    return count;
}

/* False when a key changed meanwhile, so that nothing was done. */
static bool try_transaction(struct bulk_job *job, struct key_group group, const struct guarded_change *change) {
    struct remote *remote = job->remote;
    size_t count = watch_and_read(job, group, change);
    /* By itself, because if it were refused the commands after it would run unguarded. */
    remote_send(remote, "MULTI");
    remote_expect(remote, REDIS_REPLY_STATUS, "MULTI");
    for (size_t i = 0; count && i < group.count; i++) {
        if (change->applies(change->context, job->deadlines_ms[i]))
            change->send(change->context, group.keys[i], job->deadlines_ms[i]);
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
            job->changed += results->element[i]->integer == 1;
        else
            remote_fail_with(remote, "the change", results->element[i]);
    }
    return true;
}

/* One busy key spoils the transaction of all, so halving narrows it down. A cluster takes one key's slot at a time. */
static void change_or_split(struct bulk_job *job, struct key_group group, const struct guarded_change *change) {
    bool may_try = group.count == 1 || !job->is_cluster;
    if (!remote_is_ok(job->remote) || (may_try && try_transaction(job, group, change)))
        return;
    if (group.count == 1) {
        job->contended++;
        return;
    }
    size_t half = group.count / 2;
    change_or_split(job, (struct key_group){group.keys, half}, change);
    change_or_split(job, (struct key_group){group.keys + half, group.count - half}, change);
}

void bulk_job_change_guarded(struct bulk_job *job, struct key_group group, const struct guarded_change *change) {
    /* A first look keeps the keys that are of no concern out of the transaction, and out of the rate. */
    if (!query_deadlines(job->remote, job->lookup, group, job->deadlines_ms))
        return;
    redisReply **keys = calloc(group.count, sizeof(redisReply *));
    CHECK(keys);
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++) {
        if (change->applies(change->context, job->deadlines_ms[i]))
            keys[count++] = group.keys[i];
    }
    if (count && bulk_job_pace(job, count))
        change_or_split(job, (struct key_group){keys, count}, change);
    free((void *)keys);
}

uint64_t bulk_job_count_without_ttl(struct bulk_job *job, struct key_group group) {
    uint64_t count = 0;
    if (query_deadlines(job->remote, job->lookup, group, job->deadlines_ms)) {
        for (size_t i = 0; i < group.count; i++)
            count += job->deadlines_ms[i] == DEADLINE_NONE;
    }
    return count;
}

void bulk_job_open_json(const struct bulk_job *job, struct json *json) {
    struct text server = {0};
    nodes_describe(&job->nodes, &server);
    json_open(json, NULL, '{');
    json_string(json, "server", server.data);
    json_count_or_null(json, "db", job->covers_all_databases ? -1 : MAX(job->endpoint.db, 0));
    wording_to_json(json, "pattern", wording_name(text_slice(&job->pattern)).text);
    json_bool(json, "dry_run", !job->confirmed);
    json_bool(json, "complete", nodes_are_ok(&job->nodes));
    json_count(json, "matched", job->matched);
    json_count(json, "spared", job->spares_pinned ? job->pinned : 0);
    json_count(json, "contended", job->contended);
    text_free(&server);
}

void bulk_job_describe_matches(const struct bulk_job *job, struct text *to) {
    text_printf(to, "%" PRIu64 " keys match \"%s\"%s", job->matched, wording_name(text_slice(&job->pattern)).text,
                nodes_are_ok(&job->nodes) ? "" : " so far");
}

void bulk_job_print(const struct bulk_job *job, struct text *outcome) {
    if (job->contended && !job->as_json)
        text_printf(outcome, " Left %" PRIu64 " that others were changing.", job->contended);
    if (job->pinned && !job->as_json)
        text_printf(outcome,
                    job->spares_pinned ? " Left out %" PRIu64 " more that a rule pins or exempts."
                                       : " A rule pins or exempts %" PRIu64
                                         " of them; --spare-pinned leaves those out.",
                    job->pinned);
    puts(outcome->data);
    text_free(outcome);
}
