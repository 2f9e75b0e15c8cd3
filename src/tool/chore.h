/* What sweep and spread share: they walk the keys that match a pattern, and change some, gently and only if told to. */
#pragma once

#include "base/markup.h"
#include "tool/inquiry.h"
#include "tool/progress.h"

enum chore_option {
    CHORE_YES = ENDPOINT_OPTION_END,
    CHORE_JSON,
    CHORE_RATE,
    CHORE_BATCH,
    CHORE_PAUSE,
    CHORE_OWN /* the subcommand's one */
};

#define CHORE_HELP                                                                      \
    "  --yes               change the keys; without it, only count\n"                   \
    "  --rate N            change at most N keys a second\n"                            \
    "  --batch N           keys at a time; 500 unless given\n"                          \
    "  --pause DURATION    after each batch that changed something; 5ms unless given\n" \
    "  --json              print the counts as JSON\n"

struct chore {
    struct endpoint endpoint;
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

/* Parses the arguments into a new chore, and hands that to `work`, which returns the exit status. */
int chore_run(const struct subcommand *subcommand, int argc, char **argv, struct option own_option,
              int (*work)(struct chore *chore));
bool chore_connect(struct chore *chore);
/* Counts `matched` from 0, and shows progress. Groups are never empty. */
void chore_walk(struct chore *chore, const char *label, key_group_visitor *visit, void *context);
/* Call before changing `count` keys. Waits as the rate and the pause demand; false when the work is to stop. */
bool chore_pace(struct chore *chore, size_t count);
/* Counts each key that the change applies to as `changed`, or as `contended` when another client got there first. */
void chore_change_guarded(struct chore *chore, struct key_group group, const struct guarded_change *change);
/* Opens the object, with the fields that both subcommands have. */
void chore_open_json(const struct chore *chore, struct json *json);
