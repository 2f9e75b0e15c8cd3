/* ACL LOG: the latest refusals, of which those that repeat within a minute are counted together. */
#pragma once

#include "access/judge.h"

struct denial_log {
    struct instance *instance;
    struct chain entries; /* the newest first */
    int64_t count, count_max, next_id;
    uint64_t totals[DENIAL_REASON_COUNT];
    /* Appends a client's line of CLIENT LIST. Optional. */
    void (*describe_client)(const struct client *client, struct text *to);
};

/* Declares its option and its metrics. */
void denial_log_init(struct denial_log *log, struct instance *instance);
void denial_log_clear(struct denial_log *log);
/* `client` is NULL for a request over HTTP. */
void denial_log_add(struct denial_log *log, const struct denial *denial, struct slice user_name, const char *context,
                    const struct client *client);
void denial_log_reply(const struct denial_log *log, struct output *out, int64_t count_max);
