#include "commands/roster.h"

/* The name of a seat in `pairs`. */
struct pair {
    const struct roster_topic *topic;
    const struct roster_member *member;
};

static struct slice pair_name(const struct pair *pair) {
    return (struct slice){(const char *)pair, sizeof *pair};
}

void roster_init(struct roster *roster, struct memory *memory, uint64_t seed) {
    name_map_init(&roster->names, memory, seed);
    name_map_init(&roster->pairs, memory, seed);
    chain_init(&roster->topics);
    roster->topic_count = 0;
}

void roster_destroy(struct roster *roster) {
    CHECK(roster->topic_count == 0);
    name_map_clear(&roster->names);
    name_map_clear(&roster->pairs);
}

void roster_member_init(struct roster_member *member) {
    chain_init(&member->seats);
    member->seat_count = member->bytes = 0;
}

size_t roster_bytes_for(const struct slice *names, size_t count) {
    size_t bytes = count * (sizeof(struct roster_topic) + sizeof(struct roster_seat) + sizeof(struct pair) +
                            2 * (sizeof(struct name_entry) + sizeof(void *)));
    for (size_t i = 0; i < count; i++)
        bytes += names[i].length;
    return bytes;
}

static struct roster_topic *topic_in(const struct name_entry *entry, uint32_t db) {
    struct roster_topic *topic = entry ? entry->value : NULL;
    while (topic && topic->db != db)
        topic = topic->namesake;
    return topic;
}

struct roster_topic *roster_find(const struct roster *roster, uint32_t db, struct slice name) {
    return roster->topic_count ? topic_in(name_map_find(&roster->names, name), db) : NULL;
}

static struct roster_topic *add_topic(struct roster *roster, uint32_t db, struct slice name) {
    struct name_entry *entry = name_map_add(&roster->names, name);
    struct roster_topic *topic = topic_in(entry, db);
    if (topic)
        return topic;
    topic = memory_allocate(roster->names.memory, MEMORY_FIXED, sizeof *topic);
    *topic = (struct roster_topic){.db = db, .entry = entry, .namesake = entry->value};
    entry->value = topic;
    chain_init(&topic->seats);
    chain_append(&roster->topics, &topic->link);
    roster->topic_count++;
    return topic;
}

static void remove_topic(struct roster *roster, struct roster_topic *topic) {
    struct roster_topic *earlier = topic->entry->value;
    if (earlier != topic) {
        while (earlier->namesake != topic)
            earlier = earlier->namesake;
        earlier->namesake = topic->namesake;
    } else if (topic->namesake) {
        topic->entry->value = topic->namesake;
    } else {
        name_map_remove(&roster->names, topic->entry);
    }
    chain_remove(&topic->link);
    chain_remove(&topic->queue_link);
    roster->topic_count--;
    memory_free(roster->names.memory, topic);
}

struct roster_seat *roster_join(struct roster *roster, struct roster_member *member, uint32_t db, struct slice name) {
    struct roster_topic *topic = add_topic(roster, db, name);
    struct name_entry *pair = name_map_add(&roster->pairs, pair_name(&(struct pair){topic, member}));
    if (pair->value)
        return NULL;
    struct roster_seat *seat = memory_allocate(roster->names.memory, MEMORY_FIXED, sizeof *seat);
    *seat = (struct roster_seat){.topic = topic, .member = member, .pair = pair};
    pair->value = seat;
    chain_append(&topic->seats, &seat->topic_link);
    chain_append(&member->seats, &seat->member_link);
    topic->seat_count++;
    member->seat_count++;
    member->bytes += roster_bytes_for(&name, 1);
    return seat;
}

struct roster_seat *roster_find_seat(const struct roster *roster, const struct roster_member *member, uint32_t db,
                                     struct slice name) {
    struct pair wanted = {roster_find(roster, db, name), member};
    const struct name_entry *pair = name_map_find(&roster->pairs, pair_name(&wanted));
    return pair ? pair->value : NULL;
}

void roster_leave(struct roster *roster, struct roster_seat *seat) {
    chain_remove(&seat->topic_link);
    chain_remove(&seat->member_link);
    name_map_remove(&roster->pairs, seat->pair);
    seat->member->seat_count--;
    seat->member->bytes -= roster_bytes_for(&seat->topic->entry->name, 1);
    if (--seat->topic->seat_count == 0)
        remove_topic(roster, seat->topic);
    memory_free(roster->names.memory, seat);
}

void roster_leave_all(struct roster *roster, struct roster_member *member) {
    CHAIN_EACH (link, &member->seats)
        roster_leave(roster, CONTAINER_OF(link, struct roster_seat, member_link));
}
