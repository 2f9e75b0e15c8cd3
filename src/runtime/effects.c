#include "runtime/effects.h"

#include "base/number.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/feed.h"
#include "keyspace/rules/departures.h"
#include "runtime/execution.h"

struct pending_effect {
    struct effect effect;
    struct request *request; /* owns its arguments */
};

struct effects {
    struct instance *instance;
    struct chain sinks;
    bool is_muted;
    struct feed_listener listener;
    uint64_t position;
    struct buffer pending; /* of struct pending_effect: those of the running execution */
    unsigned routes, audience, relayed_unknown_to;
    const struct command *relayed;
    struct task *completion;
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

static void emit(struct effects *effects, const struct effect *effect) {
    if (!effects_have_sinks(effects))
        return;
    if (!effects->instance->execution && !effects->completion) {
        deliver(effects, effect);
        return;
    }
    struct request *request = request_copy_as(effects->instance->memory, MEMORY_BUFFER, effect->argv, effect->argc);
    struct pending_effect pending = {*effect, request};
    pending.effect.argv = request->argv;
    buffer_append(&effects->pending, &pending, sizeof pending);
}

void effects_emit(struct effects *effects, const struct effect *effect) {
    struct effect routed = *effect;
    routed.transient |= !(effects->routes & EFFECTS_TO_LOG);
    routed.log_only |= !(effects->routes & EFFECTS_TO_REPLICAS);
    if (!routed.transient || !routed.log_only)
        emit(effects, &routed);
}

void effects_emit_unrouted(struct effects *effects, const struct effect *effect) {
    emit(effects, effect);
}

void effects_route(struct effects *effects, unsigned routes) {
    effects->routes = routes;
}

static void drain(struct effects *effects, bool delivers) {
    const struct pending_effect *pending = (const void *)effects->pending.data;
    for (size_t i = 0; i < effects->pending.length / sizeof *pending; i++) {
        if (delivers)
            deliver(effects, &pending[i].effect);
        request_free(effects->instance->memory, pending[i].request);
    }
    effects->pending.length = 0;
    if (effects->pending.capacity > MEMORY_PAGE_BYTES)
        buffer_free(&effects->pending);
}

void effects_hold_for(struct effects *effects, struct task *completion) {
    effects->completion = completion;
}

ALWAYS_INLINE void effects_settle(struct effects *effects) {
    if (UNLIKELY(effects->completion) && !effects->instance->execution &&
        !departures_must_wait(effects->instance->keyspace))
        effects_commit(effects, NULL);
}

void effects_commit(struct effects *effects, const struct effect *last) {
    if (UNLIKELY(effects->completion) && !departures_must_wait(effects->instance->keyspace)) {
        if (last)
            emit(effects, last);
        last = NULL;
        effects->completion->run(effects->completion);
        effects->completion = NULL;
    }
    if (LIKELY(!effects->pending.length)) {
        if (last && effects_have_sinks(effects))
            deliver(effects, last);
        return;
    }
    bool are_several = last || effects->pending.length > sizeof(struct pending_effect);
    if (are_several)
        deliver_word(effects, SLICE("MULTI"));
    drain(effects, true);
    if (last)
        deliver(effects, last);
    if (are_several)
        deliver_word(effects, SLICE("EXEC"));
}

void effects_abort(struct effects *effects) {
    drain(effects, false);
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
    static const char *const removers[TYPE_COUNT] = {[TYPE_HASH] = "HDEL", [TYPE_SET] = "SREM", [TYPE_ZSET] = "ZREM"};
    bool is_field = change->class == CHANGE_FIELD_EXPIRED && change->field.data;
    struct slice argv[] = {slice_of(is_field ? removers[object_type(change->object)] : "DEL"), change->key,
                           change->field};
    emit(CONTAINER_OF(listener, struct effects, listener),
         &(struct effect){.db = change->db, .argv = argv, .argc = is_field ? 3 : 2});
}

struct effects *effects_create(struct instance *instance) {
    struct effects *effects = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *effects);
    *effects = (struct effects){
        .instance = instance, .listener.notify = notify, .pending.memory = instance->memory, .routes = EFFECTS_TO_ALL};
    chain_init(&effects->sinks);
    return effects;
}

void effects_destroy(struct effects *effects) {
    feed_listen(effects->instance->keyspace, &effects->listener, 0);
    buffer_free(&effects->pending);
    memory_free(effects->instance->memory, effects);
}

void effects_attach(struct effects *effects, struct effect_sink *sink) {
    DEBUG_CHECK(!effects->instance->execution || !effects->instance->execution->has_written);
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

bool effects_are_idle(const struct effects *effects) {
    return chain_is_empty(&effects->sinks) && !effects->completion && !effects->pending.length;
}

unsigned effects_audience(const struct effects *effects) {
    return effects->audience;
}

void effects_set_audience(struct effects *effects, unsigned peers) {
    effects->audience = peers;
}

void effects_note_relayed(struct effects *effects, const struct command *command, unsigned unknown_to) {
    effects->relayed_unknown_to |= unknown_to;
    effects->relayed = unknown_to ? command : effects->relayed;
}

unsigned effects_take_relayed(struct effects *effects, const struct command **command) {
    unsigned unknown_to = effects->relayed_unknown_to;
    effects->relayed_unknown_to = 0;
    *command = effects->relayed;
    return unknown_to;
}

void effects_mute(struct effects *effects, bool muted) {
    effects->is_muted = muted;
}

uint64_t effects_position(const struct effects *effects) {
    return effects->position;
}
