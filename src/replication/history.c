#include "replication/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "keyspace/room.h"
#include "keyspace/settings.h"
#include "replication/audience.h"
#include "runtime/execution.h"
#include "runtime/sharding.h"

enum {
    BACKLOG_MIN_BYTES = 16 * KIB,
    /* It takes at most this share of maxmemory, whatever the option says. */
    BACKLOG_SHARE = 4,
};

void history_draw_id(char id[ID_LENGTH + 1]) {
    snprintf(id, ID_LENGTH + 1, "%016" PRIx64 "%016" PRIx64 "%08" PRIx32, random_seed(), random_seed(),
             (uint32_t)random_seed());
}

static void record(struct effect_sink *sink, const struct effect *effect) {
    struct replication *replication = CONTAINER_OF(sink, struct replication, history.sink);
    struct history *history = &replication->history;
    if (effect->log_only)
        return;
    audience_write(replication, effect);
    backlog_note_fresh(&history->backlog);
    if (replication->instance->execution)
        replication->instance->execution->caller->last_offset = replication_offset(replication);
}

void history_signal(struct replication *replication, const struct slice *argv, size_t argc) {
    /* The heir of a manual failover waits for one exact offset. */
    if (replication->instance->sharding && replication->instance->sharding->holds_writes)
        return;
    CHECK(!replication->instance->execution && !replication->instance->is_replica && history_is_open(replication));
    record(&replication->history.sink, &(struct effect){.db = EFFECT_ANY_DB, .argv = argv, .argc = argc});
}

void history_describe(const struct replication *replication, struct rdb_position *position) {
    const struct history *history = &replication->history;
    if (!history_is_open(replication))
        return;
    *position = (struct rdb_position){.offset = replication_offset(replication),
                                      .stream_db = history->applier ? history->applier->db : MAX(history->db, 0)};
    memcpy(position->id, history->id, sizeof position->id);
}

static void describe(struct position_source *source, struct rdb_position *position) {
    history_describe(CONTAINER_OF(source, struct replication, history.source), position);
}

static void forget_parent(struct history *history) {
    memset(history->parent_id, '0', ID_LENGTH);
    history->parent_end = -1;
}

void history_init(struct replication *replication) {
    struct history *history = &replication->history;
    *history = (struct history){.db = EFFECT_ANY_DB, .sink.write = record, .source.describe = describe};
    backlog_init(&history->backlog, replication->instance->memory);
    history_draw_id(history->id);
    forget_parent(history);
    persistence_set_position_source(replication->persistence, &history->source);
}

bool history_is_open(const struct replication *replication) {
    return replication->history.backlog.ring;
}

void history_follow_role(struct replication *replication) {
    struct history *history = &replication->history;
    bool records = history_is_open(replication) && !replication->instance->is_replica;
    if (records == chain_is_linked(&history->sink.link))
        return;
    if (records) {
        history->db = EFFECT_ANY_DB;
        effects_attach(replication->instance->effects, &history->sink);
    } else {
        effects_detach(replication->instance->effects, &history->sink);
    }
}

void history_open(struct replication *replication) {
    size_t bytes = (size_t)replication->settings.backlog_bytes;
    size_t limit_bytes = room_limit(replication->instance->keyspace);
    if (limit_bytes)
        bytes = MIN(bytes, limit_bytes / BACKLOG_SHARE);
    backlog_set_capacity(&replication->history.backlog, MAX(bytes, BACKLOG_MIN_BYTES));
    history_follow_role(replication);
}

void history_close(struct replication *replication) {
    struct history *history = &replication->history;
    CHECK(chain_is_empty(&history->backlog.readers));
    backlog_set_capacity(&history->backlog, 0);
    audience_reset(replication);
    history_draw_id(history->id);
    forget_parent(history);
    history_follow_role(replication);
}

void history_adopt(struct replication *replication, const struct rdb_position *position) {
    struct history *history = &replication->history;
    memcpy(history->id, position->id, sizeof history->id);
    forget_parent(history);
    history->db = position->stream_db;
    backlog_restart(&history->backlog, position->offset);
    history_open(replication);
}

void history_branch(struct replication *replication, const char *id) {
    struct history *history = &replication->history;
    memcpy(history->parent_id, history->id, sizeof history->id);
    history->parent_end = replication_offset(replication);
    if (id)
        memcpy(history->id, id, ID_LENGTH);
    else
        history_draw_id(history->id);
}

static bool is_sound(const struct replication *replication, const struct rdb_position *position) {
    return strspn(position->id, "0123456789abcdef") == ID_LENGTH && position->offset >= 0 &&
           position->offset < INT64_MAX / 2 && position->stream_db >= 0 &&
           position->stream_db < keyspace_settings(replication->instance->keyspace)->databases;
}

void history_resume(struct replication *replication) {
    const struct rdb_position *position = persistence_loaded_position(replication->persistence);
    const struct keyspace_stats *stats = keyspace_stats(replication->instance->keyspace);
    /* No replica would hear of keys that have gone since the load. */
    if (!is_sound(replication, position) || stats->expired_keys || stats->expired_fields || stats->evicted_keys)
        return;
    history_adopt(replication, position);
    /* The last run may have gone on after the snapshot, so its id is not ours to write under. */
    if (!replication->instance->is_replica)
        history_branch(replication, NULL);
}

bool history_includes(const struct replication *replication, struct slice id, int64_t offset) {
    const struct history *history = &replication->history;
    return slice_is(id, history->id) || (slice_is(id, history->parent_id) && offset <= history->parent_end);
}
