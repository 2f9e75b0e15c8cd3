#include "keyspace/capacity.h"

#include "keyspace/state.h"

/* With fewer sampled misses than about this, their proportion to the real ones is mostly chance. */
static const double trusted_misses = 32;

enum capacity_status capacity_curve(const struct keyspace *keyspace, struct capacity_curve *curve) {
    const struct shadow_caches *shadow_caches = &keyspace->shadow_caches;
    size_t limit_bytes = keyspace->room.limit_bytes;
    if (!shadow_caches->sample)
        return CAPACITY_SWITCHED_OFF;
    if (!limit_bytes)
        return CAPACITY_NO_LIMIT;
    uint64_t misses = keyspace->stats.misses - shadow_caches->earlier_misses;
    uint64_t reads = keyspace->stats.hits - shadow_caches->earlier_hits + misses;
    if (!reads)
        return CAPACITY_NO_READS;
    *curve = (struct capacity_curve){reads, shadow_caches->sampled_reads,
                                     .sampled_share = shadow_caches_share(shadow_caches)};

    /* Whether a few very hot keys fall in the sample decides its hit ratio, but hardly its misses. So only misses are
       compared, and with those of the shadow cache that has the real cache's size, which shares the others' errors. */
    double present = shadow_caches->misses[CAPACITY_PRESENT_POINT], doubt = trusted_misses / curve->sampled_share;
    double scale = ((double)misses + doubt) / (present + doubt);
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        double miss_ratio = ((double)misses + (shadow_caches->misses[i] - present) * scale) / (double)reads;
        curve->points[i] = (struct capacity_point){shadow_caches_limit(limit_bytes, i), 1 - MAX(0, MIN(miss_ratio, 1))};
    }
    /* A dip is the sample's noise. */
    for (size_t i = CAPACITY_PRESENT_POINT; i > 0; i--)
        curve->points[i - 1].hit_ratio = MIN(curve->points[i - 1].hit_ratio, curve->points[i].hit_ratio);
    for (size_t i = CAPACITY_PRESENT_POINT + 1; i < CAPACITY_POINTS; i++)
        curve->points[i].hit_ratio = MAX(curve->points[i].hit_ratio, curve->points[i - 1].hit_ratio);
    return CAPACITY_KNOWN;
}
