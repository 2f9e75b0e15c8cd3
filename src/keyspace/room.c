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
    SNAPSHOT_CREDIT_SHARE = 128,
    EVICTIONS_PER_STEP = 64,
    /* A small write evicts for the next few too, as a run of evictions is cheaper than one at a time. */
    AHEAD_SHARE = 256,
    AHEAD_MAX_BYTES = KIB,
    /* Work is counted in evictions. Every other step costs about as much as a step of those. */
    WORK_PER_SLICE = 8 * EVICTIONS_PER_STEP,
    /* This share of scarce addresses is kept for rounding, and for what is allocated without asking. */
    ADDRESS_MARGIN_SHARE = 8,
    /* Without a limit, this much may wait to be freed before a replayed write helps. */
    PENDING_MAX_BYTES = 64 * MIB,
};

ALWAYS_INLINE size_t room_committed_bytes(const struct keyspace *keyspace) {
    const size_t *blocks = keyspace->usage->block_bytes;
    size_t bytes = keyspace->room.lent_bytes + keyspace->usage->outside_bytes + blocks[MEMORY_FIXED] +
                   blocks[MEMORY_BLOB] + blocks[MEMORY_OBJECT] + blocks[MEMORY_PAGE] + blocks[MEMORY_SEGMENT];
    return bytes -
           MIN(bytes, keyspace->reclaim.pending_bytes + keyspace->room.uncharged_bytes + keyspace->snapshot.held_bytes);
}

/* Addresses count too, as far as they are taken beyond those that the limit leaves over. */
static size_t addresses_charged(const struct keyspace *keyspace) {
    return keyspace->usage->address_bytes - MIN(keyspace->usage->address_bytes, keyspace->room.extra_address_bytes);
}

static size_t charged_bytes(const struct keyspace *keyspace) {
    size_t buffer_bytes = keyspace->usage->resident_bytes[MEMORY_BUFFER];
    size_t bytes = memory_used(keyspace->memory) - buffer_bytes +
                   MIN(buffer_bytes, CHARGED_BUFFER_BYTES + keyspace->room.lent_bytes);
    return MAX(bytes - keyspace->room.uncharged_bytes, addresses_charged(keyspace));
}

static size_t kept_free_bytes(const struct keyspace *keyspace) {
    return keyspace->room.headroom_bytes + keyspace->room.set_aside_bytes + keyspace->compression.reserve_bytes;
}

void room_set_limit(struct keyspace *keyspace, size_t limit_bytes) {
    keyspace->room.extra_address_bytes = SIZE_MAX;
    if (memory_has_few_addresses(keyspace->memory)) {
        size_t reserved_bytes = memory_reserved_bytes(keyspace->memory);
        size_t usable_bytes = reserved_bytes - reserved_bytes / ADDRESS_MARGIN_SHARE;
        limit_bytes = limit_bytes ? MIN(limit_bytes, usable_bytes) : usable_bytes;
        keyspace->room.extra_address_bytes = usable_bytes - limit_bytes;
    }
    keyspace->room.limit_bytes = limit_bytes;
    keyspace->room.headroom_bytes = 0;
    shadow_caches_apply_settings(keyspace);
    ledger_apply_settings(keyspace);
}

void room_set_aside(struct keyspace *keyspace, size_t bytes) {
    keyspace->room.set_aside_bytes = bytes;
}

void room_set_lent(struct keyspace *keyspace, size_t bytes) {
    keyspace->room.lent_bytes = bytes;
}

size_t room_lent_bytes(const struct keyspace *keyspace) {
    return keyspace->room.lent_bytes;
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
    size_t charged = charged_bytes(keyspace), wanted = room_committed_bytes(keyspace) + kept_free_bytes(keyspace);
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

static bool spend(int64_t *work_left, int64_t cost) {
    *work_left -= cost;
    return true;
}

static bool evict(struct keyspace *keyspace) {
    bool has_evicted = eviction_evict(keyspace);
    if (UNLIKELY(keyspace->snapshot.sink))
        snapshot_review(keyspace);
    return has_evicted;
}

/* A step of what frees memory and costs no key. */
static bool spare_live_keys(struct keyspace *keyspace) {
    return expiry_exact_step(keyspace) || drops_make_room(keyspace) || compressor_make_room(keyspace);
}

/* A step of what a change to the rules has left to do. */
static bool find_more_to_evict(struct keyspace *keyspace) {
    return enforcement_unpin_step(keyspace) || ledger_count_step(keyspace);
}

static bool remove_keys(struct keyspace *keyspace, int64_t *work_left) {
    if (spare_live_keys(keyspace))
        return spend(work_left, EVICTIONS_PER_STEP);
    if (evict(keyspace))
        return spend(work_left, 1);
    return find_more_to_evict(keyspace) && spend(work_left, EVICTIONS_PER_STEP);
}

static void commit_at_most(struct keyspace *keyspace, size_t target_bytes, int64_t *work_left) {
    while (room_committed_bytes(keyspace) > target_bytes && *work_left > 0 && remove_keys(keyspace, work_left)) {
    }
}

static bool recover_pages(struct keyspace *keyspace, int64_t *work_left) {
    return (memory_release_step(keyspace->memory) || reclaim_step(keyspace) || memory_compact_step(keyspace->memory)) &&
           spend(work_left, EVICTIONS_PER_STEP);
}

/* When all that is missing is held by a snapshot. A write that cannot wait passes the limit until that is written. */
static enum room_answer await_snapshot(const struct keyspace *keyspace, size_t bytes, int64_t work_left) {
    size_t limit_bytes = keyspace->room.limit_bytes;
    bool may_wait = work_left <= WORK_PER_SLICE;
    return may_wait && charged_bytes(keyspace) + bytes > limit_bytes + limit_bytes / SNAPSHOT_CREDIT_SHARE ? ROOM_LATER
                                                                                                           : ROOM_READY;
}

bool room_awaits_snapshot(struct keyspace *keyspace, size_t bytes) {
    snapshot_review(keyspace);
    return keyspace->room.limit_bytes && keyspace->snapshot.held_bytes &&
           await_snapshot(keyspace, bytes, 0) == ROOM_LATER;
}

static enum room_answer charge_at_most(struct keyspace *keyspace, size_t target_bytes, size_t block_bytes,
                                       int64_t *work_left) {
    commit_at_most(keyspace, target_bytes, work_left);
    while (charged_bytes(keyspace) > target_bytes || !memory_can_allocate(keyspace->memory, block_bytes)) {
        if (*work_left <= 0)
            return ROOM_LATER;
        if (recover_pages(keyspace, work_left))
            continue;
        snapshot_review(keyspace);
        if (keyspace->snapshot.held_bytes && charged_bytes(keyspace) <= target_bytes + keyspace->snapshot.held_bytes &&
            memory_can_allocate(keyspace->memory, block_bytes))
            return await_snapshot(keyspace, block_bytes, *work_left);
        if (!remove_keys(keyspace, work_left))
            return ROOM_NEVER;
    }
    return ROOM_READY;
}

/* It grows with the pressure, so a limit that is only just reached costs next to no keys, and it is a share of what may
   be evicted, so that the few keys with a TTL do not pay for all the others. Each size class in use can leave part of a
   page that compaction cannot win back. */
static void widen_headroom(struct keyspace *keyspace, size_t by_bytes) {
    const struct memory_usage *usage = keyspace->usage;
    size_t most_bytes = MIN(eviction_available_bytes(keyspace) / HEADROOM_SHARE, HEADROOM_MAX_BYTES) +
                        usage->classes_in_use * MEMORY_PAGE_BYTES / 2 + usage->resident_bytes[MEMORY_FIXED] -
                        usage->block_bytes[MEMORY_FIXED];
    keyspace->room.headroom_bytes = MIN(keyspace->room.headroom_bytes + by_bytes, most_bytes);
}

static enum room_answer make_room_now(struct keyspace *keyspace, size_t bytes, int64_t *work_left) {
    size_t limit_bytes = keyspace->room.limit_bytes, charged = charged_bytes(keyspace);
    if (bytes > limit_bytes || !memory_could_allocate(keyspace->memory, bytes))
        return ROOM_NEVER;
    compressor_note_request(keyspace, bytes);
    while (!room_could_fit(keyspace, bytes)) {
        if (!spare_live_keys(keyspace) && !find_more_to_evict(keyspace) && !drops_step(keyspace))
            return ROOM_NEVER;
        if (spend(work_left, EVICTIONS_PER_STEP) && *work_left <= 0)
            return ROOM_LATER;
    }
    uint64_t evicted_before = keyspace->stats.evicted_keys;
    /* No upkeep runs during a load. */
    bool catches_up_later = !keyspace->compression.is_loading && charged > limit_bytes + CATCH_UP_BYTES &&
                            addresses_charged(keyspace) <= limit_bytes;
    enum room_answer answer =
        charge_at_most(keyspace, (catches_up_later ? charged : limit_bytes) - bytes, bytes, work_left);
    if (answer == ROOM_READY && (keyspace->stats.evicted_keys != evicted_before || keyspace->room.headroom_bytes))
        widen_headroom(keyspace, MEMORY_PAGE_BYTES + bytes / 8);
    return answer;
}

static NEVER_INLINE enum room_answer make_missing_room(struct keyspace *keyspace, size_t bytes, int64_t work_left) {
    size_t limit_bytes = keyspace->room.limit_bytes;
    bool has_addresses = memory_can_allocate(keyspace->memory, bytes);
    if (bytes > limit_bytes || charged_bytes(keyspace) > limit_bytes - bytes || !has_addresses) {
        enum room_answer answer = make_room_now(keyspace, bytes, &work_left);
        if (answer != ROOM_READY)
            return answer;
    }
    /* The write fits. It also does its share of restoring the headroom, but only a share. */
    size_t committed = room_committed_bytes(keyspace), wanted = committed + bytes + kept_free_bytes(keyspace);
    if (wanted > limit_bytes && kept_free_bytes(keyspace)) {
        size_t ahead_bytes = MIN(keyspace->room.headroom_bytes / AHEAD_SHARE, AHEAD_MAX_BYTES);
        size_t share_bytes = MIN(wanted - limit_bytes + ahead_bytes, bytes + AHEAD_MAX_BYTES);
        work_left = MIN(work_left, WORK_PER_SLICE);
        commit_at_most(keyspace, committed - MIN(committed, share_bytes), &work_left);
        widen_headroom(keyspace, (bytes + ahead_bytes) / 8);
    }
    return ROOM_READY;
}

static enum room_answer make_room(struct keyspace *keyspace, size_t bytes, int64_t work_left) {
    keyspace_end_entries(keyspace);
    if (LIKELY(room_free_bytes(keyspace) >= bytes && memory_can_allocate(keyspace->memory, bytes)) &&
        (bytes || !room_is_exceeded(keyspace)))
        return ROOM_READY;
    return make_missing_room(keyspace, bytes, work_left);
}

bool room_make(struct keyspace *keyspace, size_t bytes) {
    return make_room(keyspace, bytes, INT64_MAX) == ROOM_READY;
}

enum room_answer room_make_some(struct keyspace *keyspace, size_t bytes) {
    return make_room(keyspace, bytes, WORK_PER_SLICE);
}

void room_recover(struct keyspace *keyspace, size_t bytes) {
    keyspace_end_entries(keyspace);
    size_t limit_bytes = keyspace->room.limit_bytes;
    while (keyspace->reclaim.pending_bytes > MIN(PENDING_MAX_BYTES, limit_bytes ? limit_bytes / 8 : SIZE_MAX) &&
           reclaim_step(keyspace)) {
    }
    while (limit_bytes && room_committed_bytes(keyspace) + bytes + keyspace->compression.reserve_bytes > limit_bytes &&
           (drops_make_room(keyspace) || compressor_make_room(keyspace))) {
    }
    /* Holes are worth chasing only while they matter: data that is itself over the limit leaves some for good. */
    int64_t work_left = INT64_MAX;
    while (limit_bytes && charged_bytes(keyspace) + bytes > limit_bytes &&
           charged_bytes(keyspace) > room_committed_bytes(keyspace) + limit_bytes / HEADROOM_SHARE &&
           recover_pages(keyspace, &work_left)) {
    }
}

bool room_catch_up_with_streams(struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes;
    if (LIKELY(!keyspace->rules.departures.names.length) || !limit_bytes ||
        charged_bytes(keyspace) <= limit_bytes + CATCH_UP_BYTES || snapshot_is_congested(keyspace))
        return false;
    size_t evictions = 0;
    while (evictions < EVICTIONS_PER_STEP && room_committed_bytes(keyspace) > limit_bytes && evict(keyspace))
        evictions++;
    return evictions || recover_pages(keyspace, &(int64_t){0});
}

bool room_step(struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes, used_bytes = memory_used(keyspace->memory);
    if (LIKELY(!limit_bytes || used_bytes + keyspace->room.headroom_bytes / 2 <= limit_bytes))
        return false;
    bool may_remove = !snapshot_is_congested(keyspace);
    size_t removals = 0;
    while (may_remove && removals < EVICTIONS_PER_STEP && room_committed_bytes(keyspace) > limit_bytes) {
        if (spare_live_keys(keyspace))
            return true;
        may_remove = evict(keyspace);
        removals += may_remove;
    }
    if (removals || memory_release_step(keyspace->memory) || memory_compact_step(keyspace->memory))
        return true;
    return may_remove && !keyspace->reclaim.pending_bytes && !keyspace->snapshot.held_bytes &&
           used_bytes - keyspace->usage->resident_bytes[MEMORY_BUFFER] - keyspace->room.uncharged_bytes > limit_bytes &&
           remove_keys(keyspace, &(int64_t){0});
}
