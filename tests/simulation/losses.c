#include "losses.h"

#include <stdlib.h>

#include "accounts.h"
#include "keyspace/expiry/expiry.h"
#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "keyspace/state.h"
#include "runtime/call.h"
#include "runtime/execution.h"

enum {
    WHOLE_KEY = -1,
    EVICTED_KEY = -2,
    LATE_MAX = 16384
};

struct expiry {
    struct place place;
    int field;
};

struct losses {
    struct feed_listener listener;
    struct simulation *simulation;
    uint64_t known_changes;
    struct expiry late[LATE_MAX];
    size_t late_count;
};

static void expire(struct simulation *simulation, struct expiry expiry) {
    struct model *model = simulation->model;
    struct slice name = model->words->names[expiry.place.name];
    struct value *value = model_stored(model, expiry.place);
    REQUIRE(value, "The key %.*s expired, but did not exist", SHOWN(name));
    if (expiry.field == EVICTED_KEY) {
        model_store(model, expiry.place, NULL);
        simulation->tallies[TALLY_EVICTED_KEYS]++;
        return;
    }
    if (expiry.field == WHOLE_KEY) {
        REQUIRE(!model_find(model, expiry.place), "The key %.*s expired before its time", SHOWN(name));
        model_store(model, expiry.place, NULL);
        simulation->tallies[TALLY_EXPIRED_KEYS]++;
        return;
    }
    const struct item *item = value_item(value, (uint16_t)expiry.field);
    REQUIRE(item && item->deadline_ms < model->now_ms, "A field of %.*s expired before its time", SHOWN(name));
    value_remove(value, item->member);
    simulation->tallies[value->type == TYPE_HASH ? TALLY_EXPIRED_FIELDS : TALLY_EXPIRED_MEMBERS]++;
}

/* A prefix at its quota evicts after each command, and ahead of a large one. */
static bool is_at_quota(const struct simulation *simulation, struct place place) {
    const struct rule *rule = rules_match(simulation->primary.keyspace, simulation->model->words->names[place.name]);
    return rule && rule->terms.quota.bytes && rule->tenant.policy != POLICY_NOEVICTION &&
           rule->counts.bytes + 2 * simulation->needed_bytes > (size_t)rule->terms.quota.bytes;
}

/* NULL when there is none. */
static const char *objection_to_eviction(const struct losses *losses, struct place place) {
    const struct simulation *simulation = losses->simulation;
    const struct instance *instance = simulation->primary.instance;
    struct rule_terms terms = model_terms(simulation->model, place);
    enum eviction_policy policy =
        (enum eviction_policy)rule_policy(&terms, keyspace_settings(instance->keyspace)->policy);
    const struct rule *rule = rules_match(instance->keyspace, simulation->model->words->names[place.name]);
    const struct value *value = model_find(simulation->model, place);
    if (!value || expiry_bound_ms(instance->keyspace) < simulation->model->now_ms)
        return "due keys should expire first";
    if (policy == POLICY_NOEVICTION || (policy_is_volatile(policy) && value->deadline_ms == NO_DEADLINE))
        return "the policy forbids it";
    if (terms.pin)
        return "it is pinned";
    if (rule && rule != instance->keyspace->tenants.writer && !rule->tenant.is_counting &&
        rule->counts.bytes <= rule_size_bytes(terms.reserve, room_limit(instance->keyspace)))
        return "it is within its reserve";
    bool is_past_slack =
        memory_used(instance->memory) + simulation->needed_bytes > room_limit(instance->keyspace) + 64 * KIB;
    if (instance->execution && !(is_past_slack && instance->execution->call->flags & COMMAND_RUNS_QUEUE) &&
        (instance->execution->call->flags & COMMAND_RUNS_QUEUE || instance->stats.changes != losses->known_changes))
        return "a change is under way";
    return accounts_are_short(simulation, 0) ? NULL : "memory is not short";
}

/* A command that gives a live key a past deadline expires it, and its judge knows. */
static bool is_ordered(const struct simulation *simulation, struct place place) {
    const struct order *order = simulation->order;
    return order && order->type != TYPE_HASH && order->deadline_ms <= simulation->model->now_ms &&
           order->key.db == place.db && order->key.name == place.name && model_find(simulation->model, place);
}

/* A write that changes nothing can still pass a quota, by unpacking its key. EXEC's "*N\r\n" is not yet a reply. */
static bool has_replied(const struct simulation *simulation) {
    const struct output *out = &simulation->primary.out;
    struct iovec first;
    if (!output_peek(out, &first, 1))
        return false;
    const char *bytes = first.iov_base;
    return output_size(out) != 4 || bytes[0] != '*' || bytes[1] == '0';
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct losses *losses = CONTAINER_OF(listener, struct losses, listener);
    struct simulation *simulation = losses->simulation;
    const struct instance *instance = simulation->primary.instance;
    const struct words *words = simulation->model->words;
    struct place place = {(uint16_t)change->db, words_number_of_name(words, change->key)};
    bool is_for_quota = change->class == CHANGE_EVICTED && is_at_quota(simulation, place);
    if (change->class == CHANGE_EVICTED && !is_for_quota) {
        const char *objection = objection_to_eviction(losses, place);
        REQUIRE(!objection, "The key %.*s was evicted, but %s", SHOWN(change->key), objection);
        model_store(simulation->model, place, NULL);
        simulation->tallies[TALLY_EVICTED_KEYS]++;
        return;
    }
    if (change->class == CHANGE_EXPIRED && is_ordered(simulation, place))
        return;
    struct expiry expiry = {place, change->field.data ? words_number_of_word(words, change->field) : WHOLE_KEY};
    expiry.field = is_for_quota ? EVICTED_KEY : expiry.field;
    if (instance->execution &&
        (instance->stats.changes != losses->known_changes || (is_for_quota && has_replied(simulation)))) {
        CHECK(losses->late_count < LATE_MAX);
        losses->late[losses->late_count++] = expiry;
    } else {
        expire(simulation, expiry);
    }
}

void losses_catch_up(struct losses *losses) {
    for (size_t i = 0; i < losses->late_count; i++)
        expire(losses->simulation, losses->late[i]);
    losses->late_count = 0;
    losses->known_changes = losses->simulation->primary.instance->stats.changes;
}

struct losses *losses_create(struct simulation *simulation) {
    struct losses *losses = malloc(sizeof *losses);
    *losses = (struct losses){.listener.notify = notify, .simulation = simulation};
    feed_listen(simulation->primary.keyspace, &losses->listener,
                CHANGE_EXPIRED | CHANGE_EVICTED | CHANGE_FIELD_EXPIRED);
    return losses;
}

void losses_destroy(struct losses *losses) {
    feed_listen(losses->simulation->primary.keyspace, &losses->listener, 0);
    free(losses);
}
