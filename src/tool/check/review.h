/* What `ebb check` has learnt so far, and the server that it tries things on. That server is put together as the real
   one is, so its tables and its loader decide what is supported; it is never started. */
#pragma once

#include "runtime/instance.h"
#include "server/configuration.h"

enum obstacle_area {
    AREA_DATA,
    AREA_COMMANDS,
    AREA_OPTIONS,
    AREA_MODULES,
    AREA_COUNT
};

enum {
    OBSTACLE_EXAMPLES = 5
};

struct obstacle {
    enum obstacle_area area;
    bool blocks; /* otherwise it is only worth knowing */
    struct text words, examples;
    uint64_t keys; /* 0 if it is not about keys */
};

struct move_review {
    struct instance *server;
    struct configuration configuration;
    struct text subjects; /* a line for each thing that was looked at */
    struct obstacle *obstacles;
    size_t obstacle_count;
    /* Of the source with the most data. */
    bool has_data;
    uint64_t keys, data_bytes, source_bytes;
    uint32_t last_db;
    /* Of a running server. */
    struct text host;
    int64_t port;
    bool is_cluster, has_password;
};

/* False, with errno, on failure. */
bool review_open(struct move_review *review);
void review_close(struct move_review *review);
/* One that is worded as an earlier one is not added again. */
struct obstacle *review_add(struct move_review *review, enum obstacle_area area, bool blocks, const char *format, ...)
    PRINTF_LIKE(4);
/* `what` is such as "an array". */
void review_add_key(struct move_review *review, const char *what, uint32_t db, struct slice key);
void review_try_function(struct move_review *review, struct slice code);
/* What the key would take in Ebb, with its share of the index. */
uint64_t review_measure(const struct move_review *review, const struct object *object);
/* The maxmemory of the configuration or the server that was looked at last, or 0. */
uint64_t review_limit_bytes(const struct move_review *review);
bool review_is_blocked(const struct move_review *review);
