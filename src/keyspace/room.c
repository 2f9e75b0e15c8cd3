/*
 * Two figures are held under the limit. What is *charged* is resident. What is *committed* is in live blocks: it leaves
 * out holes, spare pages and pending frees, which come back without any eviction.
 *
 * Once the limit has been reached, eviction keeps the committed bytes some headroom below it. A write then usually
 * takes the hole that its victim left, and upkeep has time to compact the holes that nobody wants.
 */
#include "keyspace/room.h"

#include "keyspace/expiry/expiry.h"
#include "keyspace/reclaim.h"
#include "keyspace/snapshot.h"
#include "keyspace/state.h"

enum {
    HEADROOM_SHARE = 64,
    HEADROOM_MAX_BYTES = 64 * MIB,
    /* Buffers beyond this are not paid for with keys: their clients are stalled, or dropped. */
    CHARGED_BUFFER_BYTES = 32 * KIB,
    /* Further above the limit than this, a write frees only what it needs and leaves the rest to upkeep. */
    CATCH_UP_BYTES = 256 * KIB,
    EVICTIONS_PER_STEP = 64,
};

size_t room_committed_bytes(const struct keyspace *keyspace) {
    const size_t *blocks = keyspace->usage->block_bytes;
    size_t bytes = keyspace->usage->outside_bytes + blocks[MEMORY_FIXED] + blocks[MEMORY_BLOB] + blocks[MEMORY_OBJECT] +
                   blocks[MEMORY_PAGE] + blocks[MEMORY_SEGMENT];
    return bytes - MIN(bytes, keyspace->reclaim.pending_bytes);
}

static size_t charged_bytes(const struct keyspace *keyspace) {
    size_t buffer_bytes = keyspace->usage->resident_bytes[MEMORY_BUFFER];
    return memory_used(keyspace->memory) - buffer_bytes + MIN(buffer_bytes, CHARGED_BUFFER_BYTES);
}

void room_set_limit(struct keyspace *keyspace, size_t limit_bytes) {
    keyspace->room.limit_bytes = limit_bytes;
    keyspace->room.headroom_bytes = 0;
    shadow_caches_apply_settings(keyspace);
}

size_t room_limit(const struct keyspace *keyspace) {
    return keyspace->room.limit_bytes;
}

size_t room_pending_bytes(const struct keyspace *keyspace) {
    return keyspace->reclaim.pending_bytes;
}

size_t room_free_bytes(const struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes;
    if (LIKELY(!limit_bytes))
        return SIZE_MAX;
    size_t charged = charged_bytes(keyspace), wanted = room_committed_bytes(keyspace) + keyspace->room.headroom_bytes;
    return limit_bytes - MIN(limit_bytes, MAX(charged, wanted));
}

bool room_is_exceeded(const struct keyspace *keyspace) {
    return keyspace->room.limit_bytes && memory_used(keyspace->memory) > keyspace->room.limit_bytes;
}

bool room_could_fit(const struct keyspace *keyspace, size_t bytes) {
    const struct memory_usage *usage = keyspace->usage;
    size_t limit_bytes = keyspace->room.limit_bytes;
    size_t floor_bytes =
        room_committed_bytes(keyspace) + usage->resident_bytes[MEMORY_FIXED] - usage->block_bytes[MEMORY_FIXED];
    size_t available_bytes = eviction_available_bytes(keyspace);
    floor_bytes -= MIN(floor_bytes, available_bytes);
    return !limit_bytes || (floor_bytes <= limit_bytes && bytes <= limit_bytes - floor_bytes);
}

static bool remove_keys(struct keyspace *keyspace) {
    return expiry_exact_step(keyspace) || eviction_evict(keyspace) || enforcement_unpin_step(keyspace);
}

static void commit_at_most(struct keyspace *keyspace, size_t target_bytes) {
    while (room_committed_bytes(keyspace) > target_bytes && remove_keys(keyspace)) {
    }
}

static bool recover_pages(struct keyspace *keyspace) {
    return memory_release_step(keyspace->memory) || reclaim_step(keyspace) || memory_compact_step(keyspace->memory);
}

static bool charge_at_most(struct keyspace *keyspace, size_t target_bytes) {
    commit_at_most(keyspace, target_bytes);
    while (charged_bytes(keyspace) > target_bytes) {
        if (!recover_pages(keyspace) && !remove_keys(keyspace))
            return false;
    }
    return true;
}

/* It grows with the pressure, so a limit that is only just reached costs next to no keys. Each size class in use can
   leave part of a page that compaction cannot win back. */
static void widen_headroom(struct keyspace *keyspace, size_t by_bytes) {
    const struct memory_usage *usage = keyspace->usage;
    size_t most_bytes = MIN(keyspace->room.limit_bytes / HEADROOM_SHARE, HEADROOM_MAX_BYTES) +
                        usage->classes_in_use * MEMORY_PAGE_BYTES / 2 + usage->resident_bytes[MEMORY_FIXED] -
                        usage->block_bytes[MEMORY_FIXED];
    if (keyspace->room.headroom_bytes < most_bytes)
        keyspace->room.headroom_bytes = MIN(keyspace->room.headroom_bytes + by_bytes, most_bytes);
}

static bool make_room_now(struct keyspace *keyspace, size_t bytes) {
    size_t limit_bytes = keyspace->room.limit_bytes, charged = charged_bytes(keyspace);
    if (bytes > limit_bytes)
        return false;
    while (!room_could_fit(keyspace, bytes)) {
        if (!expiry_exact_step(keyspace) && !enforcement_unpin_step(keyspace))
            return false;
    }
    uint64_t evicted_before = keyspace->stats.evicted_keys;
    if (!charge_at_most(keyspace, (charged > limit_bytes + CATCH_UP_BYTES ? charged : limit_bytes) - bytes))
        return false;
    if (keyspace->stats.evicted_keys != evicted_before || keyspace->room.headroom_bytes)
        widen_headroom(keyspace, MEMORY_PAGE_BYTES + bytes / 8);
    return true;
}

bool room_make(struct keyspace *keyspace, size_t bytes) {
    size_t limit_bytes = keyspace->room.limit_bytes;
    if (LIKELY(room_free_bytes(keyspace) >= bytes) && (bytes || !room_is_exceeded(keyspace)))
        return true;
    if ((bytes > limit_bytes || charged_bytes(keyspace) > limit_bytes - bytes) && !make_room_now(keyspace, bytes))
        return false;
    /* The write fits. It also does its share of restoring the headroom, but only a share. */
    size_t committed = room_committed_bytes(keyspace), wanted = committed + bytes + keyspace->room.headroom_bytes;
    if (wanted > limit_bytes && keyspace->room.headroom_bytes) {
        size_t share_bytes = MIN(wanted - limit_bytes, bytes + MEMORY_PAGE_BYTES / 4);
        commit_at_most(keyspace, committed - MIN(committed, share_bytes));
        widen_headroom(keyspace, bytes / 8);
    }
    return true;
}

bool room_step(struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes, used_bytes = memory_used(keyspace->memory);
    if (LIKELY(!limit_bytes || used_bytes + keyspace->room.headroom_bytes / 2 <= limit_bytes))
        return false;
    bool may_remove = !snapshot_is_congested(keyspace);
    size_t removals = 0;
    while (may_remove && removals < EVICTIONS_PER_STEP && room_committed_bytes(keyspace) > limit_bytes) {
        if (expiry_exact_step(keyspace))
            return true;
        may_remove = eviction_evict(keyspace);
        removals += may_remove;
    }
    if (removals || memory_release_step(keyspace->memory) || memory_compact_step(keyspace->memory))
        return true;
    return may_remove && !keyspace->reclaim.pending_bytes &&
           used_bytes - keyspace->usage->resident_bytes[MEMORY_BUFFER] > limit_bytes && remove_keys(keyspace);
}
