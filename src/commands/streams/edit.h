/*
 * One command's change to one stream, and its effects.
 *
 * Effects say what happened, in commands that Redis 7.0 has: XCLAIM for each delivery, XACK for each pending entry that
 * went, XDEL and an exact XTRIM for entries. They do not depend on the clock, nor on where nodes begin.
 */
#pragma once

#include "commands/streams/state.h"
#include "types/stream/groups.h"
#include "types/stream/stream.h"

enum {
    EDIT_BATCH_IDS = 64
};

/* Like changes to several IDs go as one effect. */
struct id_batch {
    enum {
        BATCH_CLAIM,
        BATCH_ACKNOWLEDGE,
        BATCH_DELETE
    } kind;
    uint32_t group;
    int64_t time_ms;
    uint64_t deliveries;
    size_t count;
    struct stream_id ids[EDIT_BATCH_IDS];
};

struct stream_edit {
    struct call *call;
    struct entry *entry;
    struct pages *stream;
    struct stream_group *group;
    struct stream_consumer *consumer;
    int64_t now_ms;
    bool has_followers, has_new_consumer;
    uint64_t deleted_count;
    struct id_batch batch;
};

/* Unix time. */
int64_t streams_now_ms(const struct keyspace *keyspace);
struct stream_node_limits streams_node_limits(const struct streams *streams);

/* Creates the stream if it is absent. No other key may be found until edit_end. */
void edit_begin(struct stream_edit *edit, struct call *call, struct entry *entry);
/* Announces a new consumer and deleted entries, and then `event` unless that is NULL. */
void edit_end(struct stream_edit *edit, const char *event);
/* Sends an effect, after those that wait in the batch. */
void edit_propagate(struct stream_edit *edit, const struct slice *argv, size_t argc);
/* The same for one with an option that only Redis 8 has. */
void edit_propagate_newer(struct stream_edit *edit, const struct slice *argv, size_t argc);

/* The group must exist. */
void edit_select_group(struct stream_edit *edit, struct slice name);
/* Of that group. It is created if need be, and has been seen now. */
void edit_select_consumer(struct stream_edit *edit, struct slice name);
/* Call when the group's last ID has changed. */
void edit_note_position(struct stream_edit *edit);
/* Makes the entry pending for the consumer. */
void edit_assign(struct stream_edit *edit, struct stream_id id, int64_t time_ms, uint64_t deliveries);
/* These two return whether there was anything to remove. */
bool edit_acknowledge(struct stream_edit *edit, struct stream_group *group, struct stream_id id);
bool edit_delete(struct stream_edit *edit, struct stream_id id);

/* A count of deliveries stops at the highest that a reply can give. */
static inline uint64_t one_more_delivery(uint64_t deliveries) {
    return deliveries + (deliveries < INT64_MAX);
}
