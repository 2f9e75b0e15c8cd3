#include "keyspace/compression/dictionaries.h"

#include "base/hashing.h"
#include "keyspace/compression/training.h"
#include "keyspace/key_prefix.h"
#include "keyspace/state.h"

enum {
    WEIGHT_MAX = 16 * MIB,
    FIRST_SHARED_BYTES = 64 * KIB,
    FIRST_OWN_BYTES = 2 * MIB,
    RETRAINING_MAX_BYTES = 256 * MIB,
    SAMPLES_MIN_BYTES = 64 * KIB,
    SAMPLES_MAX_BYTES = MIB,
    SAMPLES_SHARE = 80, /* of the limit */
    /* A trainee is given up when this much has gone by without a sample. */
    PATIENCE_BYTES = 2 * MIB,
    RATIO_WINDOW_BYTES = 512 * KIB,
    ENCODER_BYTES = 400 * KIB, /* about what a dictionary in use takes in all */
    FAILURES_BEFORE_PAUSE = 64,
    PROBE_PERIOD = 32,
    /* A retired dictionary takes about as much as this many values gain from it. */
    FEW_VALUES = 512,
};

static const float drift_factor = 1.2F, least_gain = 0.03F;

static struct dictionaries *of(const struct keyspace *keyspace) {
    return &keyspace->compression.work->dictionaries;
}

static void free_if_unused(struct keyspace *keyspace, unsigned id) {
    struct value_dictionary *dictionary = of(keyspace)->by_id[id];
    if (dictionary->values || dictionary->encoder)
        return;
    ZSTD_freeDDict(dictionary->decoder);
    memory_free(keyspace->memory, dictionary);
    of(keyspace)->by_id[id] = NULL;
    keyspace->compression.stats.dictionaries--;
}

static void retire(struct keyspace *keyspace, struct prefix_group *group) {
    struct value_dictionary *dictionary = of(keyspace)->by_id[group->dictionary];
    if (!dictionary)
        return;
    ZSTD_freeCCtx(dictionary->encoder);
    memory_free(keyspace->memory, dictionary->bytes);
    dictionary->encoder = NULL;
    free_if_unused(keyspace, group->dictionary);
    group->dictionary = NO_DICTIONARY;
}

static void abandon_training(struct keyspace *keyspace) {
    struct dictionaries *all = of(keyspace);
    all->trainee = NULL;
    if (!all->is_running) {
        memory_free(keyspace->memory, all->training);
        all->training = NULL;
    }
}

static void reset(struct keyspace *keyspace, struct prefix_group *group) {
    if (of(keyspace)->trainee == group)
        abandon_training(keyspace);
    retire(keyspace, group);
    *group = (struct prefix_group){0};
}

/* Keeps the heaviest prefixes, as Misra and Gries count frequent items: each stranger wears one of them down. */
struct prefix_group *dictionaries_group(struct keyspace *keyspace, struct slice key, size_t bytes) {
    struct dictionaries *all = of(keyspace);
    uint64_t hash = hashing_of(key_prefix(key), 0) | 1;
    struct prefix_group *vacant = NULL;
    for (struct prefix_group *group = all->groups; group < all->groups + PREFIX_GROUPS; group++) {
        if (group->prefix_hash == hash) {
            group->weight = MIN(group->weight + (int64_t)bytes, WEIGHT_MAX);
            group->was_seen = true;
            return group;
        }
        vacant = group->weight <= 0 ? group : vacant;
    }
    if (!vacant) {
        all->groups[all->replacing_hand++ % PREFIX_GROUPS].weight -= (int64_t)bytes;
        return &all->shared;
    }
    reset(keyspace, vacant);
    *vacant = (struct prefix_group){.prefix_hash = hash, .weight = (int64_t)bytes, .train_at_bytes = FIRST_OWN_BYTES};
    return vacant;
}

unsigned dictionaries_current(const struct keyspace *keyspace, const struct prefix_group *group) {
    return group->dictionary ? group->dictionary : of(keyspace)->shared.dictionary;
}

ZSTD_CCtx *dictionaries_encoder(struct keyspace *keyspace, unsigned id) {
    struct dictionaries *all = of(keyspace);
    struct value_dictionary *dictionary = all->by_id[id];
    ZSTD_CCtx **encoder = id ? &dictionary->encoder : &all->bare_encoder;
    if (!*encoder)
        *encoder =
            codec_create_encoder(id ? (struct slice){dictionary->bytes, dictionary->length} : SLICE(""), all->effort);
    return *encoder;
}

void dictionaries_set_effort(struct keyspace *keyspace, enum codec_effort effort) {
    struct dictionaries *all = of(keyspace);
    if (all->effort == effort)
        return;
    all->effort = effort;
    ZSTD_freeCCtx(all->bare_encoder);
    all->bare_encoder = NULL;
    for (unsigned id = 0; id < DICTIONARY_IDS; id++) {
        if (!all->by_id[id] || !all->by_id[id]->encoder)
            continue;
        ZSTD_freeCCtx(all->by_id[id]->encoder);
        all->by_id[id]->encoder = NULL;
        dictionaries_encoder(keyspace, id);
    }
}

bool dictionaries_is_outdated(const struct keyspace *keyspace, const struct prefix_group *group, unsigned id) {
    const struct value_dictionary *dictionary = of(keyspace)->by_id[id];
    if (id == dictionaries_current(keyspace, group))
        return false;
    return !dictionary || (dictionary->is_shared && dictionary->encoder) ||
           (!dictionary->encoder && dictionary->values < FEW_VALUES);
}

bool dictionaries_is_worth_trying(struct prefix_group *group) {
    return group->failures < FAILURES_BEFORE_PAUSE || ++group->skipped % PROBE_PERIOD == 0;
}

static bool is_due(const struct dictionaries *all, const struct prefix_group *group) {
    if (group == &all->shared)
        return group->seen_bytes >= MAX(group->train_at_bytes, FIRST_SHARED_BYTES);
    return group->prefix_hash && group->seen_bytes >= group->train_at_bytes;
}

static void begin_training(struct keyspace *keyspace, struct prefix_group *group) {
    struct dictionaries *all = of(keyspace);
    size_t bytes = keyspace->room.limit_bytes ? keyspace->room.limit_bytes / SAMPLES_SHARE : SAMPLES_MAX_BYTES;
    all->training = training_create(keyspace->memory, MAX(2 * SAMPLES_MIN_BYTES, MIN(bytes, SAMPLES_MAX_BYTES)));
    all->trainee = group;
    all->passed_bytes = 0;
}

bool dictionaries_need_samples(struct keyspace *keyspace, struct prefix_group *group) {
    struct dictionaries *all = of(keyspace);
    if (!all->training && !group->dictionary && is_due(all, &all->shared))
        begin_training(keyspace, &all->shared);
    else if (!all->training && is_due(all, group))
        begin_training(keyspace, group);
    return all->training && !all->is_running && !training_is_full(all->training) &&
           (all->trainee == group || (all->trainee == &all->shared && !group->dictionary));
}

void dictionaries_add_sample(struct keyspace *keyspace, struct slice plain, size_t stored_bytes) {
    size_t length = MIN(plain.length, TRAINING_SAMPLE_MAX_BYTES);
    training_add(of(keyspace)->training, (struct slice){plain.data, length}, stored_bytes * length / plain.length);
    of(keyspace)->passed_bytes = 0;
}

static void watch_for_drift(struct prefix_group *group, size_t plain_bytes, size_t stored_bytes) {
    group->seen_bytes += plain_bytes;
    group->recent_plain_bytes += plain_bytes;
    group->recent_stored_bytes += stored_bytes;
    if (group->recent_plain_bytes < RATIO_WINDOW_BYTES)
        return;
    float ratio = (float)group->recent_stored_bytes / (float)group->recent_plain_bytes;
    if (!group->trained_ratio || ratio < group->trained_ratio)
        group->trained_ratio = ratio;
    else if (ratio > group->trained_ratio * drift_factor)
        group->train_at_bytes = MIN(group->train_at_bytes, group->seen_bytes);
    group->recent_plain_bytes = group->recent_stored_bytes = 0;
}

void dictionaries_note_attempt(struct keyspace *keyspace, struct prefix_group *group, struct slice plain,
                               size_t stored_bytes) {
    struct dictionaries *all = of(keyspace);
    /* Small values often shrink only with a dictionary, so failures count once one has been tried. */
    bool was_judged = all->shared.train_at_bytes && !all->training;
    group->failures = stored_bytes < plain.length ? 0 : group->failures + was_judged;
    watch_for_drift(group, plain.length, stored_bytes);
    if (!group->dictionary && group != &all->shared)
        watch_for_drift(&all->shared, plain.length, stored_bytes);
    if (dictionaries_need_samples(keyspace, group))
        dictionaries_add_sample(keyspace, plain, stored_bytes);
    else
        all->passed_bytes += plain.length;
}

static void postpone_training(struct prefix_group *group) {
    group->train_at_bytes = group->seen_bytes + MIN(3 * MAX(group->seen_bytes, FIRST_OWN_BYTES), RETRAINING_MAX_BYTES);
    group->trained_ratio = 0;
    group->recent_plain_bytes = group->recent_stored_bytes = 0;
}

/* A further dictionary must save more than it takes, on as much of its group as the cache may come to hold. */
static bool pays(const struct keyspace *keyspace, const struct prefix_group *group, const struct training *training) {
    const struct dictionaries *all = of(keyspace);
    float saved_bytes = (float)training->rival_bytes - (float)training->test_compressed_bytes;
    if (!training->dictionary_bytes || saved_bytes < least_gain * (float)training->rival_bytes)
        return false;
    if (group->dictionary || group == &all->shared)
        return true;
    size_t limit_bytes = keyspace->room.limit_bytes, encoders = 1;
    for (size_t i = 0; i < PREFIX_GROUPS; i++)
        encoders += all->groups[i].dictionary != NO_DICTIONARY;
    float held_bytes = 4 * (float)group->seen_bytes;
    if (limit_bytes)
        held_bytes = MIN(held_bytes, 3 * (float)limit_bytes / (float)encoders);
    return held_bytes * saved_bytes / (float)training->test_bytes > ENCODER_BYTES;
}

static void install(struct keyspace *keyspace, struct prefix_group *group, struct slice bytes) {
    struct dictionaries *all = of(keyspace);
    unsigned id = NO_DICTIONARY + 1;
    while (id < DICTIONARY_IDS && all->by_id[id])
        id++;
    ZSTD_DDict *decoder = id < DICTIONARY_IDS ? ZSTD_createDDict(bytes.data, bytes.length) : NULL;
    if (!decoder)
        return;
    retire(keyspace, group);
    all->by_id[id] = memory_allocate(keyspace->memory, MEMORY_FIXED, sizeof(struct value_dictionary));
    *all->by_id[id] = (struct value_dictionary){
        .decoder = decoder,
        .bytes = memcpy(memory_allocate(keyspace->memory, MEMORY_FIXED, bytes.length), bytes.data, bytes.length),
        .length = bytes.length,
        .is_shared = group == &all->shared};
    dictionaries_encoder(keyspace, id);
    group->dictionary = (uint8_t)id;
    for (size_t i = 0; i < PREFIX_GROUPS; i++)
        all->groups[i].failures = 0;
    all->shared.failures = 0;
    keyspace->compression.stats.dictionaries++;
    compressor_owe_pass(keyspace);
}

void compression_finish_training(struct keyspace *keyspace) {
    struct dictionaries *all = of(keyspace);
    struct training *training = all->training;
    all->is_running = false;
    keyspace->compression.stats.trainings++;
    if (all->trainee) {
        postpone_training(all->trainee);
        if (pays(keyspace, all->trainee, training))
            install(keyspace, all->trainee, (struct slice){training->dictionary, training->dictionary_bytes});
    }
    abandon_training(keyspace);
}

static void end_sampling(struct keyspace *keyspace) {
    struct dictionaries *all = of(keyspace);
    struct compression_host *host = keyspace->compression.host;
    if (all->training->sample_bytes < SAMPLES_MIN_BYTES) {
        postpone_training(all->trainee);
        abandon_training(keyspace);
        return;
    }
    all->is_running = true;
    if (!host || !host->train(host, all->training)) {
        training_run(all->training);
        compression_finish_training(keyspace);
    }
}

void dictionaries_train_if_ready(struct keyspace *keyspace) {
    struct dictionaries *all = of(keyspace);
    if (all->training && !all->is_running && (training_is_full(all->training) || all->passed_bytes > PATIENCE_BYTES))
        end_sampling(keyspace);
    if (all->is_running && keyspace->compression.is_loading)
        keyspace->compression.host->await_training(keyspace->compression.host);
}

/* A training that began during this pass gets one more for its samples. */
bool dictionaries_end_pass(struct keyspace *keyspace) {
    struct dictionaries *all = of(keyspace);
    if (all->training && !all->is_running) {
        if (all->training->sample_bytes < SAMPLES_MIN_BYTES && all->passed_bytes < PATIENCE_BYTES) {
            all->passed_bytes = PATIENCE_BYTES;
            return true;
        }
        end_sampling(keyspace);
    }
    bool waits = false;
    for (struct prefix_group *group = all->groups; group < all->groups + PREFIX_GROUPS; group++) {
        waits |= group->was_seen && is_due(all, group) && !group->dictionary;
        group->was_seen = false;
    }
    return waits;
}

void dictionaries_hold(struct keyspace *keyspace, unsigned id) {
    if (id)
        of(keyspace)->by_id[id]->values++;
}

void dictionaries_release(struct keyspace *keyspace, unsigned id) {
    if (!id)
        return;
    struct value_dictionary *dictionary = of(keyspace)->by_id[id];
    if (--dictionary->values == FEW_VALUES - 1 && !dictionary->encoder)
        keyspace->compression.has_news = true;
    for (size_t i = 0; !dictionary->values && i <= PREFIX_GROUPS; i++) {
        struct prefix_group *group = i < PREFIX_GROUPS ? &of(keyspace)->groups[i] : &of(keyspace)->shared;
        if (group->dictionary == id) {
            retire(keyspace, group);
            group->seen_bytes = 0;
            group->train_at_bytes = i < PREFIX_GROUPS ? FIRST_OWN_BYTES : 0;
            return;
        }
    }
    free_if_unused(keyspace, id);
}

void dictionaries_retire_all(struct keyspace *keyspace) {
    struct dictionaries *all = of(keyspace);
    reset(keyspace, &all->shared);
    for (size_t i = 0; i < PREFIX_GROUPS; i++)
        reset(keyspace, &all->groups[i]);
    ZSTD_freeCCtx(all->bare_encoder);
    all->bare_encoder = NULL;
}

size_t dictionaries_bytes(const struct keyspace *keyspace) {
    size_t bytes = 0;
    for (size_t id = 0; keyspace->compression.work && id < DICTIONARY_IDS; id++) {
        const struct value_dictionary *dictionary = of(keyspace)->by_id[id];
        if (dictionary)
            bytes += ZSTD_sizeof_DDict(dictionary->decoder) +
                     (dictionary->encoder ? dictionary->length + ZSTD_sizeof_CCtx(dictionary->encoder) : 0);
    }
    return bytes;
}
