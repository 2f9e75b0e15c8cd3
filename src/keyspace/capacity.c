#include "keyspace/capacity.h"

#include "keyspace/state.h"

/* With fewer sampled misses than about this, their proportion to the real ones is mostly chance. */
static const double trusted_misses = 32;

enum capacity_status capacity_curve(const struct keyspace *keyspace, struct capacity_curve *curve) {
    const struct miniatures *miniatures = &keyspace->miniatures;
    size_t limit_bytes = keyspace->room.limit_bytes;
    if (!miniatures->sample)
        return CAPACITY_SWITCHED_OFF;
    if (!limit_bytes)
        return CAPACITY_NO_LIMIT;
    uint64_t misses = keyspace->stats.misses - miniatures->earlier_misses;
    uint64_t reads = keyspace->stats.hits - miniatures->earlier_hits + misses;
    if (!reads)
        return CAPACITY_NO_READS;
    *curve = (struct capacity_curve){reads, miniatures->sampled_reads, .sampled_share = miniatures_share(miniatures)};

    /* Whether a few very hot keys fall in the sample decides its hit ratio, but hardly its misses. So only misses are
       compared, and with those of the miniature that has the real cache's size, which shares the others' errors. */
    double present = miniatures->misses[CAPACITY_PRESENT_POINT], doubt = trusted_misses / curve->sampled_share;
    double scale = ((double)misses + doubt) / (present + doubt);
    for (size_t i = 0; i < CAPACITY_POINTS; i++) {
        double miss_ratio = ((double)misses + (miniatures->misses[i] - present) * scale) / (double)reads;
        curve->points[i] = (struct capacity_point){miniatures_limit(limit_bytes, i), 1 - MAX(0, MIN(miss_ratio, 1))};
    }
    /* A dip is the sample's noise. */
    for (size_t i = CAPACITY_PRESENT_POINT; i > 0; i--)
        curve->points[i - 1].hit_ratio = MIN(curve->points[i - 1].hit_ratio, curve->points[i].hit_ratio);
    for (size_t i = CAPACITY_PRESENT_POINT + 1; i < CAPACITY_POINTS; i++)
        curve->points[i].hit_ratio = MAX(curve->points[i].hit_ratio, curve->points[i - 1].hit_ratio);
    return CAPACITY_KNOWN;
}
