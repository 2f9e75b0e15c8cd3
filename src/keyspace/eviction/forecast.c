/*
 * For each history and age it counts hits, and the time spent waiting for one. Their ratio is a hit rate, which needs
 * no assumption about the workload: it falls with age where recency counts, peaks at the length of a loop, and is nil
 * in a scan. A key's density is then that of the best stay that it could have from here on (its Gittins index).
 */
#include "keyspace/eviction/forecast.h"

/* What is left after a period: of all evidence, which halves in about ten turns, and of the recent hits. */
static const float fading = 0.996F, recent_fading = 0.5F;
/* The share of a neighbouring bin's evidence that a bin borrows. */
static const float borrowed = 0.125F;
/* Recent hits may fall short of the forecast by this factor before it is distrusted. */
static const float tolerated_shortfall = 4;
/* What is assumed counts for at least this many hits. */
static const float least_weight = 4;
/* A ghost may be overwritten before its key returns. So the true rate of returns is taken to be this many times the one
 * that is seen. */
static const float unseen_returns = 1.5F;
/* What is left of the hits that new keys had while the cache filled. */
static const float filling_discount = 0.125F;

/* What is assumed of a history where evidence is lacking. */
static const struct {
    /* Hits in a time as long as the key's age, and as many again in each four turns. The second part is optimism: it
       keeps some keys until they are old, which is the only way to find a long loop. */
    float hits;
    /* Added to the density. While nothing at all is hit, as in a scan, it keeps the keys that once were. */
    float credit;
} assumed[HISTORY_COUNT] = {
    [HISTORY_NEW] = {0.3F, 0},
    [HISTORY_ONE_BURST] = {0.3F, 0.05F},
    [HISTORY_RETURNED] = {0.3F, 0.05F},
    [HISTORY_TWO_BURSTS] = {0.6F, 0.2F},
    [HISTORY_THREE_BURSTS] = {0.9F, 0.2F},
    [HISTORY_MORE_BURSTS] = {1.2F, 0.2F},
    [HISTORY_SLOW_BURSTS] = {1.2F, 0.2F},
    [HISTORY_RETURNED_REUSED] = {0.9F, 0.2F},
};

/* What comes of keeping a key through some bins, unless it is hit first. */
struct stay {
    float hits, ticks, survival;
};

static float bin_ticks(unsigned bin) {
    return (float)(1U << bin / 4);
}

/* Measured from a little before the last use, so never 0. */
static float bin_age_ticks(unsigned bin) {
    return ((float)(bin % 4) + 4.5F) * bin_ticks(bin);
}

/* Arithmetic on denormal numbers is slow. */
static float fade(float value, float factor) {
    return value > 1e-6F ? value * factor : 0;
}

static void learn_regrets(struct regrets *regrets, struct regrets *latest) {
    const float kept = 1 - (float)PERIOD_TICKS / TURN_TICKS;
    *regrets =
        (struct regrets){fade(regrets->evicted, kept) + latest->evicted, fade(regrets->unused, kept) + latest->unused,
                         fade(regrets->returned, kept) + latest->returned};
    *latest = (struct regrets){0};
}

void forecast_learn(struct forecast *forecast) {
    learn_regrets(&forecast->regrets, &forecast->new_regrets);
    for (struct forecast_row *row = forecast->rows; row < forecast->rows + HISTORY_COUNT; row++) {
        row->recent_hits = fade(row->recent_hits, recent_fading);
        row->recent_expected_hits = fade(row->recent_expected_hits, recent_fading);
        for (unsigned bin = 0; bin < AGE_BINS; bin++) {
            row->hits[bin] = fade(row->hits[bin], fading) + (float)row->new_hits[bin];
            row->waiting[bin] = fade(row->waiting[bin], fading) + row->new_waiting[bin];
            row->recent_hits += (float)row->new_hits[bin];
            if (row->new_waiting[bin] > 0)
                row->recent_expected_hits += row->hits[bin] * row->new_waiting[bin] / row->waiting[bin];
            row->new_hits[bin] = 0;
            row->new_waiting[bin] = 0;
        }
    }
}

void forecast_discount_filling(struct forecast *forecast) {
    for (unsigned bin = 0; bin < AGE_BINS; bin++)
        forecast->rows[HISTORY_NEW].hits[bin] *= filling_discount;
}

/* Hits a tick. The assumed rate counts for `most_weight` hits, or for fewer where there were fewer: hits are counted
   exactly, so their absence is certain however little of the waiting was sampled. */
static float hit_rate(const struct forecast_row *row, unsigned bin, float assumed_hits, float most_weight) {
    float hits = 0, waiting = 0, age_ticks = bin_age_ticks(bin);
    for (unsigned near = bin ? bin - 1 : 0; near <= bin + 1 && near < AGE_BINS; near++) {
        float share = near == bin ? 1 : borrowed;
        hits += share * row->hits[near];
        waiting += share * row->waiting[near] * age_ticks / bin_age_ticks(near);
    }
    float assumed_rate = assumed_hits * (1 / age_ticks + 1.0F / (4 * TURN_TICKS));
    float weight = MAX(least_weight, MIN(hits, most_weight));
    return (hits + weight) / (waiting + weight / assumed_rate);
}

/* Evidence fades too slowly for a sudden change, so a row that has stopped being hit is marked down at once. */
static float trust_in(const struct forecast_row *row, float weight) {
    float doubt = weight / 4;
    return MIN(1, tolerated_shortfall * (row->recent_hits + doubt) / (row->recent_expected_hits + doubt));
}

static struct stay join(struct stay first, struct stay then) {
    return (struct stay){first.hits + first.survival * then.hits, first.ticks + first.survival * then.ticks,
                         first.survival * then.survival};
}

static void predict_row(struct forecast_row *row, enum history history, float assumed_hits, float weight) {
    float trust = trust_in(row, weight);
    /* The best stay from the next bin on, then the best from where that ends, and so on. */
    struct stay later[AGE_BINS];
    size_t count = 0;
    for (unsigned bin = AGE_BINS; bin-- > 0;) {
        float odds = hit_rate(row, bin, assumed_hits, weight) * bin_ticks(bin), survival = 1 / (1 + odds);
        struct stay stay = {odds * survival, bin_ticks(bin) * survival, survival};
        while (count && later[count - 1].hits * stay.ticks > stay.hits * later[count - 1].ticks)
            stay = join(stay, later[--count]);
        later[count++] = stay;
        float credit = assumed[history].credit / (1 + bin_age_ticks(bin) / (4 * TURN_TICKS));
        row->density[bin] = trust * stay.hits / stay.ticks * TURN_TICKS + credit;
    }
}

/* How often a key that was evicted unused is asked for. New keys are worth at least that, even when they go so soon
   that no hit can show it. */
static float returns_per_turn(const struct regrets *regrets, float ghosts) {
    float unused_ghosts = ghosts * regrets->unused / (regrets->evicted + 1);
    return unseen_returns * regrets->returned / (unused_ghosts + 8 * least_weight);
}

void forecast_predict(struct forecast *forecast, float keys, float ghosts) {
    /* In a large cache the waiting is known only from a sample, so its many hits prove no more than a small one's. */
    float weight = MAX(least_weight, keys / 1024);
    for (enum history history = 0; history < HISTORY_COUNT; history++) {
        float assumed_hits = assumed[history].hits * (history == HISTORY_NEW ? forecast->optimism : 1);
        predict_row(&forecast->rows[history], history, assumed_hits, weight);
    }
    float least = returns_per_turn(&forecast->regrets, ghosts), *density = forecast->rows[HISTORY_NEW].density;
    for (unsigned bin = 0; bin < forecast_bin(TURN_TICKS); bin++)
        density[bin] = MAX(density[bin], least);
}
