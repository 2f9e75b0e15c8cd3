/* Who is interested in which names, in order of arrival: subscribers of channels, watchers of keys, blocked clients. */
#pragma once

#include "base/chain.h"
#include "memory/name_map.h"

struct roster {
    struct name_map names, pairs;
    struct chain topics;
    size_t topic_count;
};

/* A name in a database. It exists while it has a seat. */
struct roster_topic {
    struct chain link;
    struct chain seats;
    size_t seat_count;
    uint32_t db;
    struct name_entry *entry;
    struct roster_topic *namesake; /* the next with this name, in another database */
    struct chain queue_link;       /* the user's own; unlinked when the topic goes */
};

/* Lies inside what stands for one client. */
struct roster_member {
    struct chain seats;
    size_t seat_count;
    size_t bytes; /* by roster_bytes_for */
};

struct roster_seat {
    struct chain topic_link, member_link;
    struct roster_topic *topic;
    struct roster_member *member;
    struct name_entry *pair;
    bool marked; /* the user's own; false at first */
};

void roster_init(struct roster *roster, struct memory *memory, uint64_t seed);
/* All members must have left. */
void roster_destroy(struct roster *roster);
void roster_member_init(struct roster_member *member);
/* About the most that seats for these names take. */
size_t roster_bytes_for(const struct slice *names, size_t count);
/* NULL when nobody is interested. */
struct roster_topic *roster_find(const struct roster *roster, uint32_t db, struct slice name);
/* Returns the new seat, or NULL when the member has one there already. */
struct roster_seat *roster_join(struct roster *roster, struct roster_member *member, uint32_t db, struct slice name);
/* NULL when the member has none there. */
struct roster_seat *roster_find_seat(const struct roster *roster, const struct roster_member *member, uint32_t db,
                                     struct slice name);
void roster_leave(struct roster *roster, struct roster_seat *seat);
void roster_leave_all(struct roster *roster, struct roster_member *member);

static inline struct slice roster_name(const struct roster_topic *topic) {
    return topic->entry->name;
}
