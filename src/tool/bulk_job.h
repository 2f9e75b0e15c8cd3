/* What sweep and spread share: they walk the keys that match a pattern, and change some, gently and only if told to. */
#pragma once

#include "base/markup.h"
#include "tool/inquiry.h"
#include "tool/progress.h"

enum bulk_job_option {
    BULK_JOB_YES = ENDPOINT_OPTION_END,
    BULK_JOB_JSON,
    BULK_JOB_RATE,
    BULK_JOB_BATCH,
    BULK_JOB_PAUSE,
    BULK_JOB_OWN /* the subcommand's one */
};

#define BULK_JOB_HELP                                                                   \
    "  --yes               change the keys; without it, only count\n"                   \
    "  --rate N            change at most N keys a second\n"                            \
    "  --batch N           keys at a time; 500 unless given\n"                          \
    "  --pause DURATION    after each batch that changed something; 5ms unless given\n" \
    "  --json              print the counts as JSON\n"

struct bulk_job {
    struct server_address endpoint;
    const char *pattern;
    bool confirmed, as_json;
    bool has_own_option;
    const char *own_argument;
    int64_t rate, batch, pause_ms;

    struct remote remote;
    bool exact_deadlines, is_cluster;
    struct progress progress;
    int64_t next_change_us;
    uint64_t matched, changed, contended;
    int64_t deadlines_ms[INQUIRY_KEYS_MAX]; /* of the group in hand */
};

/* A change that is right only as long as a key stays as it was when its deadline was read. */
struct guarded_change {
    bool (*applies)(void *context, int64_t deadline_ms);
    /* Sends one command, which answers 1 when it has changed the key. */
    void (*send)(void *context, const redisReply *key, int64_t deadline_ms);
    void *context;
};

/* Parses the arguments into a new bulk job, and hands that to `work`, which returns the exit status. */
int bulk_job_run(const struct subcommand *subcommand, int argc, char **argv, struct option own_option,
                 int (*work)(struct bulk_job *bulk_job));
bool bulk_job_connect(struct bulk_job *bulk_job);
/* Counts `matched` from 0, and shows progress. Groups are never empty. */
void bulk_job_walk(struct bulk_job *bulk_job, const char *label, key_group_visitor *visit, void *context);
/* Call before changing `count` keys. Waits as the rate and the pause demand; false when the work is to stop. */
bool bulk_job_pace(struct bulk_job *bulk_job, size_t count);
/* Counts each key that the change applies to as `changed`, or as `contended` when another client got there first. */
void bulk_job_change_guarded(struct bulk_job *bulk_job, struct key_group group, const struct guarded_change *change);
/* Opens the object, with the fields that both subcommands have. */
void bulk_job_open_json(const struct bulk_job *bulk_job, struct json *json);
