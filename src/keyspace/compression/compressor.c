/*
 * While memory is plentiful, an unhurried pass over all keys compresses those that have been idle. Once it is short,
 * all but the hot values are compressed: by one hurried pass, and from then on as they are written. Hot values may take
 * a small share of the limit, and the time within which a key counts as hot shrinks until they fit. Eviction keeps the
 * unused part of that share free, so that reads never cost a key. A prefix that nears its quota is treated as if memory
 * were short.
 */
#include "keyspace/compression/compressor.h"

#include "keyspace/eviction/metadata.h"
#include "keyspace/room.h"
#include "types/string/string_value.h"
#include "types/value.h"

enum {
    SHORT_SHARE = 8, /* memory is short when less than this share of the limit is free */
    HOT_SHARE = 24,
    RESERVE_SHARE_OF_SAVINGS = 6,
    NEAR_QUOTA_SHARE = 4,
    OVERSHOOT_SHARE = 64,
    LARGEST_SHARE = 16,
    LOAD_MARGIN_SHARE = 128,
    LOAD_GRACE_SHARE = 64,
    TRAINING_HEAP_BYTES = 1280 * KIB,
    /* Work is counted in bytes compressed, at about 7 ns each. */
    WORK_PER_STEP = 8 * KIB,
    WORK_PER_KEY = 16,
    WORK_PER_VALUE = 256,
    WORK_PER_MS = 128 * KIB,
    /* An unhurried pass is followed by a pause of this many times its fruitless work. */
    PAUSE_FACTOR = 200,
    PAUSE_MIN_MS = 500,
    RANDOM_WRITES_BEFORE_SKIPPING = 32,
    RANDOM_WRITES_SKIPPED = 63,
    LARGE_TRIAL_BYTES = 4 * CODEC_MAX_BYTES,
};

/* If memory runs out before this much is loaded, thorough compression would not make up for it. */
static const double least_hopeful_share = 0.8;

struct slice_progress {
    size_t work;
    bool has_saved;
};

static struct compressor *of(const struct keyspace *keyspace) {
    return &keyspace->compression.work->compressor;
}

static size_t hot_budget_bytes(const struct keyspace *keyspace) {
    return keyspace->compression.is_loading ? 0 : keyspace->room.limit_bytes / HOT_SHARE;
}

static bool is_exempt(const struct keyspace *keyspace, const struct object *object) {
    const struct rule *rule = rule_for_key(&keyspace->rules, object_key(object));
    return rule && rule->terms.no_compression;
}

/* What the key's prefix may grow by, and still be short of the last part of its quota. */
static size_t quota_room_bytes(const struct keyspace *keyspace, struct slice key) {
    const struct rule *rule = keyspace->tenants.has_quotas ? rule_for_key(&keyspace->rules, key) : NULL;
    if (!rule || rule->tenant.quota_bytes == SIZE_MAX)
        return SIZE_MAX;
    size_t near_bytes = rule->tenant.quota_bytes - rule->tenant.quota_bytes / NEAR_QUOTA_SHARE;
    return near_bytes - MIN(near_bytes, rule->counts.bytes);
}

/* Whether the value can be plain without making memory short. The margin keeps it from being compressed again at once.
 */
static bool has_plenty_for(const struct keyspace *keyspace, const struct object *stored) {
    size_t bytes = compression_plain_length(stored);
    size_t kept_bytes = keyspace->room.limit_bytes / SHORT_SHARE + hot_budget_bytes(keyspace);
    return room_free_bytes(keyspace) > kept_bytes + bytes;
}

static bool fits_quota(const struct keyspace *keyspace, const struct object *stored) {
    return quota_room_bytes(keyspace, object_key(stored)) > 2 * compression_plain_length(stored);
}

/* What a load has to leave for the C heap, which is not measured meanwhile. */
static size_t heap_bytes(const struct keyspace *keyspace) {
    return TRAINING_HEAP_BYTES + dictionaries_bytes(keyspace);
}

/* Where little is saved, little is kept free. */
static void update_reserve(struct keyspace *keyspace) {
    const struct compression *compression = &keyspace->compression;
    size_t budget_bytes = hot_budget_bytes(keyspace);
    size_t bytes =
        compression->is_loading ? heap_bytes(keyspace) : budget_bytes - MIN(budget_bytes, of(keyspace)->hot_bytes);
    size_t saved_bytes = compression->stats.plain_bytes - compression->stats.stored_bytes;
    keyspace->compression.reserve_bytes =
        compression->settings.enabled ? MIN(bytes, saved_bytes / RESERVE_SHARE_OF_SAVINGS) : 0;
}

void compressor_owe_pass(struct keyspace *keyspace) {
    keyspace->compression.has_news = keyspace->compression.owes_pass = true;
}

static void queue_write(struct keyspace *keyspace, const struct entry *entry) {
    struct compressor *compressor = of(keyspace);
    bool is_pressed = keyspace->compression.is_short || !quota_room_bytes(keyspace, entry->key);
    if (!is_pressed || compressor->writes_added - compressor->writes_taken == RECENT_WRITES)
        compressor_owe_pass(keyspace);
    else
        compressor->recent_writes[compressor->writes_added++ % RECENT_WRITES] =
            (struct recent_write){entry->hash, entry->db};
}

void compressor_note_write(struct keyspace *keyspace, const struct entry *entry, size_t bytes_before) {
    struct compression *compression = &keyspace->compression;
    struct slice bytes = stored_compressible_bytes(entry->stored);
    bool was_compressed = compression->is_editing, is_large = object_is_external(entry->stored);
    compression->is_editing = false;
    compression->has_news |= object_is_compressed(entry->stored); /* its new name may be exempt */
    /* Switched off, it still keeps a full cache from swelling as its compressed values are changed. */
    if (!bytes.length || !(compression->settings.enabled || was_compressed))
        return;
    /* With memory to spare, the value is not even looked at. */
    if (!compression->is_short && !keyspace->tenants.has_quotas) {
        compressor_owe_pass(keyspace);
        return;
    }
    if (!is_large && codec_looks_random(bytes)) {
        if (++compression->random_writes >= RANDOM_WRITES_BEFORE_SKIPPING)
            compression->writes_to_skip = RANDOM_WRITES_SKIPPED;
        return;
    }
    compression->random_writes = 0;
    if (is_large || value_bytes(keyspace->memory, entry->stored) > bytes_before)
        queue_write(keyspace, entry);
    else
        compression->has_news = true;
}

bool compressor_is_warm(const struct keyspace *keyspace, uint32_t use) {
    return word_counter(use) > COUNTER_NEW && word_idle_ms(keyspace, use) < of(keyspace)->hot_idle_ms;
}

/* Warm values leave half of the budget to hot ones. Reads must never cost a key, so half of the headroom stays. */
bool compressor_admit_hot(struct keyspace *keyspace, const struct object *stored, enum heat heat) {
    if (!fits_quota(keyspace, stored))
        return false;
    if (!has_plenty_for(keyspace, stored)) {
        size_t bytes = compression_plain_length(stored), budget_bytes = hot_budget_bytes(keyspace);
        if (of(keyspace)->hot_bytes + bytes > (heat == HEAT_HOT ? budget_bytes : budget_bytes / 2) ||
            room_committed_bytes(keyspace) + bytes + keyspace->room.headroom_bytes / 2 > keyspace->room.limit_bytes)
            return false;
        of(keyspace)->hot_bytes += bytes;
        update_reserve(keyspace);
    }
    keyspace->compression.has_news = true;
    return true;
}

static void note_failure(struct keyspace *keyspace, size_t bytes) {
    keyspace->compression.stats.failures++;
    of(keyspace)->pass.vain_work += bytes + WORK_PER_VALUE;
}

static void end_large(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    if (compressor->large.output)
        blob_release(keyspace->memory, compressor->large.output);
    value_release(keyspace->memory, compressor->large.source);
    compressor->large.source = NULL;
}

/* A large string takes more memory until it is done. Loads and replicas cannot evict for that, and pass the limit. */
static bool large_must_wait(const struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes, most_bytes = limit_bytes / OVERSHOOT_SHARE;
    return limit_bytes && !keyspace->compression.is_loading && !keyspace->time.holders &&
           of(keyspace)->large.output->length + CODEC_MAX_BYTES > most_bytes &&
           room_committed_bytes(keyspace) + CODEC_MAX_BYTES > limit_bytes + most_bytes;
}

/* A blob that a reply or another key shares would not be freed. */
static void begin_large(struct keyspace *keyspace, const struct table *table, const struct object *object) {
    struct compressor *compressor = of(keyspace);
    const struct blob *plain = object_external(object);
    struct blob *output =
        plain->references == 1 && !compressor->large.source ? blob_reserve(keyspace->memory, plain->length) : NULL;
    if (!output) {
        keyspace->compression.has_news = true;
        return;
    }
    compressor->large.output = blob_resize(keyspace->memory, output, LARGE_HEADER_BYTES);
    memcpy(compressor->large.output->data, &(uint64_t){plain->length}, LARGE_HEADER_BYTES);
    compressor->large.source = value_freeze(keyspace->memory, object);
    compressor->large.offset = 0;
    compressor->large.db = table->db;
}

/* The frozen view shares the blob, so any change has given the key another one. */
static void finish_large(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    struct table *table = keyspace->tables[compressor->large.db];
    struct slice key = object_key(compressor->large.source);
    struct position position;
    const struct object *object = table ? table_find(table, table_hash(table, key), key, &position) : NULL;
    if (object && object_is_external(object) && !is_exempt(keyspace, object) &&
        object_external(object) == object_external(compressor->large.source)) {
        struct blob *output = blob_trim(keyspace->memory, compressor->large.output);
        stored_exchange(keyspace, table, position, stored_create_large(keyspace, object, output));
        compressor->large.output = NULL;
        keyspace->compression.stats.compressions++;
    }
    end_large(keyspace);
}

static void continue_large(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    struct slice plain = string_value(compressor->large.source);
    struct slice piece = {plain.data + compressor->large.offset,
                          MIN(plain.length - compressor->large.offset, CODEC_MAX_BYTES)};
    struct slice frame = SLICE("");
    if (piece.length >= COMPRESSIBLE_MIN_BYTES && !codec_looks_random(piece))
        frame = codec_compress(keyspace->compression.work->codec, dictionaries_encoder(keyspace, NO_DICTIONARY), piece);
    struct slice kept = frame.length ? frame : piece;
    size_t at = compressor->large.output->length, length = at + PIECE_HEADER_BYTES + kept.length;
    size_t done = compressor->large.offset += piece.length;
    if (done >= MIN(plain.length, LARGE_TRIAL_BYTES) && length > done - done / 8) {
        note_failure(keyspace, done);
        end_large(keyspace);
        return;
    }
    struct blob *output = compressor->large.output = blob_resize(keyspace->memory, compressor->large.output, length);
    memcpy(output->data + at, &(uint16_t){(uint16_t)frame.length}, PIECE_HEADER_BYTES);
    memcpy(output->data + at + PIECE_HEADER_BYTES, kept.data, kept.length);
    if (done == plain.length)
        finish_large(keyspace);
}

/* The object may be compressed already. */
static void compress_small(struct keyspace *keyspace, struct table *table, struct position position,
                           struct prefix_group *group, struct slice plain, struct slice_progress *progress) {
    const struct object *object = table_object_at(table, position);
    unsigned id = dictionaries_current(keyspace, group);
    struct slice frame = codec_compress(keyspace->compression.work->codec, dictionaries_encoder(keyspace, id), plain);
    bool is_again = object_is_compressed(object);
    progress->work += plain.length + WORK_PER_VALUE;
    if (!is_again)
        dictionaries_note_attempt(keyspace, group, plain, frame.length ? frame.length : plain.length);
    bool is_squeezing = keyspace->compression.work->dictionaries.effort == CODEC_THOROUGH;
    if (!frame.length || (is_again && is_squeezing && frame.length >= object_value(object).length)) {
        note_failure(keyspace, plain.length);
        return;
    }
    stored_exchange(keyspace, table, position, stored_create(keyspace, object, id, frame));
    keyspace->compression.stats.compressions++;
    progress->has_saved = true;
}

static void compress(struct keyspace *keyspace, struct table *table, struct position position, struct slice plain,
                     struct slice_progress *progress) {
    const struct object *object = table_object_at(table, position);
    if (object_is_external(object)) {
        begin_large(keyspace, table, object);
        return;
    }
    struct prefix_group *group = dictionaries_group(keyspace, object_key(object), plain.length);
    if (dictionaries_is_worth_trying(group))
        compress_small(keyspace, table, position, group, plain, progress);
}

static struct slice wanted_bytes(const struct keyspace *keyspace, const struct object *object) {
    struct slice bytes = stored_compressible_bytes(object);
    /* Each use makes a plain copy, which is not paid for with keys. */
    if (keyspace->room.limit_bytes && bytes.length > MAX(keyspace->room.limit_bytes / LARGEST_SHARE, MIB))
        return SLICE("");
    if (!bytes.length || (!object_is_external(object) && codec_looks_random(bytes)) || is_exempt(keyspace, object))
        return SLICE("");
    return bytes;
}

static bool is_hot(const struct keyspace *keyspace, const struct object *object) {
    return word_counter(object->use) > COUNTER_NEW &&
           word_idle_ms(keyspace, object->use) <= of(keyspace)->hot_idle_ms &&
           quota_room_bytes(keyspace, object_key(object));
}

/* The adaptive policies' clock stands still without traffic, so they cannot tell how long a new key has been idle. */
static bool is_idle(const struct keyspace *keyspace, const struct object *object) {
    return word_idle_ms(keyspace, object->use) >= keyspace->compression.settings.idle_seconds * 1000 ||
           (word_has_ticks(object->use) && word_counter(object->use) <= COUNTER_NEW);
}

static void take_recent_write(struct keyspace *keyspace, struct slice_progress *progress) {
    struct compressor *compressor = of(keyspace);
    struct recent_write write = compressor->recent_writes[compressor->writes_taken++ % RECENT_WRITES];
    struct table *table = keyspace->tables[write.db];
    struct position position;
    const struct object *object = table ? table_find_hash(table, write.hash, &position) : NULL;
    struct slice plain = object ? wanted_bytes(keyspace, object) : SLICE("");
    progress->work += 4 * WORK_PER_KEY;
    if (!plain.length)
        return;
    if (is_hot(keyspace, object) && compressor->hot_bytes + plain.length <= hot_budget_bytes(keyspace)) {
        compressor->hot_bytes += plain.length;
        keyspace->compression.has_news = true;
    } else {
        compress(keyspace, table, position, plain, progress);
    }
}

static void visit_plain(struct keyspace *keyspace, struct table *table, struct position position,
                        struct slice_progress *progress) {
    struct compressor *compressor = of(keyspace);
    const struct object *object = table_object_at(table, position);
    struct slice plain = keyspace->compression.settings.enabled ? stored_compressible_bytes(object) : SLICE("");
    if (!plain.length)
        return;
    bool is_short = keyspace->compression.is_short;
    bool stays = is_short ? is_hot(keyspace, object)
                          : !is_idle(keyspace, object) && quota_room_bytes(keyspace, object_key(object));
    if ((is_short || !stays) && !wanted_bytes(keyspace, object).length)
        return;
    if (stays && is_short && compressor->pass.hot_bytes + plain.length > hot_budget_bytes(keyspace)) {
        compressor->pass.met_too_many_hot = true;
        stays = false;
    }
    if (!stays) {
        compress(keyspace, table, position, plain, progress);
        return;
    }
    compressor->pass.hot_bytes += is_short ? plain.length : 0;
    keyspace->compression.has_news = true;
    keyspace->compression.owes_pass |= !is_short;
}

static void visit_compressed(struct keyspace *keyspace, struct table *table, struct position position,
                             struct slice_progress *progress) {
    const struct object *object = table_object_at(table, position);
    if (!keyspace->compression.settings.enabled || is_exempt(keyspace, object)) {
        if (has_plenty_for(keyspace, object) && fits_quota(keyspace, object)) {
            progress->work += compression_plain_length(object) / 2;
            views_restore(keyspace, table, position);
        } else {
            keyspace->compression.has_news = true;
        }
        return;
    }
    if (object_is_external(object))
        return;
    const struct dictionaries *dictionaries = &keyspace->compression.work->dictionaries;
    struct prefix_group *group = dictionaries_group(keyspace, object_key(object), object_value(object).length);
    unsigned id = stored_dictionary(object);
    if (dictionaries->effort == CODEC_THOROUGH || dictionaries_is_outdated(keyspace, group, id)) {
        compress_small(keyspace, table, position, group, stored_read(keyspace, object), progress);
    } else if (!group->dictionary && dictionaries_need_samples(keyspace, group)) {
        struct slice plain = stored_read(keyspace, object);
        dictionaries_add_sample(keyspace, plain, object_value(object).length);
        progress->work += plain.length / 2;
    }
}

static void begin_pass(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    memset(&compressor->pass, 0, sizeof compressor->pass);
    compressor->pass.is_running = true;
    compressor->pass.is_hurried = keyspace->compression.owes_pass && keyspace->compression.is_short;
    keyspace->compression.has_news = keyspace->compression.owes_pass = false;
}

static void end_pass(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    compressor->pass.is_running = false;
    compressor->hot_bytes = compressor->pass.hot_bytes;
    if (compressor->pass.met_too_many_hot)
        compressor->hot_idle_ms /= 2;
    else if (compressor->hot_bytes < hot_budget_bytes(keyspace) / 2)
        compressor->hot_idle_ms = 2 * compressor->hot_idle_ms + 1;
    compressor->hot_idle_ms = MIN(compressor->hot_idle_ms, keyspace->compression.settings.idle_seconds * 1000);
    compressor->next_pass_ms = keyspace->time.elapsed_ms +
                               MAX((int64_t)(compressor->pass.vain_work * PAUSE_FACTOR / WORK_PER_MS), PAUSE_MIN_MS);
    memset(keyspace->compression.work->views.recent_reads, 0, sizeof keyspace->compression.work->views.recent_reads);
    if (keyspace->compression.settings.enabled && dictionaries_end_pass(keyspace))
        keyspace->compression.has_news = true;
}

static void continue_pass(struct keyspace *keyspace, struct slice_progress *progress) {
    struct compressor *compressor = of(keyspace);
    struct table *table = keyspace->tables[compressor->pass.db];
    struct position position;
    progress->work += WORK_PER_KEY;
    compressor->pass.vain_work += WORK_PER_KEY;
    if (table && table_walk_next(table, &compressor->pass.walk, &position)) {
        bool is_compressed = object_is_compressed(table_object_at(table, position));
        (is_compressed ? visit_compressed : visit_plain)(keyspace, table, position, progress);
        return;
    }
    compressor->pass.walk = (struct table_walk){0};
    if (++compressor->pass.db == keyspace->database_count)
        end_pass(keyspace);
}

/* All else is compressed, so keys have to make way for a large string that waits. If none can, it is given up. */
static bool leave_room_to_eviction(struct keyspace *keyspace) {
    if (of(keyspace)->large.source && !eviction_available_bytes(keyspace))
        end_large(keyspace);
    return false;
}

/* Returns false when it ran out of things to do. */
static bool work(struct keyspace *keyspace, bool only_hurried, struct slice_progress *progress) {
    struct compression *compression = &keyspace->compression;
    struct compressor *compressor = of(keyspace);
    while (progress->work < WORK_PER_STEP && !(only_hurried && progress->has_saved)) {
        bool is_owed = compression->owes_pass && compression->is_short && compression->settings.enabled;
        if (compressor->large.source && !large_must_wait(keyspace)) {
            continue_large(keyspace);
            return progress->has_saved = true;
        }
        if (compressor->writes_taken < compressor->writes_added)
            take_recent_write(keyspace, progress);
        else if (compressor->pass.is_running && (compressor->pass.is_hurried || is_owed || !only_hurried))
            continue_pass(keyspace, progress);
        else if (is_owed ||
                 (!only_hurried && compression->has_news && keyspace->time.elapsed_ms >= compressor->next_pass_ms))
            begin_pass(keyspace);
        else
            return leave_room_to_eviction(keyspace);
        dictionaries_train_if_ready(keyspace);
    }
    return true;
}

bool compressor_step(struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes;
    keyspace->compression.is_short = limit_bytes && room_free_bytes(keyspace) < limit_bytes / SHORT_SHARE;
    update_reserve(keyspace);
    struct slice_progress progress = {0};
    return work(keyspace, false, &progress) || progress.work;
}

static void set_grace(struct keyspace *keyspace, size_t bytes) {
    keyspace->room.uncharged_bytes += bytes - of(keyspace)->load.grace_bytes;
    of(keyspace)->load.grace_bytes = bytes;
}

/* Compression leaves holes, and no upkeep runs during a load. */
static bool close_holes(struct keyspace *keyspace) {
    size_t limit_bytes = keyspace->room.limit_bytes, used_bytes = memory_used(keyspace->memory);
    return used_bytes + keyspace->compression.reserve_bytes > limit_bytes &&
           used_bytes > room_committed_bytes(keyspace) + limit_bytes / OVERSHOOT_SHARE &&
           (memory_release_step(keyspace->memory) || memory_compact_step(keyspace->memory));
}

/* A cache that was full must fit again, though its new dictionaries may be a little worse than the old ones. So before
   a load gives up any key, it compresses what it has once more, as well as it can. Then it passes the limit for a
   while: by the tables for that, and by a large string that has to be read before it can be compressed. */
static bool make_room_for_load(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    update_reserve(keyspace);
    if (close_holes(keyspace) || work(keyspace, true, &(struct slice_progress){0}))
        return true;
    if (!keyspace->compression.stats.values)
        return false;
    if (!compressor->load.has_squeezed && !compressor->load.is_hopeless && !compressor->load.has_lost_keys) {
        compressor->load.has_squeezed = true;
        dictionaries_set_effort(keyspace, CODEC_THOROUGH);
        compressor_owe_pass(keyspace);
        return true;
    }
    size_t grace_bytes = keyspace->room.limit_bytes / LOAD_GRACE_SHARE + compressor->load.largest_bytes;
    grace_bytes = MIN(grace_bytes + TRAINING_HEAP_BYTES, keyspace->room.limit_bytes / 2);
    if (compressor->load.is_ending || compressor->load.has_lost_keys || grace_bytes <= compressor->load.grace_bytes) {
        compressor->load.has_lost_keys = true;
        set_grace(keyspace, 0);
        return false;
    }
    set_grace(keyspace, grace_bytes);
    return true;
}

void compressor_note_request(struct keyspace *keyspace, size_t bytes) {
    if (keyspace->compression.work && keyspace->compression.is_loading)
        of(keyspace)->load.largest_bytes = MAX(of(keyspace)->load.largest_bytes, bytes);
}

void compression_note_load_progress(struct keyspace *keyspace, double share) {
    if (keyspace->compression.work)
        of(keyspace)->load.is_hopeless = share < least_hopeful_share;
}

static bool is_any_quota_passed(const struct keyspace *keyspace) {
    CHAIN_EACH (link, &keyspace->tenants.over) {
        const struct rule *rule = CONTAINER_OF(link, struct rule, tenant.over_link);
        if (rule->counts.bytes > rule->tenant.quota_bytes)
            return true;
    }
    return false;
}

bool compression_finish_load_step(struct keyspace *keyspace) {
    if (!keyspace->compression.settings.enabled)
        return false;
    of(keyspace)->load.is_ending = true;
    set_grace(keyspace, 0);
    size_t limit_bytes = keyspace->room.limit_bytes;
    size_t margin_bytes = limit_bytes / LOAD_MARGIN_SHARE + heap_bytes(keyspace);
    bool is_tight = limit_bytes && room_committed_bytes(keyspace) + margin_bytes > limit_bytes;
    return (is_tight || is_any_quota_passed(keyspace)) && compressor_make_room(keyspace);
}

void compressor_end_load(struct keyspace *keyspace) {
    set_grace(keyspace, 0);
    memset(&of(keyspace)->load, 0, sizeof of(keyspace)->load);
    dictionaries_set_effort(keyspace, CODEC_NORMAL);
    update_reserve(keyspace);
}

bool compressor_make_room(struct keyspace *keyspace) {
    if (LIKELY(!keyspace->compression.work))
        return false;
    keyspace->compression.is_short = true;
    if (keyspace->compression.is_loading && keyspace->compression.settings.enabled)
        return make_room_for_load(keyspace);
    struct slice_progress progress = {0};
    work(keyspace, true, &progress);
    return progress.has_saved;
}

bool compressor_try(struct keyspace *keyspace, struct table *table, struct position position) {
    const struct object *object = table_object_at(table, position);
    if (!keyspace->compression.settings.enabled || object_is_external(object))
        return false;
    struct slice plain = wanted_bytes(keyspace, object);
    struct slice_progress progress = {0};
    if (plain.length)
        compress(keyspace, table, position, plain, &progress);
    dictionaries_train_if_ready(keyspace);
    return progress.has_saved;
}

bool compressor_catch_up(struct keyspace *keyspace) {
    struct compressor *compressor = of(keyspace);
    struct slice_progress progress = {0};
    while (!progress.has_saved && progress.work < WORK_PER_STEP && !compressor->large.source &&
           compressor->writes_taken < compressor->writes_added) {
        take_recent_write(keyspace, &progress);
        dictionaries_train_if_ready(keyspace);
    }
    return progress.has_saved;
}

void compressor_stop(struct keyspace *keyspace) {
    if (of(keyspace)->large.source)
        end_large(keyspace);
    of(keyspace)->writes_taken = of(keyspace)->writes_added;
}
