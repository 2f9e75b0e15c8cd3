/* Who is interested in which names, in order of arrival: subscribers of channels, watchers of keys, blocked clients. */
#pragma once

#include "base/chain.h"
#include "memory/name_map.h"

struct client_lists {
    struct name_map names, pairs;
    struct chain lists;
    size_t list_count;
};

/* A name in a database. It exists while it has an entry. */
struct client_list {
    struct chain link;
    struct chain entries;
    size_t entry_count;
    uint32_t db;
    struct name_entry *entry;
    struct client_list *namesake; /* the next with this name, in another database */
    struct chain queue_link;      /* the user's own; unlinked when the list goes */
};

/* Lies inside what stands for one client. */
struct client_list_member {
    struct chain entries;
    size_t entry_count;
    size_t bytes; /* by client_lists_bytes_for */
};

struct client_list_entry {
    struct chain list_link, member_link;
    struct client_list *list;
    struct client_list_member *member;
    struct name_entry *pair;
    bool marked; /* the user's own; false at first */
};

void client_lists_init(struct client_lists *lists, struct memory *memory, uint64_t seed);
/* All members must have left. */
void client_lists_destroy(struct client_lists *lists);
void client_list_member_init(struct client_list_member *member);
/* About the most that entries for these names take. */
size_t client_lists_bytes_for(const struct slice *names, size_t count);
/* NULL when nobody is interested. */
struct client_list *client_lists_find(const struct client_lists *lists, uint32_t db, struct slice name);
/* Returns the new entry, or NULL when the member has one there already. */
struct client_list_entry *client_lists_join(struct client_lists *lists, struct client_list_member *member, uint32_t db,
                                            struct slice name);
/* NULL when the member has none there. */
struct client_list_entry *client_lists_find_entry(const struct client_lists *lists,
                                                  const struct client_list_member *member, uint32_t db,
                                                  struct slice name);
void client_lists_leave(struct client_lists *lists, struct client_list_entry *entry);
void client_lists_leave_all(struct client_lists *lists, struct client_list_member *member);

static inline struct slice client_list_name(const struct client_list *list) {
    return list->entry->name;
}
