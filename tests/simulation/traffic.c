#include "traffic.h"

#include <stdlib.h>

#include "accounts.h"
#include "comparison.h"
#include "keyspace/state.h"
#include "losses.h"
#include "runtime/dispatch.h"
#include "types/value.h"

enum {
    TRANSACTION_MAX_ORDERS = 6,
    TRANSACTION_ODDS = 100,
    ARGUMENT_COST_BYTES = 64
};

struct traffic {
    struct observer observer;
    struct simulation *simulation;
    struct repertoire *repertoire;
    struct order orders[TRANSACTION_MAX_ORDERS];
    size_t count, judged;
    uint16_t db;
};

static void take_up(struct simulation *simulation, const struct order *order) {
    simulation->order = order;
    simulation->whereabouts.argv = order ? order->argv : NULL;
    simulation->whereabouts.argc = order ? order->argc : 0;
}

static size_t stored_bytes(const struct simulation *simulation, struct place place) {
    const struct object *object = stored_object(simulation->primary.keyspace, simulation->model, place);
    return object ? value_bytes(simulation->primary.instance->memory, object) : 0;
}

static size_t needed_bytes(const struct simulation *simulation, const struct order *order) {
    size_t bytes = 0;
    for (size_t i = 0; i < order->argc; i++)
        bytes += order->argv[i].length + ARGUMENT_COST_BYTES;
    if (order->verb->flags & VERB_COPIES)
        bytes += stored_bytes(simulation, order->key) + stored_bytes(simulation, order->other);
    return 2 * bytes;
}

static struct order *draw(struct traffic *traffic, struct order *order) {
    struct simulation *simulation = traffic->simulation;
    order->model = simulation->model;
    order->skew_ms = simulation->kept_skew_ms + simulation->held_back_ms;
    order_draw(order, traffic->repertoire, &simulation->random, traffic->db);
    take_up(simulation, order);
    return order;
}

/* Jitter is the server's to choose, so the model takes any deadline that the rule allows. A write that changes nothing
   may or may not be ruled. */
static void apply_rule(struct simulation *simulation, struct place place, enum writing writing, bool may_write) {
    struct value *value = model_stored(simulation->model, place);
    struct rule_terms terms = model_terms(simulation->model, place);
    if (!value || !may_write || !(terms.jitter_ms || terms.default_ttl_ms || terms.max_ttl_ms))
        return;
    const struct object *object = stored_object(simulation->primary.keyspace, simulation->model, place);
    if (!object || (writing == WROTE_NOTHING && object_deadline(object) == value->deadline_ms))
        return;
    int64_t now_ms = simulation->model->now_ms, least_ms = value->deadline_ms;
    bool defaults = least_ms == NO_DEADLINE && terms.default_ttl_ms;
    if (defaults)
        least_ms = now_ms + terms.default_ttl_ms;
    int64_t most_ms = least_ms + (defaults || writing == WROTE_TTL ? terms.jitter_ms : 0);
    int64_t cap_ms = terms.max_ttl_ms ? now_ms + terms.max_ttl_ms : NO_DEADLINE;
    int64_t ruled_ms = MIN(MIN(MAX(object_deadline(object), least_ms), most_ms), cap_ms);
    simulation->tallies[TALLY_RULED_DEADLINES] += ruled_ms != value->deadline_ms;
    value->deadline_ms = ruled_ms;
}

static bool is_refusal(struct simulation *simulation, const struct reply *reply) {
    if (!reply->rest.length) {
        simulation->tallies[TALLY_POSTPONED]++;
    } else if (reply->rest.data[0] == '-' && memmem(reply->rest.data, MIN(reply->rest.length, 200), "quota", 5)) {
        simulation->tallies[TALLY_REFUSED_FOR_MEMORY]++;
    } else if (reply_is_error(reply, "OOM") ||
               reply_is_error(reply, "EXECABORT Transaction discarded because of: OOM")) {
        REQUIRE(accounts_are_short(simulation, eviction_available_bytes(simulation->primary.keyspace)),
                "A write was refused, though room could be made");
        simulation->tallies[TALLY_REFUSED_FOR_MEMORY]++;
    } else if (reply_is_error(reply, "MISCONF") ||
               reply_is_error(reply, "EXECABORT Transaction discarded because of: MISCONF")) {
        REQUIRE(simulation->machine->disk_failures, "A write was refused, though the disk never failed");
        simulation->tallies[TALLY_REFUSED_FOR_DISK]++;
    } else {
        return false;
    }
    return true;
}

static void judge(struct simulation *simulation, struct order *order) {
    bool has_run = !is_refusal(simulation, &order->reply), may_write = has_run && !(order->verb->flags & VERB_READS);
    const struct node *primary = &simulation->primary;
    if (has_run && !primary->instance->execution && primary->client->last_command->row.flags & COMMAND_GROWS)
        accounts_check_admission(simulation);
    if (has_run)
        order_judge(order);
    losses_catch_up(simulation->losses);
    struct comparison comparison = {simulation->primary.keyspace, simulation->model, "the primary", 0};
    bool has_other = order->other.name != order->key.name || order->other.db != order->key.db;
    apply_rule(simulation, order->key, has_other ? order->key_writing : MAX(order->key_writing, order->other_writing),
               may_write);
    compare_outline(&comparison, order->key);
    if (has_other) {
        apply_rule(simulation, order->other, order->other_writing, may_write);
        compare_outline(&comparison, order->other);
    }
    simulation->tallies[TALLY_COMMANDS]++;
}

/* The commands of a transaction are judged as they run, since keys expire between them. */
static void judge_nested(struct observer *observer, const struct call *call) {
    struct traffic *traffic = CONTAINER_OF(observer, struct traffic, observer);
    if (!call->nested)
        return;
    struct order *order = &traffic->orders[traffic->judged];
    order->reply = node_take_reply(&traffic->simulation->primary);
    if (traffic->judged++ == 0)
        expect_array(&order->reply, traffic->count);
    judge(traffic->simulation, order);
    if (traffic->judged == traffic->count)
        return;
    take_up(traffic->simulation, order + 1);
    traffic->simulation->needed_bytes += needed_bytes(traffic->simulation, order + 1);
}

static bool queue_orders(struct traffic *traffic) {
    struct simulation *simulation = traffic->simulation;
    for (size_t i = 0; i < traffic->count; i++) {
        struct order *order = draw(traffic, &traffic->orders[i]);
        simulation->needed_bytes += needed_bytes(simulation, order);
        dispatch_request(simulation->primary.client, order->argv, order->argc);
        struct reply reply = node_take_reply(&simulation->primary);
        if (is_refusal(simulation, &reply))
            return false;
        expect_status(&reply, "QUEUED");
    }
    return true;
}

static void send_transaction(struct traffic *traffic) {
    struct simulation *simulation = traffic->simulation;
    struct node *primary = &simulation->primary;
    traffic->count = 1 + simulation_below(simulation, TRANSACTION_MAX_ORDERS);
    traffic->judged = 0;
    node_call(primary, "MULTI");
    if (queue_orders(traffic)) {
        take_up(simulation, traffic->orders);
        chain_append(&primary->instance->observers, &traffic->observer.link);
        struct reply reply = node_call(primary, "EXEC");
        chain_remove(&traffic->observer.link);
        REQUIRE(traffic->judged ? traffic->judged == traffic->count : is_refusal(simulation, &reply),
                "%zu of a transaction's %zu commands ran", traffic->judged, traffic->count);
    }
    if (primary->client->flags & CLIENT_IN_MULTI)
        node_call(primary, "DISCARD");
    simulation->tallies[TALLY_TRANSACTIONS] += traffic->judged > 0;
    if (traffic->judged)
        accounts_raise_ceiling(simulation);
}

void traffic_send(struct traffic *traffic) {
    struct simulation *simulation = traffic->simulation;
    losses_catch_up(simulation->losses);
    if (simulation_one_in(simulation, TRANSACTION_ODDS)) {
        send_transaction(traffic);
    } else {
        struct order *order = draw(traffic, traffic->orders);
        simulation->needed_bytes = needed_bytes(simulation, order);
        dispatch_request(simulation->primary.client, order->argv, order->argc);
        order->reply = node_take_reply(&simulation->primary);
        judge(simulation, order);
    }
    accounts_check(simulation);
    simulation->needed_bytes = 0;
    take_up(simulation, NULL);
}

void traffic_select(struct traffic *traffic, uint16_t db) {
    traffic->db = db;
    struct reply reply = node_call(&traffic->simulation->primary, "SELECT %u", db);
    expect_status(&reply, "OK");
}

void traffic_read_from(struct traffic *traffic, struct node *replica) {
    struct order *order = traffic->orders;
    while (!(draw(traffic, order)->verb->flags & VERB_READS)) {
    }
    replica->client->db = traffic->db;
    dispatch_request(replica->client, order->argv, order->argc);
    order->reply = node_take_reply(replica);
    order_judge(order);
    take_up(traffic->simulation, NULL);
}

struct traffic *traffic_create(struct simulation *simulation) {
    struct traffic *traffic = calloc(1, sizeof *traffic);
    traffic->observer.ran = judge_nested;
    traffic->simulation = simulation;
    traffic->repertoire = repertoire_create(&simulation->random);
    return traffic;
}

void traffic_destroy(struct traffic *traffic) {
    repertoire_destroy(traffic->repertoire);
    free(traffic);
}
