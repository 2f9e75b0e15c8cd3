/* A client as operators see it, and the filters by which CLIENT LIST and CLIENT KILL pick clients. */
#pragma once

#include "memory/buffer.h"
#include "runtime/call.h"

enum client_class {
    CLIENT_CLASS_NORMAL,
    CLIENT_CLASS_REPLICA,
    CLIENT_CLASS_PUBSUB,
    CLIENT_CLASS_PRIMARY,
    CLIENT_CLASS_NONE
};

enum client_class client_class_of(const struct client *client);
/* By any of Redis's names for it. */
enum client_class client_class_named(struct slice name);
/* Appends its line of CLIENT LIST. */
void client_describe(const struct client *client, struct text *to);

enum client_criterion {
    CRITERION_ID,
    CRITERION_TYPE,
    CRITERION_ADDRESS,
    CRITERION_LOCAL_ADDRESS,
    CRITERION_USER,
    CRITERION_NAME,
    CRITERION_LIBRARY_NAME,
    CRITERION_LIBRARY_VERSION,
    CRITERION_DB,
    CRITERION_FLAGS,
    CRITERION_IP,
    CRITERION_CAPABILITIES,
    CRITERION_AGE,
    CRITERION_IDLE,
    CRITERION_COUNT
};

struct client_condition {
    bool given;
    struct slice text;
    int64_t number;
    struct buffer ids; /* sorted */
};

/* Start from {0}, with `skips_caller` as it is by default. It refers to the call's arguments. */
struct client_filter {
    struct client_condition required[CRITERION_COUNT], excluded[CRITERION_COUNT];
    bool skips_caller;
};

/* From the call's third argument on. On false it has replied. */
bool client_filter_parse(struct client_filter *filter, struct call *call);
void client_filter_free(struct client_filter *filter);
bool client_filter_matches(const struct client_filter *filter, const struct client *client, const struct call *call);
