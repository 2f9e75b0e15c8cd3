#include "tool/check/verdict.h"

#include <inttypes.h>

#include "audit/wording.h"
#include "base/markup.h"
#include "base/readable.h"

enum {
    /* The server's own, and room for clients' buffers and for a snapshot. */
    SERVER_BYTES = 16 * MIB,
    HEADROOM_SHARE = 4,
    DEFAULT_DATABASES = 16,
    STEPS_MAX = 8
};

static const char *const area_names[AREA_COUNT] = {"data", "commands", "options", "modules"};

struct move_steps {
    size_t count;
    struct text words[STEPS_MAX], lines[STEPS_MAX]; /* a line may be empty */
};

static uint64_t limit_megabytes(const struct move_review *review) {
    return (review->data_bytes + review->data_bytes / HEADROOM_SHARE + SERVER_BYTES) / MIB + 1;
}

/* Returns the step's line. */
static struct text *add_step(struct move_steps *steps, const char *words) {
    CHECK(steps->count < STEPS_MAX);
    text_append(&steps->words[steps->count], slice_of(words));
    return &steps->lines[steps->count++];
}

static void add_start(const struct move_review *review, struct move_steps *steps, const char *words) {
    struct text *line = add_step(steps, words);
    text_printf(line, "ebb-server redis.conf");
    /* A limit that is higher, or none, stays: the data may grow. */
    uint64_t limit_bytes = review_limit_bytes(review);
    if (review->has_data && limit_bytes && limit_bytes < limit_megabytes(review) * MIB)
        text_printf(line, " --maxmemory %" PRIu64 "mb", limit_megabytes(review));
    if (review->last_db >= DEFAULT_DATABASES)
        text_printf(line, " --databases %" PRIu64, (uint64_t)review->last_db + 1);
    if (review->port && !review->is_cluster) {
        text_printf(line, " --port NEW-PORT --dir NEW-DIRECTORY --replicaof ");
        readable_append_for_shell(line, slice_of(wording_name(text_slice(&review->host)).text));
        text_printf(line, " %" PRId64, review->port);
    }
}

static void plan_steps(const struct move_review *review, struct move_steps *steps) {
    if (review_is_blocked(review))
        add_step(steps, "Remove what blocks the move, and check again. To leave keys behind that Ebb cannot hold, add "
                        "--rdb-skip-unsupported yes below.");
    if (review->port)
        add_step(steps, "Copy the configuration. If both servers share a machine, give the copy a pidfile, a logfile "
                        "and a unixsocket of its own. Without a bind line, Ebb listens only on loopback.");
    if (review->is_cluster) {
        add_start(review, steps, "For each primary, start a node of Ebb with a port and a directory of its own.");
        add_step(steps, "Add it with redis-cli --cluster add-node --cluster-slave, and wait for its link to be up.");
        add_step(steps, "Give it CLUSTER FAILOVER. Replace the replicas in the same way, and remove the old nodes.");
    } else if (review->port) {
        add_start(review, steps,
                  review->has_password ? "Start Ebb as a replica, with masterauth in its configuration."
                                       : "Start Ebb as a replica.");
        text_printf(add_step(steps, "Wait until it has all the data."), "ebb ping -p NEW-PORT");
        text_printf(add_step(steps, "On the old server, hand over. It holds writes, and becomes Ebb's replica."),
                    "FAILOVER TO NEW-HOST NEW-PORT");
        add_step(steps, "Point the applications at Ebb. FAILOVER on Ebb moves back.");
    } else {
        add_step(steps, "Stop the old server with SHUTDOWN SAVE, and keep a copy of its files.");
        add_start(review, steps, "Start Ebb with the same configuration and directory.");
        add_step(steps, "Files do not show which commands are in use: run ebb check on the running server too.");
    }
}

static void free_steps(struct move_steps *steps) {
    for (size_t i = 0; i < steps->count; i++) {
        text_free(&steps->words[i]);
        text_free(&steps->lines[i]);
    }
}

static void describe(const struct obstacle *obstacle, struct text *to) {
    text_append(to, text_slice(&obstacle->words));
    if (obstacle->keys)
        text_printf(to, " (%s): %s%s", wording_counted(obstacle->keys, "key").text, obstacle->examples.data,
                    obstacle->keys > OBSTACLE_EXAMPLES ? ", ..." : "");
}

static void write_obstacles(const struct move_review *review, bool blocks, const char *heading, struct text *to) {
    for (enum obstacle_area area = 0; area < AREA_COUNT; area++) {
        for (const struct obstacle *each = review->obstacles; each < review->obstacles + review->obstacle_count;
             each++) {
            if (each->blocks != blocks || each->area != area)
                continue;
            text_printf(to, "%s  %-9s ", heading, area_names[area]);
            describe(each, to);
            text_printf(to, "\n");
            heading = "";
        }
    }
}

void verdict_write_text(const struct move_review *review, struct text *to) {
    struct move_steps steps = {0};
    text_printf(to, "%s%s", review->subjects.data, review_is_blocked(review) ? "" : "\nNothing here blocks a move.\n");
    write_obstacles(review, true, "\nWhat blocks a move\n", to);
    write_obstacles(review, false, "\nWorth knowing\n", to);
    if (review->has_data) {
        text_printf(to, "\nMemory\n  %s%s would take about %s in Ebb.", review->is_cluster ? "The fullest node's " : "",
                    wording_counted(review->keys, "key").text, wording_bytes(review->data_bytes).text);
        if (review->source_bytes)
            text_printf(to, " The server uses %s now.", wording_bytes(review->source_bytes).text);
        text_printf(to, "\n  A maxmemory of %" PRIu64 "mb holds that, with room for clients and snapshots.\n",
                    limit_megabytes(review));
    }
    plan_steps(review, &steps);
    text_printf(to, "\nSteps\n");
    for (size_t i = 0; i < steps.count; i++) {
        text_printf(to, "  %zu. %s\n", i + 1, steps.words[i].data);
        if (steps.lines[i].length)
            text_printf(to, "         %s\n", steps.lines[i].data);
    }
    free_steps(&steps);
}

static void write_obstacles_as_json(const struct move_review *review, struct json *json) {
    json_open(json, "findings", '[');
    for (size_t i = 0; i < review->obstacle_count; i++) {
        const struct obstacle *obstacle = &review->obstacles[i];
        struct text message = {0};
        describe(obstacle, &message);
        json_open(json, NULL, '{');
        json_string(json, "area", area_names[obstacle->area]);
        json_bool(json, "blocks", obstacle->blocks);
        json_string(json, "message", message.data);
        json_count(json, "keys", obstacle->keys);
        json_close(json, '}');
        text_free(&message);
    }
    json_close(json, ']');
}

void verdict_write_json(const struct move_review *review, struct text *to) {
    struct json *json = &(struct json){.to = to};
    struct move_steps steps = {0};
    json_open(json, NULL, '{');
    json_bool(json, "is_blocked", review_is_blocked(review));
    write_obstacles_as_json(review, json);
    json_count_or_null(json, "keys", review->has_data ? (int64_t)review->keys : -1);
    json_count_or_null(json, "data_bytes", review->has_data ? (int64_t)review->data_bytes : -1);
    json_count_or_null(json, "maxmemory", review->has_data ? (int64_t)(limit_megabytes(review) * MIB) : -1);
    plan_steps(review, &steps);
    json_open(json, "steps", '[');
    for (size_t i = 0; i < steps.count; i++) {
        json_open(json, NULL, '{');
        json_string(json, "text", steps.words[i].data);
        json_string(json, "line", steps.lines[i].data);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
    text_printf(to, "\n");
    free_steps(&steps);
}
