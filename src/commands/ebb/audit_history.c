#include "commands/ebb/audit_history.h"

#include "base/metric.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/feed.h"
#include "keyspace/settings.h"
#include "types/value.h"

enum {
    EVENT_ROWS = 48,
    HISTORY_SAMPLES = 64,
    /* Samples start close together and move apart, so that a young server has enough of them too. */
    SAMPLE_GAP_MAX_MS = 5000,
    AGE_PER_SAMPLE_GAP = 32
};

/* Followed by its two tallies. */
struct audit_history {
    struct instance *instance;
    struct feed_listener listener;
    uint64_t seed, wiped_ttls;
    struct prefix_tally *evicted, *wiped;
    int64_t started_ms;
    size_t sample_count;
    struct traffic_sample samples[HISTORY_SAMPLES + 1]; /* a copy has one more */
};

static size_t history_size(void) {
    return sizeof(struct audit_history) + 2 * tally_size(EVENT_ROWS);
}

static void *tally_block(struct audit_history *history, size_t index) {
    return (char *)(history + 1) + index * tally_size(EVENT_ROWS);
}

static void reset(void *owner) {
    struct audit_history *history = owner;
    history->evicted = tally_start(tally_block(history, 0), EVENT_ROWS, 0, history->seed);
    history->wiped = tally_start(tally_block(history, 1), EVENT_ROWS, 0, history->seed);
    history->wiped_ttls = history->sample_count = 0;
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct audit_history *history = CONTAINER_OF(listener, struct audit_history, listener);
    bool is_wipe = change->class == CHANGE_TTL_WIPED;
    int64_t deadline_ms = object_deadline(change->object), now_ms = timeline_now(history->instance->keyspace);
    history->wiped_ttls += is_wipe;
    /* Without tags for evictions, which come too fast for the folding that many tags would bring. */
    tally_add(is_wipe ? history->wiped : history->evicted,
              is_wipe ? shape_of_key(change->key, 0) : (struct key_shape){prefix_of_key(change->key), SLICE("")},
              &(struct tallied_key){change->key, change->db, value_bytes(history->instance->memory, change->object),
                                    .ttl_ms = deadline_ms == NO_DEADLINE ? -1 : MAX(deadline_ms, now_ms) - now_ms});
}

static const struct metric_row metric_rows[] = {
    {"stats", "wiped_ttls", METRIC_COUNTER, .offset = offsetof(struct audit_history, wiped_ttls), .reset = reset,
     .help = "Times that a plain SET, or a command like it, took a key's TTL away."},
};

struct audit_history *audit_history_create(struct instance *instance) {
    struct audit_history *history = memory_allocate_zeroed(instance->memory, history_size());
    history->instance = instance;
    history->seed = random_seed();
    history->listener.notify = notify;
    reset(history);
    feed_listen(instance->keyspace, &history->listener, CHANGE_EVICTED | CHANGE_TTL_WIPED);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), history);
    return history;
}

void audit_history_destroy(struct audit_history *history) {
    feed_listen(history->instance->keyspace, &history->listener, 0);
    memory_free(history->instance->memory, history);
}

static void add_sample(struct audit_history *history) {
    const struct keyspace_stats *stats = keyspace_stats(history->instance->keyspace);
    history->samples[history->sample_count++] = (struct traffic_sample){
        history->instance->monotonic_us / 1000, stats->hits, stats->misses, stats->evicted_keys};
}

void audit_history_tick(struct audit_history *history) {
    int64_t now_ms = history->instance->monotonic_us / 1000;
    int64_t gap_ms = MIN((now_ms - history->started_ms) / AGE_PER_SAMPLE_GAP, SAMPLE_GAP_MAX_MS);
    if (!history->sample_count)
        history->started_ms = now_ms;
    else if (now_ms - history->samples[history->sample_count - 1].time_ms < gap_ms)
        return;
    if (history->sample_count == HISTORY_SAMPLES)
        memmove(history->samples, history->samples + 1, --history->sample_count * sizeof *history->samples);
    add_sample(history);
}

void *audit_history_copy(const struct audit_history *history, struct audit_context *context) {
    struct audit_history *copy = memory_allocate(history->instance->memory, MEMORY_BUFFER, history_size());
    memcpy(copy, history, history_size());
    add_sample(copy);
    context->traffic = copy->samples;
    context->traffic_count = copy->sample_count;
    context->evicted = tally_block(copy, 0);
    context->wiped = tally_block(copy, 1);
    return copy;
}
