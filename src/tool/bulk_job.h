/* What sweep, expire and spread share: they walk the keys that match a pattern, and change some, gently and only if
   told to. */
#pragma once

#include "base/markup.h"
#include "tool/progress.h"
#include "tool/queries.h"
#include "tool/rule_list.h"

enum {
    BULK_JOB_OWN_MAX = 4,
    BULK_JOB_EXCEPTIONS_MAX = 64
};

enum bulk_job_option {
    BULK_JOB_YES = ENDPOINT_OPTION_END,
    BULK_JOB_JSON,
    BULK_JOB_RATE,
    BULK_JOB_BATCH,
    BULK_JOB_PAUSE,
    BULK_JOB_EXCEPT,
    BULK_JOB_ALL_DATABASES,
    BULK_JOB_SPARE_PINNED,
    BULK_JOB_OWN /* the subcommand's first; the others follow it */
};

#define BULK_JOB_HELP                                                                   \
    "  --yes               change the keys; without it, only count\n"                   \
    "  --except PATTERN    leave out the keys that match this; may be repeated\n"       \
    "  --all-databases     instead of the one of -n, which is 0 unless given\n"         \
    "  --rate N            change at most N keys a second\n"                            \
    "  --batch N           keys at a time; 500 unless given\n"                          \
    "  --pause DURATION    after each batch that changed something; 5ms unless given\n" \
    "  --json              print the counts as JSON\n"
#define BULK_JOB_SPARE_HELP "  --spare-pinned      leave out the keys that a rule pins or exempts\n"

struct bulk_job {
    struct server_address endpoint;
    struct text pattern, exceptions[BULK_JOB_EXCEPTIONS_MAX];
    size_t exception_count;
    bool confirmed, as_json, covers_all_databases, spares_pinned;
    const char *own[BULK_JOB_OWN_MAX]; /* the arguments of the subcommand's options: "" for a flag, NULL if absent */
    int64_t rate, batch, pause_ms;

    struct nodes nodes;
    /* Of the node in hand. */
    struct remote *remote;
    struct rule_list rules;
    enum lookup lookup;
    bool is_cluster;

    struct progress progress;
    int64_t next_change_us;
    uint64_t matched, pinned, changed, contended; /* `pinned` are matched too only if they are not spared */
    int64_t deadlines_ms[QUERY_KEYS_MAX];         /* of the group in hand */
};

/* A change that is right only as long as a key stays as it was when its deadline was read. */
struct guarded_change {
    bool (*applies)(void *context, int64_t deadline_ms);
    /* Sends one command, which answers 1 when it has changed the key. */
    void (*send)(void *context, const redisReply *key, int64_t deadline_ms);
    void *context;
};

/* Parses the arguments into a new bulk job, and hands that to `work`, which returns the exit status. */
int bulk_job_run(const struct subcommand *subcommand, int argc, char **argv, const struct option own[BULK_JOB_OWN_MAX],
                 int (*work)(struct bulk_job *job));
/* Says to what, unless the output is JSON. */
bool bulk_job_connect(struct bulk_job *job);
/* Over every node and database. Counts `matched` and `pinned` from 0, and shows progress. Groups are never empty. */
void bulk_job_walk(struct bulk_job *job, const char *label, key_group_handler *handle, void *context);
/* Call before changing `count` keys. Waits as the rate and the pause demand; false when the work is to stop. */
bool bulk_job_pace(struct bulk_job *job, size_t count);
/* Counts each key that the change applies to as `changed`, or as `contended` when another client got there first. */
void bulk_job_change_guarded(struct bulk_job *job, struct key_group group, const struct guarded_change *change);
uint64_t bulk_job_count_without_ttl(struct bulk_job *job, struct key_group group);

/* Opens the object, with the fields that all the subcommands have. */
void bulk_job_open_json(const struct bulk_job *job, struct json *json);
/* As "12 keys match "a:*"". */
void bulk_job_describe_matches(const struct bulk_job *job, struct text *to);
/* Prints the outcome, with what was left out unless it is JSON, and frees it. */
void bulk_job_print(const struct bulk_job *job, struct text *outcome);
