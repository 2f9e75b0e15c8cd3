/*
 * A stream's consumer groups, their consumers, and the entries that were delivered and not yet acknowledged.
 *
 * A pending entry is in its group's tree by ID, in a second one by age, and in its consumer's. One that was released
 * by XNACK has no consumer, and counts as older than any other. Times are Unix milliseconds.
 */
#pragma once

#include "types/stream/names.h"

#define STREAM_ENTRIES_READ_UNKNOWN INT64_C(-1)
#define STREAM_NEVER_ACTIVE INT64_C(-1)

struct stream_group {
    struct stream_named named;
    struct stream_tree pending, by_age, consumers;
    struct stream_id last_id;
    int64_t entries_read;
    uint64_t released_count, releases;
};

struct stream_consumer {
    struct stream_named named;
    struct stream_tree pending;
    int64_t seen_ms, active_ms;
    uint32_t group;
};

struct stream_pending {
    struct stream_id id;
    uint64_t age; /* its key in `by_age`: see stream_age_to_time */
    uint64_t deliveries;
    uint64_t consumer; /* a page, or NO_PAGE */
};

struct stream_aged {
    uint64_t age;
    struct stream_id id;
};

/* Ages from this one on are times, and those below it are the order of release. */
#define STREAM_AGE_OF_EPOCH (UINT64_C(1) << 63)

/* 0 for one that was released. */
static inline int64_t stream_age_to_time(uint64_t age) {
    return age < STREAM_AGE_OF_EPOCH ? 0 : (int64_t)(age - STREAM_AGE_OF_EPOCH);
}

/* These return NULL when there is none. A pointer for writing lasts until the thing is removed or the command ends. */
const struct stream_group *stream_group_find(const struct pages *stream, struct slice name);
struct stream_group *stream_group_find_to_write(struct pages *stream, struct slice name);
const struct stream_consumer *stream_consumer_find(const struct pages *stream, const struct stream_group *group,
                                                   struct slice name);
const struct stream_pending *stream_pending_find(const struct pages *stream, const struct stream_group *group,
                                                 struct stream_id id);

/* For names that are not taken. */
struct stream_group *stream_group_create(struct pages *stream, struct slice name, struct stream_id last_id,
                                         int64_t entries_read);
struct stream_consumer *stream_consumer_create(struct pages *stream, struct stream_group *group, struct slice name,
                                               int64_t now_ms);
/* Both drop the pending entries too, and leave garbage. */
void stream_group_destroy(struct pages *stream, struct stream_group *group);
void stream_consumer_destroy(struct pages *stream, struct stream_group *group, struct stream_consumer *consumer);

/* Both make the entry pending if it is not. `consumer` is NULL only while loading, until stream_pending_adopt. */
void stream_pending_assign(struct pages *stream, struct stream_group *group, struct stream_consumer *consumer,
                           struct stream_id id, int64_t time_ms, uint64_t deliveries);
void stream_pending_release(struct pages *stream, struct stream_group *group, struct stream_id id, uint64_t deliveries);
/* For loading. False unless the entry is pending, and has neither a consumer nor been released. */
bool stream_pending_adopt(struct pages *stream, struct stream_group *group, struct stream_consumer *consumer,
                          struct stream_id id);
/* False when it was not pending. */
bool stream_pending_remove(struct pages *stream, struct stream_group *group, struct stream_id id);

/* How many entries were ever added up to `id`. That is known only at the stream's two ends. */
int64_t stream_entries_up_to(const struct pages *stream, struct stream_id id);
/* Moves the group past the next `count` entries, from `first` to `last`. */
void stream_group_advance(const struct pages *stream, struct stream_group *group, struct stream_id first,
                          struct stream_id last, uint64_t count);
/* How many entries it has yet to be given, as Redis reckons it. False when deletions have made that unknown. */
bool stream_group_lag(const struct pages *stream, const struct stream_group *group, int64_t *lag);

/* Whether some group has yet to read or to acknowledge this ID. */
bool stream_is_referenced(const struct pages *stream, struct stream_id id);
/* Every group has read the entries up to `read`, and acknowledged those up to `acknowledged`. */
struct stream_progress {
    struct stream_id read, acknowledged;
};
struct stream_progress stream_progress(const struct pages *stream);
