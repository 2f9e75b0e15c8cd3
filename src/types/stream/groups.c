#include "types/stream/groups.h"

const struct stream_group *stream_group_find(const struct pages *stream, struct slice name) {
    uint32_t page = stream_names_find(stream, &stream_root(stream)->groups, name);
    return page ? pages_read(stream, page) : NULL;
}

struct stream_group *stream_group_find_to_write(struct pages *stream, struct slice name) {
    uint32_t page = stream_names_find(stream, &stream_root(stream)->groups, name);
    return page ? pages_write(stream, page) : NULL;
}

const struct stream_consumer *stream_consumer_find(const struct pages *stream, const struct stream_group *group,
                                                   struct slice name) {
    uint32_t page = stream_names_find(stream, &group->consumers, name);
    return page ? pages_read(stream, page) : NULL;
}

const struct stream_pending *stream_pending_find(const struct pages *stream, const struct stream_group *group,
                                                 struct stream_id id) {
    struct stream_spot spot;
    return stream_tree_find(stream, &group->pending, &id, &spot);
}

struct stream_group *stream_group_create(struct pages *stream, struct slice name, struct stream_id last_id,
                                         int64_t entries_read) {
    struct stream_group group = {.named = {.size = sizeof group, .tree_count = 3},
                                 .pending.shape = STREAM_TREE_PENDING,
                                 .by_age.shape = STREAM_TREE_TRIPLES,
                                 .consumers.shape = STREAM_TREE_NAMES,
                                 .last_id = last_id,
                                 .entries_read = entries_read};
    return stream_names_add(stream, &stream_writable_root(stream)->groups, name, &group);
}

struct stream_consumer *stream_consumer_create(struct pages *stream, struct stream_group *group, struct slice name,
                                               int64_t now_ms) {
    struct stream_consumer consumer = {.named = {.size = sizeof consumer, .tree_count = 1},
                                       .pending.shape = STREAM_TREE_IDS,
                                       .seen_ms = now_ms,
                                       .active_ms = STREAM_NEVER_ACTIVE,
                                       .group = group->named.page};
    return stream_names_add(stream, &group->consumers, name, &consumer);
}

void stream_group_destroy(struct pages *stream, struct stream_group *group) {
    if (group->released_count)
        stream_writable_extras(stream)->released_count -= group->released_count;
    stream_names_remove(stream, &stream_writable_root(stream)->groups, group->named.page);
}

void stream_consumer_destroy(struct pages *stream, struct stream_group *group, struct stream_consumer *consumer) {
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_id, id, stream, &consumer->pending, &spot) {
        struct stream_aged aged = {stream_pending_find(stream, group, *id)->age, *id};
        stream_tree_remove(stream, &group->by_age, &aged);
        stream_tree_remove(stream, &group->pending, id);
    }
    stream_names_remove(stream, &group->consumers, consumer->named.page);
}

static struct stream_tree *pending_of(struct pages *stream, uint64_t consumer) {
    return &((struct stream_consumer *)pages_write(stream, (uint32_t)consumer))->pending;
}

/* Both keep all but the group's own tree by ID. */
static void link_pending(struct pages *stream, struct stream_group *group, const struct stream_pending *pending) {
    stream_tree_insert(stream, &group->by_age, &(struct stream_aged){pending->age, pending->id});
    if (pending->consumer) {
        stream_tree_insert(stream, pending_of(stream, pending->consumer), &pending->id);
    } else if (pending->age < STREAM_AGE_OF_EPOCH) {
        group->released_count++;
        stream_writable_extras(stream)->released_count++;
    }
}

static void unlink_pending(struct pages *stream, struct stream_group *group, const struct stream_pending *pending) {
    stream_tree_remove(stream, &group->by_age, &(struct stream_aged){pending->age, pending->id});
    if (pending->consumer) {
        stream_tree_remove(stream, pending_of(stream, pending->consumer), &pending->id);
    } else if (pending->age < STREAM_AGE_OF_EPOCH) {
        group->released_count--;
        stream_writable_extras(stream)->released_count--;
    }
}

static void put_pending(struct pages *stream, struct stream_group *group, const struct stream_pending *pending) {
    if (!stream_tree_insert(stream, &group->pending, pending)) {
        struct stream_spot spot;
        unlink_pending(stream, group, stream_tree_find(stream, &group->pending, &pending->id, &spot));
        *(struct stream_pending *)stream_tree_write(stream, &group->pending, spot) = *pending;
    }
    link_pending(stream, group, pending);
}

void stream_pending_assign(struct pages *stream, struct stream_group *group, struct stream_consumer *consumer,
                           struct stream_id id, int64_t time_ms, uint64_t deliveries) {
    uint64_t age = STREAM_AGE_OF_EPOCH + (uint64_t)MAX(time_ms, 0);
    put_pending(stream, group,
                &(struct stream_pending){id, age, deliveries, consumer ? consumer->named.page : NO_PAGE});
}

void stream_pending_release(struct pages *stream, struct stream_group *group, struct stream_id id,
                            uint64_t deliveries) {
    put_pending(stream, group, &(struct stream_pending){id, group->releases++, deliveries, NO_PAGE});
}

bool stream_pending_adopt(struct pages *stream, struct stream_group *group, struct stream_consumer *consumer,
                          struct stream_id id) {
    struct stream_spot spot;
    const struct stream_pending *pending = stream_tree_find(stream, &group->pending, &id, &spot);
    if (!pending || pending->consumer || pending->age < STREAM_AGE_OF_EPOCH)
        return false;
    if (!consumer) {
        stream_pending_release(stream, group, id, pending->deliveries);
        return true;
    }
    ((struct stream_pending *)stream_tree_write(stream, &group->pending, spot))->consumer = consumer->named.page;
    return stream_tree_insert(stream, &consumer->pending, &id);
}

bool stream_pending_remove(struct pages *stream, struct stream_group *group, struct stream_id id) {
    const struct stream_pending *pending = stream_pending_find(stream, group, id);
    if (!pending)
        return false;
    unlink_pending(stream, group, pending);
    return stream_tree_remove(stream, &group->pending, &id);
}

static bool has_deletions_from(const struct pages *stream, struct stream_id id) {
    struct stream_id deleted = stream_root(stream)->max_deleted_id;
    return stream->count && !stream_id_equal(deleted, STREAM_ID_MIN) && !stream_id_before(deleted, id);
}

int64_t stream_entries_up_to(const struct pages *stream, struct stream_id id) {
    const struct stream_root *root = stream_root(stream);
    int64_t added = (int64_t)root->entries_added;
    if (!added || (!stream->count && !stream_id_before(root->last_id, id)))
        return added;
    if (!stream_id_equal(id, STREAM_ID_MIN) && stream_id_before(id, root->max_deleted_id))
        return STREAM_ENTRIES_READ_UNKNOWN;
    if (!stream_id_before(id, root->last_id))
        return stream_id_equal(id, root->last_id) ? added : STREAM_ENTRIES_READ_UNKNOWN;
    if (has_deletions_from(stream, root->first_id) || stream_id_before(root->first_id, id))
        return STREAM_ENTRIES_READ_UNKNOWN;
    return (int64_t)(root->entries_added - stream->count + stream_id_equal(id, root->first_id));
}

static bool is_count_good(const struct pages *stream, const struct stream_group *group) {
    return group->entries_read != STREAM_ENTRIES_READ_UNKNOWN &&
           !stream_id_before(group->last_id, stream_root(stream)->first_id) &&
           !has_deletions_from(stream, group->last_id);
}

static void advance(const struct pages *stream, struct stream_group *group, struct stream_id id, uint64_t count) {
    if (is_count_good(stream, group))
        group->entries_read += (int64_t)MIN(count, (uint64_t)(INT64_MAX - group->entries_read));
    else if (stream_root(stream)->entries_added)
        group->entries_read = stream_entries_up_to(stream, id);
    group->last_id = id;
}

void stream_group_advance(const struct pages *stream, struct stream_group *group, struct stream_id first,
                          struct stream_id last, uint64_t count) {
    advance(stream, group, first, 1);
    if (count > 1)
        advance(stream, group, last, count - 1);
}

bool stream_group_lag(const struct pages *stream, const struct stream_group *group, int64_t *lag) {
    const struct stream_root *root = stream_root(stream);
    bool is_before_all =
        stream_id_before(group->last_id, root->first_id) && stream_id_before(root->max_deleted_id, root->first_id);
    if (!root->entries_added || !stream->count || is_before_all) {
        *lag = root->entries_added ? (int64_t)stream->count : 0;
        return true;
    }
    bool is_known = group->entries_read != STREAM_ENTRIES_READ_UNKNOWN && !has_deletions_from(stream, group->last_id);
    int64_t read = is_known ? group->entries_read : stream_entries_up_to(stream, group->last_id);
    *lag = (int64_t)(root->entries_added - (uint64_t)read);
    return read != STREAM_ENTRIES_READ_UNKNOWN;
}

bool stream_is_referenced(const struct pages *stream, struct stream_id id) {
    struct stream_spot spot;
    STREAM_TREE_EACH (struct stream_name_link, link, stream, &stream_root(stream)->groups, &spot) {
        const struct stream_group *group = pages_read(stream, (uint32_t)link->page);
        if (stream_id_before(group->last_id, id) || stream_pending_find(stream, group, id))
            return true;
    }
    return false;
}

struct stream_progress stream_progress(const struct pages *stream) {
    struct stream_progress progress = {STREAM_ID_MAX, STREAM_ID_MAX};
    struct stream_spot spot, pending_spot;
    STREAM_TREE_EACH (struct stream_name_link, link, stream, &stream_root(stream)->groups, &spot) {
        const struct stream_group *group = pages_read(stream, (uint32_t)link->page);
        if (stream_id_before(group->last_id, progress.read))
            progress.read = group->last_id;
        /* One that is pending for an entry that has been trimmed holds nothing back. */
        const struct stream_pending *first =
            stream_tree_seek(stream, &group->pending, &stream_root(stream)->first_id, SEEK_AT_OR_AFTER, &pending_spot);
        if (first && !stream_id_before(progress.acknowledged, first->id)) {
            progress.acknowledged = first->id;
            stream_id_decrement(&progress.acknowledged);
        }
    }
    if (stream_id_before(progress.read, progress.acknowledged))
        progress.acknowledged = progress.read;
    return progress;
}
