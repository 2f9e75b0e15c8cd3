#include "keyspace/compression/control.h"

#include "base/metric.h"
#include "base/option.h"
#include "keyspace/state.h"

struct compression_settings *compression_settings(struct keyspace *keyspace) {
    return &keyspace->compression.settings;
}

void compression_apply_settings(struct keyspace *keyspace) {
    struct compression *compression = &keyspace->compression;
    if (compression->settings.enabled && !compression->work) {
        compression->work = memory_allocate_zeroed(keyspace->memory, sizeof *compression->work);
        compression->work->codec = codec_create();
        compression->work->views.open.memory = keyspace->memory;
        chain_init(&compression->work->views.copies);
    }
    if (!compression->work)
        return;
    if (!compression->settings.enabled)
        compressor_stop(keyspace);
    compression->work->compressor.hot_idle_ms = compression->settings.idle_seconds * 1000;
    compression->work->compressor.next_pass_ms = 0;
    compressor_owe_pass(keyspace);
}

static void await_training(struct keyspace *keyspace) {
    struct compression *compression = &keyspace->compression;
    if (compression->work && compression->work->dictionaries.is_running)
        compression->host->await_training(compression->host);
}

void compression_set_host(struct keyspace *keyspace, struct compression_host *host) {
    await_training(keyspace);
    keyspace->compression.host = host;
}

void compression_set_loading(struct keyspace *keyspace, bool is_loading) {
    struct compression *compression = &keyspace->compression;
    compression->is_loading = is_loading;
    if (compression->work)
        compressor_end_load(keyspace);
}

void compression_free(struct keyspace *keyspace) {
    struct compression *compression = &keyspace->compression;
    if (!compression->work)
        return;
    await_training(keyspace);
    compressor_stop(keyspace);
    compressor_end_load(keyspace);
    views_clear(keyspace);
    CHECK(!compression->stats.values);
    dictionaries_retire_all(keyspace);
    codec_destroy(compression->work->codec);
    memory_free(keyspace->memory, compression->work);
    compression->work = NULL;
}

bool compression_step(struct keyspace *keyspace) {
    struct compression *compression = &keyspace->compression;
    if (LIKELY(!compression->work))
        return false;
    compression_release_views(keyspace);
    if (!compression->settings.enabled && !compression->stats.values && !compression->work->dictionaries.is_running &&
        chain_is_empty(&compression->work->views.copies)) {
        compression_free(keyspace);
        return false;
    }
    return views_step(keyspace) || compressor_step(keyspace);
}

/* What is exempt may have gone into dictionaries, so no further value is compressed with those. */
void compression_note_rules(struct keyspace *keyspace, bool exempts_more) {
    if (!keyspace->compression.work)
        return;
    if (exempts_more)
        dictionaries_retire_all(keyspace);
    keyspace->compression.work->compressor.next_pass_ms = 0;
    compressor_owe_pass(keyspace);
}

static bool apply(void *owner, struct text *error) {
    (void)error;
    compression_apply_settings(owner);
    return true;
}

#define SETTING(field) .offset = offsetof(struct keyspace, compression.settings.field), .apply = apply

static const struct option_row option_rows[] = {
    {"value-compression", .type = OPTION_BOOL, SETTING(enabled), .initial = "no",
     .help = "Whether cold values are stored compressed, in the background and ahead of any eviction."},
    {"value-compression-idle-time", .type = OPTION_INTEGER, SETTING(idle_seconds), .most = 86400, .initial = "5",
     .help = "Seconds without use after which a value is compressed even though memory is not short."},
};

void compression_default_settings(struct keyspace *keyspace) {
    options_set_defaults(option_rows, COUNT_OF(option_rows), keyspace);
}

static double read_dictionary_bytes(void *owner) {
    return (double)dictionaries_bytes(owner);
}

#define STAT(field) .offset = offsetof(struct keyspace, compression.stats.field)

static const struct metric_row metric_rows[] = {
    {"memory", "compressed_values", METRIC_GAUGE, STAT(values), .help = "Values that are stored compressed."},
    {"memory", "compressed_plain_bytes", METRIC_GAUGE, STAT(plain_bytes),
     .help = "What those values would take plain."},
    {"memory", "compressed_stored_bytes", METRIC_GAUGE, STAT(stored_bytes), .help = "What they take compressed."},
    {"memory", "compression_dictionaries", METRIC_GAUGE, STAT(dictionaries), .help = "Dictionaries in memory."},
    {"memory", "compression_dictionary_bytes", METRIC_GAUGE, .read = read_dictionary_bytes,
     .help = "What the dictionaries take, with their tables."},
    {"stats", "value_compressions", METRIC_COUNTER, STAT(compressions), .help = "Times that a value was compressed."},
    {"stats", "value_compression_failures", METRIC_COUNTER, STAT(failures),
     .help = "Times that a value was tried, and did not shrink enough."},
    {"stats", "value_decompressions", METRIC_COUNTER, STAT(decompressions),
     .help = "Times that a command needed a value that was compressed."},
    {"stats", "compression_trainings", METRIC_COUNTER, STAT(trainings), .help = "Dictionaries that were trained."},
};

void compression_declare(struct keyspace *keyspace, struct options *options, struct metrics *metrics) {
    options_declare(options, option_rows, COUNT_OF(option_rows), keyspace);
    metrics_declare(metrics, metric_rows, COUNT_OF(metric_rows), keyspace);
}
