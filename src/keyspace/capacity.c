#include "keyspace/capacity.h"

#include "keyspace/state.h"

/* With fewer sampled misses than about this, their proportion to the real ones is mostly chance. */
static const double trusted_misses = 32;

enum {
    RECENT_MS = 55000,
    TRUSTED_SAMPLED_READS = 512
};

static enum capacity_status draw_curve(const struct keyspace *keyspace, const struct read_counts *counts,
                                       struct capacity_curve *curve) {
    const struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    size_t limit_bytes = keyspace->room.limit_bytes;
    uint64_t misses = counts->misses, reads = counts->hits + misses;
    if (!shadow_caches->sample)
        return CAPACITY_SWITCHED_OFF;
    if (!limit_bytes)
        return CAPACITY_NO_LIMIT;
    if (!reads)
        return CAPACITY_NO_READS;
    *curve = (struct capacity_curve){reads, counts->sampled_reads, .sampled_share = shadow_caches_share(shadow_caches),
                                     .is_warming = counts->sampled_reads < TRUSTED_SAMPLED_READS ||
                                                   shadow_caches_are_filling(shadow_caches)};

    /* Whether a few very hot keys fall in the sample decides its hit ratio, but hardly its misses. So only misses are
       compared, and with those of the shadow cache that has the real cache's size, which shares the others' errors. */
    double present = counts->shadow_misses[CAPACITY_PRESENT_POINT], doubt = trusted_misses / curve->sampled_share;
    double scale = ((double)misses + doubt) / (present + doubt);
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        double miss_ratio = ((double)misses + (counts->shadow_misses[i] - present) * scale) / (double)reads;
        curve->points[i] = (struct capacity_point){shadow_caches_limit(limit_bytes, i), 1 - MAX(0, MIN(miss_ratio, 1))};
    }
    /* A dip is the sample's noise. */
    for (size_t i = CAPACITY_PRESENT_POINT; i > 0; i--)
        curve->points[i - 1].hit_ratio = MIN(curve->points[i - 1].hit_ratio, curve->points[i].hit_ratio);
    for (size_t i = CAPACITY_PRESENT_POINT + 1; i < CAPACITY_POINTS; i++)
        curve->points[i].hit_ratio = MAX(curve->points[i].hit_ratio, curve->points[i - 1].hit_ratio);
    return CAPACITY_KNOWN;
}

enum capacity_status capacity_curve(const struct keyspace *keyspace, struct capacity_curve *curve) {
    const struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    struct read_counts counts = {.hits = keyspace->stats.hits - shadow_caches->earlier_hits,
                                 .misses = keyspace->stats.misses - shadow_caches->earlier_misses,
                                 .sampled_reads = shadow_caches->sampled_reads};
    memcpy(counts.shadow_misses, shadow_caches->misses, sizeof counts.shadow_misses);
    return draw_curve(keyspace, &counts, curve);
}

enum capacity_status capacity_recent_curve(const struct keyspace *keyspace, struct capacity_curve *curve) {
    const struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    const struct read_counts *now = &shadow_caches->running, *then = shadow_caches->marks;
    while (then < shadow_caches->marks + SHADOW_MARKS - 1 &&
           (keyspace->time.elapsed_ms - then->time_ms < RECENT_MS ||
            now->sampled_reads - then->sampled_reads < TRUSTED_SAMPLED_READS))
        then++;
    struct read_counts counts = {.hits = keyspace->stats.hits - then->hits,
                                 .misses = keyspace->stats.misses - then->misses,
                                 .sampled_reads = now->sampled_reads - then->sampled_reads};
    for (size_t i = 0; i < CAPACITY_POINTS; i++)
        counts.shadow_misses[i] = now->shadow_misses[i] - then->shadow_misses[i];
    return draw_curve(keyspace, &counts, curve);
}
