#include "tool/chore.h"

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

static bool take_option(struct chore *chore, int option, struct text *error) {
    switch (option) {
    case CHORE_YES:
        return chore->confirmed = true;
    case CHORE_JSON:
        return chore->as_json = true;
    case CHORE_RATE:
        return (number_parse_integer(slice_of(optarg), &chore->rate) && chore->rate > 0) ||
               text_fail(error, "--rate needs a number of keys a second, above 0");
    case CHORE_BATCH:
        return (number_parse_integer(slice_of(optarg), &chore->batch) && chore->batch > 0 &&
                chore->batch <= INQUIRY_KEYS_MAX) ||
               text_fail(error, "--batch needs a number from 1 to %d", INQUIRY_KEYS_MAX);
    case CHORE_PAUSE:
        return duration_parse(slice_of(optarg), &chore->pause_ms) ||
               text_fail(error, "--pause needs a duration, such as 20ms");
    case CHORE_OWN:
        chore->own_argument = optarg;
        return chore->has_own_option = true;
    default:
        return endpoint_take_option(&chore->endpoint, option, optarg, error);
    }
}

static bool parse_arguments(struct chore *chore, int argc, char **argv, struct option own_option, struct text *error) {
    const struct option options[] = {ENDPOINT_LONG_OPTIONS,
                                     {"yes", no_argument, NULL, CHORE_YES},
                                     {"json", no_argument, NULL, CHORE_JSON},
                                     {"rate", required_argument, NULL, CHORE_RATE},
                                     {"batch", required_argument, NULL, CHORE_BATCH},
                                     {"pause", required_argument, NULL, CHORE_PAUSE},
                                     own_option,
                                     {0}};
    for (int option; (option = getopt_long(argc, argv, ENDPOINT_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (!take_option(chore, option, error))
            return false;
    }
    if (optind != argc - 1 || !argv[optind][0])
        return text_fail(error, "give one pattern, in quotes so that the shell leaves it alone");
    chore->pattern = argv[optind];
    if (chore->rate && chore->confirmed)
        chore->batch = MIN(chore->batch, MAX(chore->rate / BATCHES_PER_SECOND_MIN, 1));
    return true;
}

int chore_run(const struct subcommand *subcommand, int argc, char **argv, struct option own_option,
              int (*work)(struct chore *chore)) {
    struct chore *chore = calloc(1, sizeof *chore);
    CHECK(chore);
    chore->endpoint = endpoint_default();
    chore->batch = DEFAULT_BATCH;
    chore->pause_ms = DEFAULT_PAUSE_MS;
    struct text error = {0};
    int status;
    if (parse_arguments(chore, argc, argv, own_option, &error))
        status = work(chore);
    else
        status = error.length ? subcommand_misused(subcommand, "%s", error.data) : subcommand_show_usage(subcommand);
    if (chore->remote.context)
        remote_close(&chore->remote);
    text_free(&error);
    endpoint_free(&chore->endpoint);
    free(chore);
    return status;
}

bool chore_connect(struct chore *chore) {
    struct text info = {0};
    remote_open(&chore->remote, &chore->endpoint);
    inquiry_info(&chore->remote, "cluster", &info);
    chore->is_cluster = info_number(&info, "cluster_enabled");
    chore->exact_deadlines = inquiry_has_exact_deadlines(&chore->remote);
    text_free(&info);
    return remote_is_going(&chore->remote);
}

struct walk {
    struct chore *chore;
    key_group_visitor *visit;
    void *context;
};

static void visit_group(void *context, struct key_group group) {
    struct walk *walk = context;
    walk->chore->matched += group.count;
    if (group.count)
        walk->visit(walk->context, group);
    progress_update(&walk->chore->progress, -1, walk->chore->matched);
}

void chore_walk(struct chore *chore, const char *label, key_group_visitor *visit, void *context) {
    chore->matched = 0;
    chore->progress = progress_start(label, "keys matched");
    inquiry_scan(&chore->remote, chore->pattern, (size_t)chore->batch, visit_group,
                 &(struct walk){chore, visit, context});
    progress_clear(&chore->progress);
}

bool chore_pace(struct chore *chore, size_t count) {
    remote_sleep(&chore->remote, chore->next_change_us - clock_monotonic_us());
    int64_t earned_us = chore->rate ? (int64_t)count * 1000000 / chore->rate : 0;
    chore->next_change_us = clock_monotonic_us() + MAX(earned_us, chore->pause_ms * 1000);
    return remote_is_going(&chore->remote);
}

/* Returns how many keys the change applies to. */
static size_t watch_and_read(struct chore *chore, struct key_group group, const struct guarded_change *change) {
    struct remote *remote = &chore->remote;
    for (size_t i = 0; i < group.count; i++)
        remote_send(remote, "WATCH %b", group.keys[i]->str, group.keys[i]->len);
    for (size_t i = 0; i < group.count; i++)
        remote_expect(remote, REDIS_REPLY_STATUS, "WATCH");
    size_t count = 0;
    if (inquiry_deadlines(remote, chore->exact_deadlines, group, chore->deadlines_ms)) {
        for (size_t i = 0; i < group.count; i++)
            count += change->applies(change->context, chore->deadlines_ms[i]);
    }
    return count;
}

/* False when a key changed meanwhile, so that nothing was done. */
static bool try_transaction(struct chore *chore, struct key_group group, const struct guarded_change *change) {
    struct remote *remote = &chore->remote;
    size_t count = watch_and_read(chore, group, change);
    /* By itself, because if it were refused the commands after it would run unguarded. */
    remote_send(remote, "MULTI");
    remote_expect(remote, REDIS_REPLY_STATUS, "MULTI");
    for (size_t i = 0; count && i < group.count; i++) {
        if (change->applies(change->context, chore->deadlines_ms[i]))
            change->send(change->context, group.keys[i], chore->deadlines_ms[i]);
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
            chore->changed += results->element[i]->integer == 1;
        else
            remote_fail_with(remote, "the change", results->element[i]);
    }
    return true;
}

/* One busy key spoils the transaction of all, so halving narrows it down. A cluster takes one key's slot at a time. */
static void change_or_split(struct chore *chore, struct key_group group, const struct guarded_change *change) {
    bool may_try = group.count == 1 || !chore->is_cluster;
    if (!remote_is_going(&chore->remote) || (may_try && try_transaction(chore, group, change)))
        return;
    if (group.count == 1) {
        chore->contended++;
        return;
    }
    size_t half = group.count / 2;
    change_or_split(chore, (struct key_group){group.keys, half}, change);
    change_or_split(chore, (struct key_group){group.keys + half, group.count - half}, change);
}

void chore_change_guarded(struct chore *chore, struct key_group group, const struct guarded_change *change) {
    /* A first look keeps the keys that are of no concern out of the transaction, and out of the rate. */
    if (!inquiry_deadlines(&chore->remote, chore->exact_deadlines, group, chore->deadlines_ms))
        return;
    redisReply **keys = calloc(group.count, sizeof(redisReply *));
    CHECK(keys);
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++) {
        if (change->applies(change->context, chore->deadlines_ms[i]))
            keys[count++] = group.keys[i];
    }
    if (count && chore_pace(chore, count))
        change_or_split(chore, (struct key_group){keys, count}, change);
    free((void *)keys);
}

void chore_open_json(const struct chore *chore, struct json *json) {
    json_open(json, NULL, '{');
    json_string(json, "pattern", wording_name(slice_of(chore->pattern)).text);
    json_bool(json, "dry_run", !chore->confirmed);
    json_bool(json, "complete", remote_is_going(&chore->remote));
    json_count(json, "matched", chore->matched);
    json_count(json, "contended", chore->contended);
}
