/* What the files of sorted-set commands share. */
#pragma once

#include "commands/common/ranks.h"
#include "runtime/call.h"
#include "types/zset/zset.h"

#define ZSETS_GROUP "sorted-set"

/* How members are laid out in a reply. */
enum zsets_layout {
    ZSETS_MEMBERS,
    ZSETS_FLAT,  /* each followed by its score */
    ZSETS_PAIRS, /* each in an array with its score */
};

/* What WITHSCORES, or its absence, means in the client's protocol. */
static inline enum zsets_layout zsets_layout_for(const struct call *call, bool with_scores) {
    if (!with_scores)
        return ZSETS_MEMBERS;
    return call->out->protocol == 2 ? ZSETS_FLAT : ZSETS_PAIRS;
}

static inline size_t zsets_length_of(const struct entry *entry) {
    return entry->object ? zset_count(entry->object) : 0;
}

/* Starts at the end of `ranks` from which `direction` leads through them. */
void zsets_read(struct zset_reader *reader, const struct object *zset, struct ranks ranks,
                enum zset_direction direction);
/* Replies with an array. `zset` may be NULL when there are no ranks. */
void zsets_reply(struct call *call, const struct object *zset, struct ranks ranks, enum zset_direction direction,
                 enum zsets_layout layout);
/* Removes at least one member, and announces it. */
void zsets_remove(struct call *call, struct entry *entry, struct ranks ranks, const char *event);
