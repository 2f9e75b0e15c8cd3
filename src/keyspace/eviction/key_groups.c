#include "keyspace/eviction/key_groups.h"

#include "base/hashing.h"
#include "keyspace/key_prefix.h"

enum {
    SECONDS_TTL_MS = 5 * 1000,
    MINUTE_TTL_MS = 60 * 1000,
    FEW_KEYS = 64,
};

/* What is left of a weight after a period. */
static const float weight_fading = 1 - 1.0F / 64;
/* A prefix gets a group when its weight is this much above twice that of the lightest one that has. */
static const float least_lead = 3;
/* A short TTL says that the writer expects a reader soon. Any other prefix that comes to a warm cache may be a scan. */
static const float short_lived_optimism = 5, latecomer_optimism = 0.2F;

static bool is_in_use(const struct key_groups *groups, unsigned group) {
    return group == GROUP_GENERAL || groups->forecasts[group] != &groups->general;
}

void key_groups_init(struct key_groups *groups) {
    memset(groups, 0, sizeof *groups);
    groups->general.optimism = 1;
    for (unsigned group = 0; group < KEY_GROUPS; group++)
        groups->forecasts[group] = &groups->general;
}

void key_groups_free(struct key_groups *groups, struct memory *memory) {
    for (unsigned group = GROUP_GENERAL + 1; group < KEY_GROUPS; group++) {
        if (is_in_use(groups, group))
            memory_free(memory, groups->forecasts[group]);
        groups->forecasts[group] = &groups->general;
    }
}

/* Nothing that was learnt of other keys is held against a new group. */
static unsigned open_group(struct key_groups *groups, struct memory *memory, unsigned group, bool is_short_lived) {
    if (!is_in_use(groups, group))
        groups->forecasts[group] = memory_allocate(memory, MEMORY_FIXED, sizeof(struct forecast));
    float weight = 0;
    for (unsigned other = 0; other < KEY_GROUPS; other++)
        weight += other == group ? 0 : groups->prefixes[other].weight;
    float optimism = is_short_lived ? short_lived_optimism : weight > FEW_KEYS ? latecomer_optimism : 1;
    *groups->forecasts[group] = (struct forecast){.optimism = optimism};
    forecast_predict(groups->forecasts[group], 0, 0);
    return group;
}

/* Returns the group that the prefix has won, or GROUP_GENERAL. Prefixes that share a challenger's place wear each other
   down, so one that is seldom seen twice never wins. */
static unsigned challenge(struct key_groups *groups, struct memory *memory, uint64_t name) {
    struct prefix_weight *challenger = &groups->challengers[name / LIFETIME_PLACES % GROUP_CHALLENGERS];
    if (challenger->name != name) {
        if (--challenger->weight <= 0)
            *challenger = (struct prefix_weight){name, 1};
        return GROUP_GENERAL;
    }
    unsigned lightest = FIRST_PREFIX_GROUP;
    for (unsigned group = lightest + 1; group < KEY_GROUPS; group++)
        lightest = groups->prefixes[group].weight < groups->prefixes[lightest].weight ? group : lightest;
    if (++challenger->weight < 2 * groups->prefixes[lightest].weight + least_lead)
        return GROUP_GENERAL;
    groups->prefixes[lightest] = *challenger;
    *challenger = (struct prefix_weight){0};
    return open_group(groups, memory, lightest, name % LIFETIME_PLACES != LIFETIME_LONG);
}

static unsigned group_of_prefix(struct key_groups *groups, struct memory *memory, uint64_t name) {
    for (unsigned group = FIRST_PREFIX_GROUP; group < KEY_GROUPS; group++) {
        if (groups->prefixes[group].name == name) {
            groups->prefixes[group].weight++;
            return group;
        }
    }
    return challenge(groups, memory, name);
}

unsigned key_groups_assign(struct key_groups *groups, struct memory *memory, struct slice key, int64_t ttl_ms) {
    enum lifetime lifetime = ttl_ms > MINUTE_TTL_MS    ? LIFETIME_LONG
                             : ttl_ms > SECONDS_TTL_MS ? LIFETIME_MINUTE
                                                       : LIFETIME_SECONDS;
    struct slice prefix = key_prefix(key);
    unsigned group = prefix.length ? group_of_prefix(groups, memory, hashing_of(prefix, 0) * LIFETIME_PLACES + lifetime)
                                   : GROUP_GENERAL;
    if (group != GROUP_GENERAL || lifetime == LIFETIME_LONG)
        return group;
    return is_in_use(groups, GROUP_SHORT_LIVED) ? GROUP_SHORT_LIVED
                                                : open_group(groups, memory, GROUP_SHORT_LIVED, true);
}

static void fade(struct prefix_weight *prefixes, size_t count) {
    for (struct prefix_weight *prefix = prefixes; prefix < prefixes + count; prefix++)
        prefix->weight = prefix->weight > 0.01F ? prefix->weight * weight_fading : 0;
}

void key_groups_learn(struct key_groups *groups) {
    fade(groups->prefixes, KEY_GROUPS);
    fade(groups->challengers, GROUP_CHALLENGERS);
    for (unsigned group = 0; group < KEY_GROUPS; group++) {
        if (is_in_use(groups, group))
            forecast_learn(groups->forecasts[group]);
    }
}

void key_groups_discount_filling(struct key_groups *groups) {
    for (unsigned group = 0; group < KEY_GROUPS; group++) {
        if (is_in_use(groups, group))
            forecast_discount_filling(groups->forecasts[group]);
    }
}

void key_groups_predict(struct key_groups *groups, float keys, float ghosts) {
    float evicted = 1;
    for (unsigned group = 0; group < KEY_GROUPS; group++)
        evicted += is_in_use(groups, group) ? groups->forecasts[group]->regrets.evicted : 0;
    for (unsigned group = 0; group < KEY_GROUPS; group++) {
        struct forecast *forecast = groups->forecasts[group];
        if (is_in_use(groups, group))
            forecast_predict(forecast, keys, ghosts * (forecast->regrets.evicted + 1) / evicted);
    }
}
