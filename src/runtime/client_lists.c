#include "runtime/client_lists.h"

/* The name of an entry in `pairs`. */
struct pair {
    const struct client_list *list;
    const struct client_list_member *member;
};

static struct slice pair_name(const struct pair *pair) {
    return (struct slice){(const char *)pair, sizeof *pair};
}

void client_lists_init(struct client_lists *lists, struct memory *memory, uint64_t seed) {
    name_map_init(&lists->names, memory, seed);
    name_map_init(&lists->pairs, memory, seed);
    chain_init(&lists->lists);
    lists->list_count = 0;
}

void client_lists_destroy(struct client_lists *lists) {
    CHECK(lists->list_count == 0);
    name_map_clear(&lists->names);
    name_map_clear(&lists->pairs);
}

void client_list_member_init(struct client_list_member *member) {
    chain_init(&member->entries);
    member->entry_count = member->bytes = 0;
}

size_t client_lists_bytes_for(const struct slice *names, size_t count) {
    size_t bytes = count * (sizeof(struct client_list) + sizeof(struct client_list_entry) + sizeof(struct pair) +
                            2 * (sizeof(struct name_entry) + sizeof(void *)));
    for (size_t i = 0; i < count; i++)
        bytes += names[i].length;
    return bytes;
}

static struct client_list *list_in(const struct name_entry *entry, uint32_t db) {
    struct client_list *list = entry ? entry->value : NULL;
    while (list && list->db != db)
        list = list->namesake;
    return list;
}

struct client_list *client_lists_find(const struct client_lists *lists, uint32_t db, struct slice name) {
    return lists->list_count ? list_in(name_map_find(&lists->names, name), db) : NULL;
}

static struct client_list *add_list(struct client_lists *lists, uint32_t db, struct slice name) {
    struct name_entry *entry = name_map_add(&lists->names, name);
    struct client_list *list = list_in(entry, db);
    if (list)
        return list;
    list = memory_allocate(lists->names.memory, MEMORY_FIXED, sizeof *list);
    *list = (struct client_list){.db = db, .entry = entry, .namesake = entry->value};
    entry->value = list;
    chain_init(&list->entries);
    chain_append(&lists->lists, &list->link);
    lists->list_count++;
    return list;
}

static void remove_list(struct client_lists *lists, struct client_list *list) {
    struct client_list *earlier = list->entry->value;
    if (earlier != list) {
        while (earlier->namesake != list)
            earlier = earlier->namesake;
        earlier->namesake = list->namesake;
    } else if (list->namesake) {
        list->entry->value = list->namesake;
    } else {
        name_map_remove(&lists->names, list->entry);
    }
    chain_remove(&list->link);
    chain_remove(&list->queue_link);
    lists->list_count--;
    memory_free(lists->names.memory, list);
}

struct client_list_entry *client_lists_join(struct client_lists *lists, struct client_list_member *member, uint32_t db,
                                            struct slice name) {
    struct client_list *list = add_list(lists, db, name);
    struct name_entry *pair = name_map_add(&lists->pairs, pair_name(&(struct pair){list, member}));
    if (pair->value)
        return NULL;
    struct client_list_entry *entry = memory_allocate(lists->names.memory, MEMORY_FIXED, sizeof *entry);
    *entry = (struct client_list_entry){.list = list, .member = member, .pair = pair};
    pair->value = entry;
    chain_append(&list->entries, &entry->list_link);
    chain_append(&member->entries, &entry->member_link);
    list->entry_count++;
    member->entry_count++;
    member->bytes += client_lists_bytes_for(&name, 1);
    return entry;
}

struct client_list_entry *client_lists_find_entry(const struct client_lists *lists,
                                                  const struct client_list_member *member, uint32_t db,
                                                  struct slice name) {
    struct pair wanted = {client_lists_find(lists, db, name), member};
    const struct name_entry *pair = name_map_find(&lists->pairs, pair_name(&wanted));
    return pair ? pair->value : NULL;
}

void client_lists_leave(struct client_lists *lists, struct client_list_entry *entry) {
    chain_remove(&entry->list_link);
    chain_remove(&entry->member_link);
    name_map_remove(&lists->pairs, entry->pair);
    entry->member->entry_count--;
    entry->member->bytes -= client_lists_bytes_for(&entry->list->entry->name, 1);
    if (--entry->list->entry_count == 0)
        remove_list(lists, entry->list);
    memory_free(lists->names.memory, entry);
}

void client_lists_leave_all(struct client_lists *lists, struct client_list_member *member) {
    CHAIN_EACH (link, &member->entries)
        client_lists_leave(lists, CONTAINER_OF(link, struct client_list_entry, member_link));
}
