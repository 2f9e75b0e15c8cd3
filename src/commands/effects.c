#include "commands/effects.h"

#include "base/number.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/feed.h"

struct effects {
    struct instance *instance;
    struct chain sinks;
    bool is_muted;
    struct feed_listener listener;
    uint64_t position;
    /* A command's first effect waits here, until it is known whether a second follows. */
    struct effect held;
    struct request *held_request;
    bool in_transaction;
    unsigned routes;
};

static void deliver(struct effects *effects, const struct effect *effect) {
    effects->position++;
    CHAIN_EACH (link, &effects->sinks) {
        struct effect_sink *sink = CONTAINER_OF(link, struct effect_sink, link);
        sink->write(sink, effect);
    }
}

static void deliver_word(struct effects *effects, struct slice word) {
    deliver(effects, &(struct effect){.db = EFFECT_ANY_DB, .argv = &word, .argc = 1});
}

static void deliver_held(struct effects *effects) {
    struct request *request = effects->held_request;
    effects->held_request = NULL;
    deliver(effects, &effects->held);
    request_free(effects->instance->memory, request);
}

static void emit(struct effects *effects, const struct effect *effect) {
    if (!effects_have_sinks(effects))
        return;
    if (effects->held_request) {
        effects->in_transaction = true;
        deliver_word(effects, SLICE("MULTI"));
        deliver_held(effects);
    }
    if (effects->in_transaction || !effects->instance->call) {
        deliver(effects, effect);
        return;
    }
    effects->held_request = request_copy(effects->instance->memory, effect->argv, effect->argc);
    effects->held = *effect;
    effects->held.argv = effects->held_request->argv;
}

void effects_emit(struct effects *effects, const struct effect *effect) {
    struct effect routed = *effect;
    routed.transient |= !(effects->routes & EFFECTS_TO_LOG);
    routed.log_only |= !(effects->routes & EFFECTS_TO_REPLICAS);
    if (!routed.transient || !routed.log_only)
        emit(effects, &routed);
}

void effects_route(struct effects *effects, unsigned routes) {
    effects->routes = routes;
}

void effects_finish(struct effects *effects, const struct effect *last) {
    if (last && effects->held_request)
        effects_emit(effects, last);
    else if (last && effects_have_sinks(effects))
        deliver(effects, last);
    if (effects->held_request)
        deliver_held(effects);
    if (effects->in_transaction) {
        effects->in_transaction = false;
        deliver_word(effects, SLICE("EXEC"));
    }
}

static void emit_ruled_deadline(struct effects *effects, const struct change *change) {
    char digits[NUMBER_INTEGER_SIZE];
    int64_t unix_ms = timeline_to_unix(effects->instance->keyspace, object_deadline(change->object));
    struct slice argv[] = {SLICE("PEXPIREAT"), change->key, number_format_integer(digits, unix_ms)};
    effects_emit(effects, &(struct effect){.db = change->db, .argv = argv, .argc = COUNT_OF(argv)});
}

static void notify(struct feed_listener *listener, const struct change *change) {
    if (change->class == CHANGE_RULED) {
        emit_ruled_deadline(CONTAINER_OF(listener, struct effects, listener), change);
        return;
    }
    bool is_field = change->class == CHANGE_FIELD_EXPIRED && change->field.data;
    struct slice argv[] = {is_field ? SLICE("HDEL") : SLICE("DEL"), change->key, change->field};
    emit(CONTAINER_OF(listener, struct effects, listener),
         &(struct effect){.db = change->db, .argv = argv, .argc = is_field ? 3 : 2});
}

struct effects *effects_create(struct instance *instance) {
    struct effects *effects = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *effects);
    *effects = (struct effects){.instance = instance, .listener.notify = notify, .routes = EFFECTS_TO_ALL};
    chain_init(&effects->sinks);
    return effects;
}

void effects_destroy(struct effects *effects) {
    feed_listen(effects->instance->keyspace, &effects->listener, 0);
    memory_free(effects->instance->memory, effects);
}

void effects_attach(struct effects *effects, struct effect_sink *sink) {
    chain_append(&effects->sinks, &sink->link);
    feed_listen(effects->instance->keyspace, &effects->listener,
                CHANGE_EXPIRED | CHANGE_EVICTED | CHANGE_FIELD_EXPIRED | CHANGE_RULED);
}

/* The listener stays: a sink may leave from inside the feed, where only its own listener may be removed. */
void effects_detach(struct effects *effects, struct effect_sink *sink) {
    (void)effects;
    chain_remove(&sink->link);
}

bool effects_have_sinks(const struct effects *effects) {
    return !chain_is_empty(&effects->sinks) && !effects->is_muted;
}

void effects_mute(struct effects *effects, bool muted) {
    effects->is_muted = muted;
}

uint64_t effects_position(const struct effects *effects) {
    return effects->position;
}
