#include "keyspace/eviction/shadow_caches.h"

#include "keyspace/eviction/metadata.h"
#include "types/value.h"

enum {
    SLOTS = 4096,
    KEYS_MAX = SLOTS * 3 / 4,
    ALL_POINTS = (1 << CAPACITY_POINTS) - 1,
    CANDIDATES = 6,
    EVICTIONS_AT_ONCE = 64,
    ADMISSIONS_PER_PURGE = 128,
    MARK_PERIOD_MS = 10000,
    FADING_READS = 1 << 17, /* of the sample: at this many, all counts are halved */
};

/* One key in 32 at most, which bounds the cost to a small cache. */
#define HASH_BOUND_MAX (UINT64_C(1) << 59)

struct sampled_key {
    uint64_t hash;
    int64_t deadline_ms; /* the real key's */
    /* A TTL runs from when a shadow cache last missed the key, so its deadline there is later or earlier by this much.
     */
    int32_t shifts_ms[CAPACITY_POINTS];
    int32_t ttl_ms;
    uint32_t use, bytes;
    uint32_t db;
    uint8_t holders;    /* a bit for each shadow cache that has the key; 0 in an empty slot */
    bool awaits_refill; /* the real cache missed it, so the next write is part of that same use */
};

/* All the shadow caches share one table, with linear probing. */
struct key_sample {
    size_t count;
    int64_t earliest_deadline_ms; /* a lower bound */
    size_t admissions;            /* since the last purge */
    struct shadow_cache {
        size_t bytes, hand;
        uint64_t held[SLOTS / 64];
    } shadow_caches[CAPACITY_POINTS];
    struct sampled_key keys[SLOTS];
};

static size_t home_of(uint64_t hash) {
    return hash % SLOTS;
}

/* Its slot, or the empty one where it would go. */
static struct sampled_key *find(struct key_sample *sample, uint64_t hash, uint32_t db) {
    for (size_t slot = home_of(hash);; slot = (slot + 1) % SLOTS) {
        struct sampled_key *key = &sample->keys[slot];
        if (!key->holders || (key->hash == hash && key->db == db))
            return key;
    }
}

static void set_holders(struct key_sample *sample, struct sampled_key *key, unsigned holders) {
    size_t slot = (size_t)(key - sample->keys);
    for (unsigned changed = key->holders ^ holders; changed; changed &= changed - 1) {
        unsigned point = (unsigned)__builtin_ctz(changed);
        struct shadow_cache *shadow_cache = &sample->shadow_caches[point];
        shadow_cache->held[slot / 64] ^= UINT64_C(1) << slot % 64;
        shadow_cache->bytes += holders >> point & 1 ? key->bytes : -(size_t)key->bytes;
    }
    key->holders = (uint8_t)holders;
}

/* Moves later keys back into the gap. */
static void remove_key(struct key_sample *sample, struct sampled_key *key) {
    set_holders(sample, key, 0);
    sample->count--;
    size_t gap = (size_t)(key - sample->keys);
    for (size_t slot = (gap + 1) % SLOTS; sample->keys[slot].holders; slot = (slot + 1) % SLOTS) {
        struct sampled_key *later = &sample->keys[slot];
        if ((slot - home_of(later->hash)) % SLOTS < (slot - gap) % SLOTS)
            continue;
        unsigned holders = later->holders;
        set_holders(sample, later, 0);
        sample->keys[gap] = *later;
        set_holders(sample, &sample->keys[gap], holders);
        gap = slot;
    }
}

static int64_t deadline_in(const struct sampled_key *key, size_t point) {
    return key->deadline_ms == NO_DEADLINE ? NO_DEADLINE : key->deadline_ms + key->shifts_ms[point];
}

/* Returns whether some shadow cache still has the key. If not, its slot may now hold another. */
static bool drop_where_due(struct keyspace *keyspace, struct sampled_key *key) {
    unsigned holders = key->holders;
    for (size_t point = 0; key->deadline_ms != NO_DEADLINE && point < CAPACITY_POINTS; point++) {
        if (deadline_in(key, point) < keyspace->time.due_before_ms)
            holders &= ~(1U << point);
    }
    if (holders)
        set_holders(keyspace->shadow_caches.sample, key, holders);
    else
        remove_key(keyspace->shadow_caches.sample, key);
    return holders;
}

static void note_deadlines(struct key_sample *sample, const struct sampled_key *key) {
    for (size_t point = 0; point < CAPACITY_POINTS; point++) {
        if (key->holders >> point & 1)
            sample->earliest_deadline_ms = MIN(sample->earliest_deadline_ms, deadline_in(key, point));
    }
}

/* Removes the keys that are due, or no longer in the sample. */
static void purge(struct keyspace *keyspace) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    sample->earliest_deadline_ms = NO_DEADLINE;
    sample->admissions = 0;
    for (struct sampled_key *key = sample->keys; key < sample->keys + SLOTS;) {
        if (!key->holders)
            key++;
        else if (key->hash >= keyspace->shadow_caches.hash_bound)
            remove_key(sample, key);
        else if (drop_where_due(keyspace, key))
            note_deadlines(sample, key++);
    }
}

/* The shadow cache must hold a key. */
static struct sampled_key *next_held(struct key_sample *sample, struct shadow_cache *shadow_cache) {
    size_t slot = (shadow_cache->hand + 1) % SLOTS;
    uint64_t bits;
    while (!(bits = shadow_cache->held[slot / 64] >> slot % 64))
        slot = (slot / 64 + 1) * 64 % SLOTS;
    shadow_cache->hand = slot + (size_t)__builtin_ctzll(bits);
    return &sample->keys[shadow_cache->hand];
}

static void evict(struct keyspace *keyspace, size_t point) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    struct sampled_key *victim = NULL;
    uint64_t highest = 0;
    for (size_t i = 0; i < CANDIDATES; i++) {
        struct sampled_key *key = next_held(sample, &sample->shadow_caches[point]);
        int64_t deadline_ms = deadline_in(key, point);
        uint64_t score = deadline_ms < keyspace->time.due_before_ms
                             ? UINT64_MAX
                             : eviction_score(keyspace, key->use, key->bytes, deadline_ms);
        if (!victim || score > highest) {
            victim = key;
            highest = score;
        }
    }
    if (victim->holders == 1U << point)
        remove_key(sample, victim);
    else
        set_holders(sample, victim, victim->holders & ~(1U << point));
}

/* Keeps the table from filling up, and from staying mostly empty once keys have become fewer and larger. */
static void adjust_share(struct keyspace *keyspace, bool largest_is_full) {
    struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    while (shadow_caches->sample->count >= KEYS_MAX) {
        shadow_caches->hash_bound -= shadow_caches->hash_bound / 8;
        purge(keyspace);
    }
    if (largest_is_full && shadow_caches->sample->count < KEYS_MAX / 2)
        shadow_caches->hash_bound = MIN(shadow_caches->hash_bound + shadow_caches->hash_bound / 8, HASH_BOUND_MAX);
}

static void keep_limits(struct keyspace *keyspace) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    if (++sample->admissions >= ADMISSIONS_PER_PURGE && sample->earliest_deadline_ms < keyspace->time.due_before_ms)
        purge(keyspace);
    size_t others_bytes = eviction_others_bytes(keyspace), evictions = 0;
    double share = shadow_caches_share(&keyspace->shadow_caches);
    for (size_t point = 0; point < CAPACITY_POINTS; point++) {
        size_t limit_bytes = shadow_caches_limit(keyspace->room.limit_bytes, point);
        size_t budget_bytes = (size_t)((double)(limit_bytes - MIN(limit_bytes, others_bytes)) * share);
        for (evictions = 0; evictions < EVICTIONS_AT_ONCE && sample->shadow_caches[point].bytes > budget_bytes;
             evictions++)
            evict(keyspace, point);
    }
    adjust_share(keyspace, evictions > 0);
}

static int32_t clamp_ms(int64_t ms) {
    return (int32_t)MAX(INT32_MIN, MIN(ms, INT32_MAX));
}

/* A shadow cache that lacks the key stores it now, with a whole TTL. One that has it takes over a new deadline, unless
   that only comes of the real cache's miss. */
static void set_deadlines(const struct keyspace *keyspace, struct sampled_key *key, int64_t deadline_ms) {
    bool is_changed = deadline_ms != key->deadline_ms;
    bool is_far = deadline_ms == NO_DEADLINE || deadline_ms - keyspace->time.now_ms > INT32_MAX;
    if (is_changed)
        key->ttl_ms = is_far ? 0 : clamp_ms(deadline_ms - keyspace->time.now_ms);
    for (size_t point = 0; point < CAPACITY_POINTS; point++) {
        bool is_held = key->holders >> point & 1;
        if (!key->ttl_ms || (is_held && is_changed && !(key->awaits_refill && key->deadline_ms != NO_DEADLINE)))
            key->shifts_ms[point] = 0;
        else
            key->shifts_ms[point] =
                clamp_ms((is_held ? deadline_in(key, point) : keyspace->time.now_ms + key->ttl_ms) - deadline_ms);
    }
    key->deadline_ms = deadline_ms;
}

/* Puts the real key in every shadow cache. */
static void admit(struct keyspace *keyspace, struct sampled_key *key, const struct entry *entry) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    uint32_t bytes = (uint32_t)MIN(value_bytes(keyspace->memory, entry->object) + KEY_INDEX_BYTES, UINT32_MAX);
    if (!key->holders) {
        *key = (struct sampled_key){.hash = entry->hash, .use = entry->object->use, .db = entry->db};
        sample->count++;
    }
    set_deadlines(keyspace, key, object_deadline(entry->object));
    key->awaits_refill = false;
    if (key->bytes != bytes) {
        set_holders(sample, key, 0);
        key->bytes = bytes;
    }
    bool has_grown = key->holders != ALL_POINTS;
    set_holders(sample, key, ALL_POINTS);
    note_deadlines(sample, key);
    if (has_grown)
        keep_limits(keyspace);
}

static struct sampled_key *find_live(struct keyspace *keyspace, const struct entry *entry) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    struct sampled_key *key = find(sample, entry->hash, entry->db);
    return !key->holders || drop_where_due(keyspace, key) ? key : find(sample, entry->hash, entry->db);
}

static struct read_counts counts_now(const struct keyspace *keyspace) {
    struct read_counts counts = keyspace->shadow_caches.running;
    counts.time_ms = keyspace->time.elapsed_ms;
    counts.hits = keyspace->stats.hits;
    counts.misses = keyspace->stats.misses;
    return counts;
}

static void count_read(struct keyspace *keyspace, unsigned holders) {
    struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    struct read_counts *marks = shadow_caches->marks;
    if (keyspace->time.elapsed_ms - marks->time_ms >= MARK_PERIOD_MS) {
        memmove(marks + 1, marks, (SHADOW_MARKS - 1) * sizeof *marks);
        *marks = counts_now(keyspace);
    }
    for (unsigned missed = holders ^ ALL_POINTS; missed; missed &= missed - 1) {
        double misses = 1 / shadow_caches_share(shadow_caches);
        shadow_caches->misses[__builtin_ctz(missed)] += misses;
        shadow_caches->running.shadow_misses[__builtin_ctz(missed)] += misses;
    }
    shadow_caches->running.sampled_reads++;
    if (++shadow_caches->sampled_reads < FADING_READS)
        return;
    shadow_caches->sampled_reads /= 2;
    shadow_caches->earlier_hits += (keyspace->stats.hits - shadow_caches->earlier_hits) / 2;
    shadow_caches->earlier_misses += (keyspace->stats.misses - shadow_caches->earlier_misses) / 2;
    for (size_t point = 0; point < CAPACITY_POINTS; point++)
        shadow_caches->misses[point] /= 2;
}

void shadow_caches_note_find(struct keyspace *keyspace, const struct entry *entry, unsigned flags) {
    if (flags & FIND_TO_DELETE)
        shadow_caches_note_delete(keyspace, entry);
    if (!(flags & (FIND_TOUCH | FIND_COUNT)) ||
        (entry->object && !eviction_may_take(&keyspace->eviction, entry->object)))
        return;
    struct sampled_key *key = find_live(keyspace, entry);
    /* A key that only the real cache has is older than the sample, and nothing is known against it. */
    if (flags & FIND_COUNT)
        count_read(keyspace, entry->object && !key->holders ? ALL_POINTS : key->holders);
    if (key->holders && flags & FIND_TOUCH && (flags & FIND_COUNT || !key->awaits_refill))
        key->use = word_touched(keyspace, key->use);
    if (flags & FIND_COUNT)
        key->awaits_refill = !entry->object;
    if (entry->object && key->holders != ALL_POINTS)
        admit(keyspace, key, entry);
}

void shadow_caches_note_write(struct keyspace *keyspace, const struct entry *entry) {
    /* What may not be evicted takes the same room under any limit. */
    if (eviction_may_take(&keyspace->eviction, entry->object))
        admit(keyspace, find_live(keyspace, entry), entry);
    else
        shadow_caches_note_delete(keyspace, entry);
}

void shadow_caches_note_resize(struct keyspace *keyspace, const struct table *table, const struct object *object) {
    struct entry entry = {.hash = table_hash(table, object_key(object))};
    if (!shadow_caches_see(&keyspace->shadow_caches, &entry))
        return;
    struct key_sample *sample = keyspace->shadow_caches.sample;
    struct sampled_key *key = find(sample, entry.hash, table->db);
    unsigned holders = key->holders;
    set_holders(sample, key, 0);
    key->bytes = (uint32_t)MIN(value_bytes(keyspace->memory, object) + KEY_INDEX_BYTES, UINT32_MAX);
    set_holders(sample, key, holders);
}

void shadow_caches_note_delete(struct keyspace *keyspace, const struct entry *entry) {
    struct sampled_key *key = find(keyspace->shadow_caches.sample, entry->hash, entry->db);
    if (key->holders)
        remove_key(keyspace->shadow_caches.sample, key);
}

void shadow_caches_note_flush(struct keyspace *keyspace, uint32_t db) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    if (!keyspace->shadow_caches.hash_bound)
        return;
    for (struct sampled_key *key = sample->keys; sample->count && key < sample->keys + SLOTS; key++) {
        while (key->holders && key->db == db)
            remove_key(sample, key);
    }
    if (!sample->count)
        keyspace->shadow_caches.hash_bound = HASH_BOUND_MAX;
}

void shadow_caches_note_swap(struct keyspace *keyspace, uint32_t first, uint32_t second) {
    struct key_sample *sample = keyspace->shadow_caches.sample;
    for (size_t slot = 0; keyspace->shadow_caches.hash_bound && slot < SLOTS; slot++) {
        uint32_t *db = &sample->keys[slot].db;
        if (*db == first || *db == second)
            *db = first + second - *db;
    }
}

void shadow_caches_restart_counts(struct keyspace *keyspace) {
    struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    shadow_caches->earlier_hits = keyspace->stats.hits;
    shadow_caches->earlier_misses = keyspace->stats.misses;
    shadow_caches->sampled_reads = 0;
    memset(shadow_caches->misses, 0, sizeof shadow_caches->misses);
    shadow_caches->running = (struct read_counts){0};
    for (size_t i = 0; i < SHADOW_MARKS; i++)
        shadow_caches->marks[i] = counts_now(keyspace);
}

bool shadow_caches_are_filling(const struct shadow_caches *shadow_caches) {
    return shadow_caches->running.sampled_reads < 2 * shadow_caches->sample->count;
}

void shadow_caches_free(struct keyspace *keyspace) {
    memory_free(keyspace->memory, keyspace->shadow_caches.sample);
    keyspace->shadow_caches = (struct shadow_caches){0};
}

void shadow_caches_apply_settings(struct keyspace *keyspace) {
    struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    if (!keyspace->settings.capacity_curve) {
        shadow_caches_free(keyspace);
        return;
    }
    /* Even without a limit, so that setting one just above what is used costs no key. */
    if (!shadow_caches->sample)
        shadow_caches->sample = memory_allocate_zeroed(keyspace->memory, sizeof *shadow_caches->sample);
    if (shadow_caches->limit_bytes == keyspace->room.limit_bytes && shadow_caches->policy == keyspace->settings.policy)
        return;
    shadow_caches->limit_bytes = keyspace->room.limit_bytes;
    shadow_caches->policy = keyspace->settings.policy;
    shadow_caches_restart_counts(keyspace);
    if (!shadow_caches->limit_bytes) {
        shadow_caches->hash_bound = 0;
        purge(keyspace);
    } else if (!shadow_caches->hash_bound) {
        shadow_caches->hash_bound = HASH_BOUND_MAX;
    }
}
