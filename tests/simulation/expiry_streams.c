/*
 * Each write stores a number of its own. The replica gets what a client has caused at once, and the rest at any time,
 * so a failover loses only the server's own work, which the new primary must do again.
 */
#include "expiry_streams.h"

#include <stdlib.h>

#include "keyspace/expiry/timeline.h"
#include "persistence/effect_stream.h"
#include "persistence/image.h"
#include "persistence/persistence.h"
#include "persistence/rdb/load.h"
#include "protocol/request.h"
#include "runtime/effects.h"
#include "runtime/replay.h"
#include "simulation.h"

enum {
    STEPS = 6000,
    KEYS = 100,
    TTL_MAX_MS = 300,
    EFFECT_MAX_WORDS = 32,
    ENTRY_WORDS = 10,
};

struct order_write {
    int64_t deadline_ms;
    unsigned key;
    bool is_owed; /* until it is reported, or is replaced or deleted in time */
};

struct reporting_run {
    struct whereabouts whereabouts;
    struct random random;
    struct machine *machine;
    uint64_t *tallies;
    struct node nodes[2], *primary, *replica;

    struct image_sink image_sink;
    struct text image;
    bool has_image;
    struct effect_sink effect_sink;
    struct output effects;
    int64_t selected_db;
    struct replay replay;

    struct order_write writes[STEPS], *latest[KEYS];
    size_t write_count;
};

static unsigned below(struct reporting_run *run, size_t bound) {
    return (unsigned)random_below(&run->random, bound);
}

static void pass_time(struct reporting_run *run, int64_t elapsed_ms) {
    run->machine->wall_ms += elapsed_ms;
    run->machine->monotonic_ms += elapsed_ms;
    instance_read_clock(run->primary->instance);
}

static bool work_in_background(struct reporting_run *run) {
    bool has_more = node_step(run->primary);
    node_end_turn(run->primary);
    return has_more;
}

static void open_node(struct reporting_run *run, struct node *node) {
    node_open(node);
    node_set(node, "expire-strategy", below(run, 3) ? "exact" : "lazy");
    node_call(node, "EBB RULE SET order: on-expire unpaid");
}

static void write_effect(struct effect_sink *sink, const struct effect *effect) {
    struct reporting_run *run = CONTAINER_OF(sink, struct reporting_run, effect_sink);
    effect_stream_write(&run->effects, &run->selected_db, effect);
}

static void begin_image(struct image_sink *sink, struct rdb_header *header) {
    struct reporting_run *run = CONTAINER_OF(sink, struct reporting_run, image_sink);
    (void)header;
    run->selected_db = EFFECT_ANY_DB;
    effects_attach(run->primary->instance->effects, &run->effect_sink);
}

static void write_image(struct image_sink *sink, struct slice bytes) {
    text_append(&CONTAINER_OF(sink, struct reporting_run, image_sink)->image, bytes);
}

static bool is_full(struct image_sink *sink) {
    return below(CONTAINER_OF(sink, struct reporting_run, image_sink), 2);
}

static void end_image(struct image_sink *sink) {
    CONTAINER_OF(sink, struct reporting_run, image_sink)->has_image = true;
}

/* Keys go on expiring meanwhile. */
static void take_image(struct reporting_run *run) {
    run->image.length = 0;
    run->has_image = false;
    output_init(&run->effects, run->primary->instance->memory);
    images_request(persistence_images(run->primary->persistence), &run->image_sink);
    while (!run->has_image) {
        pass_time(run, below(run, 10));
        work_in_background(run);
    }
}

static void load_image(struct reporting_run *run, struct node *node) {
    struct text error = {0};
    struct rdb_load load = {.keyspace = node->keyspace, .keeps_due = node->instance->is_replica};
    instance_read_clock(node->instance);
    REQUIRE(rdb_load_bytes(&load, text_slice(&run->image), &error), "The image does not load: %s", error.data);
}

static void set_role(struct node *node, bool is_replica) {
    node->instance->is_replica = is_replica;
    timeline_hold(node->keyspace, HOLD_FOR_REPLICA, is_replica);
}

static void start_replica(struct reporting_run *run) {
    take_image(run);
    open_node(run, run->replica);
    set_role(run->replica, true);
    load_image(run, run->replica);
    replay_open(&run->replay, client_create_internal(run->replica->instance, NULL, 0));
}

/* If the link breaks, it does so after any request, also within a transaction. */
static void feed_replica(struct reporting_run *run, bool breaks) {
    struct text stream = {0};
    drain_output(&run->effects, &stream);
    struct slice argv[EFFECT_MAX_WORDS], rest = text_slice(&stream);
    instance_read_clock(run->replica->instance);
    for (size_t lost = breaks ? below(run, rest.length + 1) : 0; rest.length > lost;) {
        size_t argc, size = request_parse(rest, argv, COUNT_OF(argv), &argc);
        CHECK(size);
        rest = (struct slice){rest.data + size, rest.length - size};
        REQUIRE(replay_apply(&run->replay, command_table_resolve(run->replica->instance->commands, argv, argc),
                             &(struct request){.argv = argv, .argc = argc}),
                "The replica %s", run->replay.failure.data);
    }
    node_step(run->replica);
    text_free(&stream);
}

static void detach(struct reporting_run *run) {
    effects_detach(run->primary->instance->effects, &run->effect_sink);
    output_clear(&run->effects);
}

static void unlink_replica(struct reporting_run *run) {
    struct client *link = run->replay.client;
    replay_close(&run->replay);
    client_destroy(link);
    detach(run);
}

static void fail_over(struct reporting_run *run) {
    feed_replica(run, true);
    unlink_replica(run);
    struct node *old = run->primary;
    node_close(old);
    run->primary = run->replica;
    run->replica = old;
    set_role(run->primary, false);
    start_replica(run);
    run->tallies[TALLY_REPORTING_FAILOVERS]++;
}

static void restart_from_snapshot(struct reporting_run *run) {
    unlink_replica(run);
    node_close(run->replica);
    take_image(run);
    detach(run);
    pass_time(run, below(run, TTL_MAX_MS));
    node_close(run->primary);
    open_node(run, run->primary);
    load_image(run, run->primary);
    start_replica(run);
    run->tallies[TALLY_REPORTING_RESTARTS]++;
}

static void use_key(struct reporting_run *run, unsigned key) {
    struct order_write *old = run->latest[key];
    bool is_live = old && old->is_owed && old->deadline_ms >= run->machine->wall_ms;
    unsigned kind = below(run, 8);
    if (kind < 3) {
        struct reply reply = node_call(run->primary, "%s order:%u", kind ? "EXISTS" : "DEL", key);
        expect_integer(&reply, is_live);
    } else {
        unsigned ttl_ms = 1 + below(run, TTL_MAX_MS);
        node_call(run->primary, "SET order:%u %zu PX %u", key, run->write_count, ttl_ms);
        run->latest[key] = &run->writes[run->write_count++];
        *run->latest[key] = (struct order_write){run->machine->wall_ms + ttl_ms, key, true};
    }
    if (is_live && kind != 1 && kind != 2)
        old->is_owed = false;
    node_end_turn(run->primary);
    feed_replica(run, false);
}

static struct slice take_field(struct reply *reply, const char *name) {
    expect_bulk(reply, slice_of(name));
    return take_bulk(reply);
}

static int64_t number_in(struct slice text) {
    int64_t number;
    REQUIRE(number_parse_integer(text, &number), "An entry holds '%.*s' for a number", SHOWN(text));
    return number;
}

static void check_entry(struct reporting_run *run, struct reply *reply) {
    expect_array(reply, ENTRY_WORDS);
    struct slice key = take_field(reply, "key");
    slice_cut(&key, ':');
    REQUIRE(slice_is(take_field(reply, "type"), "string") && slice_is(take_field(reply, "reason"), "expired"),
            "An entry has the wrong type or reason");
    int64_t deadline_ms = number_in(take_field(reply, "deadline"));
    struct order_write *write = &run->writes[number_in(take_field(reply, "value"))];
    REQUIRE(write->is_owed, "order:%u is reported twice, or did not expire", write->key);
    REQUIRE(write->key == number_in(key) && write->deadline_ms == deadline_ms && deadline_ms < run->machine->wall_ms,
            "order:%u is reported early, or with another's name or deadline", write->key);
    write->is_owed = false;
    run->tallies[TALLY_REPORTED_EXPIRIES]++;
}

/* False when there was nothing to read. */
static bool work_on_entry(struct reporting_run *run) {
    struct reply reply = node_call(run->primary, "XREADGROUP GROUP workers w COUNT 1 STREAMS unpaid >");
    if (reply_is_null(&reply))
        return false;
    expect_array(&reply, 1);
    expect_array(&reply, 2);
    take_bulk(&reply);
    expect_array(&reply, 1);
    expect_array(&reply, 2);
    struct slice id = take_bulk(&reply);
    check_entry(run, &reply);
    reply = node_call(run->primary, "XACK unpaid workers %.*s", SHOWN(id));
    expect_integer(&reply, 1);
    feed_replica(run, false);
    return true;
}

static void step(struct reporting_run *run) {
    unsigned kind = below(run, 200);
    if (kind < 70)
        use_key(run, below(run, KEYS));
    else if (kind < 110)
        pass_time(run, below(run, 20));
    else if (kind < 150)
        work_in_background(run);
    else if (kind < 197)
        work_on_entry(run);
    else
        (kind < 199 ? fail_over : restart_from_snapshot)(run);
}

static void finish(struct reporting_run *run) {
    node_set(run->primary, "expire-strategy", "exact");
    for (int round = 0; round < 2; round++) {
        pass_time(run, 2 * (int64_t)TTL_MAX_MS);
        while (work_in_background(run) || work_on_entry(run)) {
        }
    }
    for (size_t i = 0; i < run->write_count; i++)
        REQUIRE(!run->writes[i].is_owed, "order:%u expired unreported", run->writes[i].key);
    feed_replica(run, false);
    for (size_t i = 0; i < COUNT_OF(run->nodes); i++) {
        struct reply reply = node_call(&run->nodes[i], "XLEN unpaid");
        REQUIRE(take_integer(&reply) == 0, "Acknowledged entries were not trimmed");
    }
}

void expiry_streams_run(uint64_t seed, uint64_t *tallies) {
    struct reporting_run *run = malloc(sizeof *run);
    *run = (struct reporting_run){
        .whereabouts.seed = seed,
        .random = {seed},
        .machine = machine_boot(seed),
        .tallies = tallies,
        .primary = &run->nodes[0],
        .replica = &run->nodes[1],
        .image_sink = {.begin = begin_image, .write = write_image, .is_full = is_full, .end = end_image},
        .effect_sink.write = write_effect};
    failure_watch(&run->whereabouts);
    open_node(run, run->primary);
    node_call(run->primary, "XGROUP CREATE unpaid workers 0 MKSTREAM");
    start_replica(run);
    while (run->whereabouts.step++ < STEPS)
        step(run);
    finish(run);
    unlink_replica(run);
    node_close(run->primary);
    node_close(run->replica);
    text_free(&run->image);
    failure_watch(NULL);
    free(run);
}
