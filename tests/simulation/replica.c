#include "replica.h"

#include <stdlib.h>

#include "comparison.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/effect_stream.h"
#include "persistence/image.h"
#include "persistence/persistence.h"
#include "persistence/rdb/load.h"
#include "protocol/request.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"
#include "traffic.h"

enum {
    READS_PER_AUDIT = 100,
    UPKEEP_STEPS = 4,
    EFFECT_MAX_WORDS = 2048
};

enum link_state {
    LINK_DOWN,
    LINK_SYNCING,
    LINK_HAS_IMAGE,
    LINK_UP
};

struct replica {
    struct simulation *simulation;
    struct node node;
    struct client *link;
    enum link_state state;
    bool is_stalled;

    struct image_sink image_sink;
    struct text image;
    struct model *model_at_cut;
    struct effect_sink effect_sink;
    struct output effects; /* in the replica's memory */
    int64_t selected_db;
    struct text stream;
};

static struct replica *replica_of(struct image_sink *sink) {
    return CONTAINER_OF(sink, struct replica, image_sink);
}

static void begin_image(struct image_sink *sink, struct rdb_header *header) {
    struct replica *replica = replica_of(sink);
    (void)header;
    replica->model_at_cut = model_copy(replica->simulation->model);
    replica->selected_db = EFFECT_ANY_DB;
    effects_attach(replica->simulation->primary.instance->effects, &replica->effect_sink);
}

static void write_image(struct image_sink *sink, struct slice bytes) {
    text_append(&replica_of(sink)->image, bytes);
}

static bool is_full(struct image_sink *sink) {
    return replica_of(sink)->is_stalled;
}

static void end_image(struct image_sink *sink) {
    replica_of(sink)->state = LINK_HAS_IMAGE;
}

static void write_effect(struct effect_sink *sink, const struct effect *effect) {
    struct replica *replica = CONTAINER_OF(sink, struct replica, effect_sink);
    effect_stream_write(&replica->effects, &replica->selected_db, effect);
}

struct replica *replica_create(struct simulation *simulation, const char *clock_step) {
    struct replica *replica = malloc(sizeof *replica);
    *replica = (struct replica){
        .simulation = simulation,
        .image_sink = {.begin = begin_image, .write = write_image, .is_full = is_full, .end = end_image},
        .effect_sink.write = write_effect};
    struct node *node = &replica->node;
    node_open(node);
    node_set(node, "clock-step", clock_step);
    node->instance->is_replica = true;
    timeline_hold(node->keyspace, HOLD_FOR_REPLICA, true);
    replica->link = client_create_internal(node->instance, &node->out, CLIENT_REPLAYING);
    output_init(&replica->effects, node->instance->memory);
    return replica;
}

void replica_disconnect(struct replica *replica) {
    struct node *primary = &replica->simulation->primary;
    replica->simulation->tallies[TALLY_BROKEN_IMAGES] += replica->state == LINK_SYNCING;
    images_cancel(persistence_images(primary->persistence), &replica->image_sink);
    effects_detach(primary->instance->effects, &replica->effect_sink);
    output_clear(&replica->effects);
    text_free(&replica->image);
    model_destroy(replica->model_at_cut);
    replica->model_at_cut = NULL;
    replica->state = LINK_DOWN;
}

void replica_destroy(struct replica *replica) {
    replica_disconnect(replica);
    client_destroy(replica->link);
    node_close(&replica->node);
    text_free(&replica->stream);
    free(replica);
}

void replica_resync(struct replica *replica) {
    replica_disconnect(replica);
    replica->state = LINK_SYNCING;
    images_request(persistence_images(replica->simulation->primary.persistence), &replica->image_sink);
}

void replica_stall(struct replica *replica, bool is_stalled) {
    replica->is_stalled = is_stalled;
}

void replica_read_clock(struct replica *replica) {
    instance_read_clock(replica->node.instance);
}

static void load_image(struct replica *replica) {
    struct keyspace *keyspace = replica->node.keyspace;
    for (uint32_t db = 0; db < MODEL_DATABASES; db++)
        database_flush(keyspace, db);
    struct text error = {0};
    REQUIRE(rdb_load_bytes(&(struct rdb_load){.keyspace = keyspace, .keeps_due = true}, text_slice(&replica->image),
                           &error),
            "The image does not load: %s", error.data);
    compare_all(&(struct comparison){keyspace, replica->model_at_cut, "the image", replica->simulation->drift_ms});
    replica->state = LINK_UP;
    replica->simulation->tallies[TALLY_IMAGES]++;
}

static void replay(struct replica *replica) {
    replica->stream.length = 0;
    drain_output(&replica->effects, &replica->stream);
    struct slice argv[EFFECT_MAX_WORDS];
    for (struct slice rest = text_slice(&replica->stream); rest.length;) {
        size_t argc, size = request_parse(rest, argv, COUNT_OF(argv), &argc);
        CHECK(size);
        rest = (struct slice){rest.data + size, rest.length - size};
        bool is_done = dispatch_request(replica->link, argv, argc);
        struct reply reply = node_take_reply(&replica->node);
        REQUIRE(is_done, "The replica answers %.*s with %.*s", SHOWN(argv[0]), SHOWN(reply.rest));
    }
}

void replica_catch_up(struct replica *replica) {
    replica_read_clock(replica);
    if (replica->state == LINK_HAS_IMAGE)
        load_image(replica);
    if (replica->state == LINK_UP)
        replay(replica);
    for (size_t i = 0; i < UPKEEP_STEPS && node_step(&replica->node); i++) {
    }
}

void replica_audit(struct replica *replica) {
    struct simulation *simulation = replica->simulation;
    replica_catch_up(replica);
    if (replica->state != LINK_UP)
        return;
    for (size_t i = 0; i < READS_PER_AUDIT && !simulation->drift_ms; i++)
        traffic_read_from(simulation->traffic, &replica->node);
    compare_all(&(struct comparison){replica->node.keyspace, simulation->model, "the replica", simulation->drift_ms});
    simulation->tallies[TALLY_REPLICA_AUDITS]++;
}
