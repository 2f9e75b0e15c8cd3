#include "audit/hot_sketch.h"

#include "base/hashing.h"

enum {
    SIGHTINGS_MIN = 4,
    /* A name that was seen less often is listed only if it has one use in this many, and each was counted. */
    RARE_NAME_SHARE = 100
};

void hot_sketch_start(struct hot_sketch *sketch, uint64_t seed) {
    memset(sketch, 0, sizeof *sketch);
    sketch->seed = seed;
}

void hot_sketch_add(struct hot_sketch *sketch, uint32_t db, struct slice name, uint64_t uses) {
    uint64_t hash = hashing_of(name, sketch->seed + db);
    struct hot_way *ways = sketch->ways[hash % HOT_SETS], *way = ways;
    for (struct hot_way *other = ways + 1; other < ways + HOT_WAYS && way->hash != hash; other++)
        way = other->hash == hash || other->credit < way->credit ? other : way;
    sketch->totals[sketch->period] += uses;
    struct hot_entry *entry = &sketch->entries[hash % HOT_SETS][way - ways];
    if (way->hash != hash) {
        way->hash = hash;
        *entry = (struct hot_entry){.db = db, .is_exact = true, .name = example_key_of(name)};
    }
    way->credit += uses;
    entry->sightings += entry->sightings < SIGHTINGS_MIN;
    entry->is_exact &= uses == 1;
    entry->uses[sketch->period] = (uint32_t)MIN(entry->uses[sketch->period] + uses, UINT32_MAX);
}

static uint64_t uses_of(const struct hot_entry *entry) {
    uint64_t uses = 0;
    for (size_t period = 0; period < HOT_PERIODS; period++)
        uses += entry->uses[period];
    return uses;
}

void hot_sketch_next_period(struct hot_sketch *sketch) {
    sketch->period = (sketch->period + 1) % HOT_PERIODS;
    sketch->totals[sketch->period] = 0;
    for (size_t set = 0; set < HOT_SETS; set++) {
        for (size_t i = 0; i < HOT_WAYS; i++) {
            sketch->entries[set][i].uses[sketch->period] = 0;
            struct hot_way *way = &sketch->ways[set][i];
            uint64_t uses = uses_of(&sketch->entries[set][i]);
            *way = (struct hot_way){uses ? way->hash : 0, MIN(way->credit, uses)};
        }
    }
}

uint64_t hot_sketch_total(const struct hot_sketch *sketch) {
    uint64_t total = 0;
    for (size_t period = 0; period < HOT_PERIODS; period++)
        total += sketch->totals[period];
    return total;
}

static size_t keep_hottest(struct hot_name *names, size_t count, const struct hot_entry *entry, uint64_t total) {
    uint64_t uses = uses_of(entry);
    bool is_certain = entry->sightings == SIGHTINGS_MIN || (entry->is_exact && uses * RARE_NAME_SHARE >= total);
    if (!uses || !is_certain || (count == AUDIT_HOT_NAMES && uses <= names[count - 1].uses))
        return count;
    size_t at = count < AUDIT_HOT_NAMES ? count++ : count - 1;
    for (; at > 0 && names[at - 1].uses < uses; at--)
        names[at] = names[at - 1];
    names[at] = (struct hot_name){uses, entry->db, entry->name};
    return count;
}

size_t hot_sketch_list(const struct hot_sketch *sketch, struct hot_name names[AUDIT_HOT_NAMES]) {
    uint64_t total = hot_sketch_total(sketch);
    size_t count = 0;
    for (size_t set = 0; set < HOT_SETS; set++) {
        for (size_t i = 0; i < HOT_WAYS; i++)
            count = keep_hottest(names, count, &sketch->entries[set][i], total);
    }
    return count;
}
