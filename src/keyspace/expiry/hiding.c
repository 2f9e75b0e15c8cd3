#include "keyspace/expiry/hiding.h"

#include "keyspace/state.h"
#include "types/members/members.h"

/* Each is followed by its name. A key's record comes before those of its members. */
struct hidden_name {
    size_t length;
    int64_t deadline_ms;
    double score;
    size_t member_count; /* of a key */
    uint32_t db;
};

static void append(struct buffer *hidden, struct hidden_name record, struct slice name) {
    record.length = name.length;
    buffer_append(hidden, &record, sizeof record);
    buffer_append(hidden, name.data, name.length);
}

static struct slice take(struct slice *rest, struct hidden_name *record) {
    memcpy(record, rest->data, sizeof *record);
    struct slice name = {rest->data + sizeof *record, record->length};
    *rest = (struct slice){name.data + name.length, rest->length - sizeof *record - name.length};
    return name;
}

static void keep_member(void *hidden, const struct element *element) {
    append(hidden, (struct hidden_name){.deadline_ms = element->deadline_ms, .score = element->score}, element->member);
}

void hiding_take_due_members(struct keyspace *keyspace, struct entry *entry, struct buffer *hidden) {
    int64_t now_ms = keyspace->time.due_before_ms;
    size_t count = members_count_due(entry->object, now_ms, SIZE_MAX);
    /* A key whose members are all due is hidden whole. */
    if (!count || members_check_all_due(entry->object, now_ms))
        return;
    struct table *table = keyspace->tables[entry->db];
    snapshot_preserve(keyspace, table, entry->position);
    struct footprint before = table_footprint(table, entry->object);
    append(hidden, (struct hidden_name){.member_count = count, .db = entry->db}, entry->key);
    while (count--)
        members_remove_earliest(keyspace->memory, &entry->object, keep_member, hidden);
    table_replace(table, &entry->position, entry->object, &before);
}

void hiding_put_back(struct keyspace *keyspace, struct buffer *hidden) {
    for (struct slice rest = buffer_slice(hidden); rest.length;) {
        struct hidden_name key, member;
        struct entry entry;
        struct slice name = take(&rest, &key);
        CHECK(keyspace_find(keyspace, key.db, name, FIND_QUIETLY, &entry));
        struct table *table = keyspace->tables[key.db];
        struct footprint before = table_footprint(table, entry.object);
        while (key.member_count--) {
            name = take(&rest, &member);
            members_add(keyspace->memory, &entry.object,
                        &(struct element){name, SLICE(""), member.deadline_ms, member.score});
        }
        table_replace(table, &entry.position, entry.object, &before);
    }
    buffer_free(hidden);
}
