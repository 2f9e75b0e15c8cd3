#include "persistence/aof/aof.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/metric.h"
#include "base/option.h"
#include "persistence/aof/files.h"
#include "persistence/aof/replay.h"
#include "persistence/loading.h"
#include "runtime/call.h"

enum {
    /* Without a whole log nothing is durable. With one, each failed rewrite leaves another increment behind. */
    REPAIR_RETRY_SECONDS_MAX = 4,
    REWRITE_RETRY_SECONDS_MAX = 3600,
};

struct aof {
    struct storage *storage;
    struct instance *instance;
    struct aof_writer *writer;
    struct aof_files files;
    bool is_enabled, cuts_torn_tail;
    int64_t growth_percent, rewrite_min_bytes;
};

bool aof_is_enabled(const struct aof *aof) {
    return aof->is_enabled;
}

static bool replay(struct aof *aof, int directory, const struct aof_manifest *manifest, struct text *error) {
    int64_t began_us = clock_monotonic_us();
    if (!aof_replay_run(&(struct aof_replay){aof->storage, directory, manifest, aof->cuts_torn_tail}, error))
        return false;
    log_write(aof->instance->log, LOG_LEVEL_NOTICE, "DB loaded from append only file: %.3f seconds",
              (double)(clock_monotonic_us() - began_us) / 1e6);
    return true;
}

/* Before Redis 7 the log was one file, beside the snapshot. It is left there. */
static bool replay_single_file(struct aof *aof, struct text *error) {
    struct aof_manifest manifest = {{.memory = aof->instance->memory}};
    struct aof_part part = {.type = AOF_BASE};
    memcpy(part.name, aof->files.stem, sizeof part.name);
    aof_manifest_add(&manifest, &part);
    bool is_loaded = replay(aof, AT_FDCWD, &manifest, error);
    aof_manifest_free(&manifest);
    return is_loaded;
}

bool aof_load(struct aof *aof, bool *found, struct text *error) {
    struct aof_files *files = &aof->files;
    if (!aof_files_open(files, error))
        return false;
    bool has_manifest = aof_manifest_count(&files->manifest) > 0;
    *found = has_manifest || files_exists(AT_FDCWD, files->stem);
    if (has_manifest)
        return replay(aof, files->directory, &files->manifest, error);
    if (aof_files_has_orphans(files))
        return text_fail(error, "%s holds files of a log, but their manifest is missing: restore it, or move them away",
                         files->directory_name);
    return !*found || replay_single_file(aof, error);
}

bool aof_start(struct aof *aof, struct text *error) {
    if (aof_manifest_count(&aof->files.manifest))
        return aof_files_resume(&aof->files, error);
    return aof_files_rewrite(&aof->files, true, true, error);
}

bool aof_make_durable(struct aof *aof) {
    if (!aof->is_enabled || (aof->files.is_whole && aof_writer_sync(aof->writer)))
        return true;
    if (aof->files.is_whole && !aof_writer_is_broken(aof->writer))
        return false;
    struct text error = {0};
    aof_files_abandon(&aof->files);
    bool is_written = aof_files_rewrite(&aof->files, true, true, &error);
    text_free(&error);
    return is_written;
}

bool aof_reload(struct aof *aof, struct text *error) {
    struct aof_files *files = &aof->files;
    if (!aof_make_durable(aof))
        return text_fail(error, "the log cannot be written");
    aof_files_abandon(files);
    if (!aof_files_open(files, error))
        return false;
    if (!aof_manifest_count(&files->manifest))
        return text_fail(error, "there is no append-only file");
    loading_clear(aof->storage->loading);
    if (!replay(aof, files->directory, &files->manifest, error))
        return false;
    /* The replayed commands ran inside the caller's, but left no effects for the log to get half of. */
    if (aof->instance->execution)
        aof->instance->execution->has_written = false;
    return !aof->is_enabled || aof_files_resume(files, error);
}

void aof_invalidate(struct aof *aof) {
    aof_files_abandon(&aof->files);
}

bool aof_has_synced(const struct aof *aof, uint64_t position) {
    return aof->files.is_whole && aof_writer_has_synced(aof->writer, position);
}

void aof_before_replies(struct aof *aof) {
    aof_writer_work(aof->writer);
}

static bool has_outgrown_base(const struct aof *aof) {
    double size = (double)aof_files_size(&aof->files), base = (double)aof->files.base_bytes;
    return aof->growth_percent && size > (double)aof->rewrite_min_bytes &&
           size >= base * (1 + (double)aof->growth_percent / 100);
}

static bool needs_rewrite(const struct aof *aof) {
    const struct aof_files *files = &aof->files;
    if (!aof->is_enabled || files->stage != REWRITE_NONE)
        return false;
    if (!files->is_whole)
        return attempts_may_retry(&files->rewrites, REPAIR_RETRY_SECONDS_MAX);
    return has_outgrown_base(aof) && attempts_may_retry(&files->rewrites, REWRITE_RETRY_SECONDS_MAX);
}

static bool rewrite(struct aof *aof, struct text *error) {
    log_write(aof->instance->log, LOG_LEVEL_NOTICE, "Background append only file rewriting started");
    return aof_files_rewrite(&aof->files, aof->is_enabled, false, error);
}

/* A writer that broke has closed itself, and a rewrite that is past its cut has lost its increment with it. */
static void note_breakage(struct aof *aof) {
    const struct aof_files *files = &aof->files;
    bool is_cut = files->stage == REWRITE_IMAGING && files->goes_on && !image_file_is_waiting(&files->image);
    if ((files->is_whole || is_cut) && !aof_writer_is_open(aof->writer))
        aof_files_abandon(&aof->files);
}

void aof_tick(struct aof *aof) {
    aof_writer_work(aof->writer);
    note_breakage(aof);
    struct text error = {0};
    if (needs_rewrite(aof))
        rewrite(aof, &error);
    text_free(&error);
}

static void bgrewriteaof_command(struct call *call) {
    struct aof *aof = call->module;
    struct text error = {0};
    note_breakage(aof);
    if (aof->files.stage != REWRITE_NONE)
        call_error(call, "ERR Background append only file rewriting already in progress");
    else if (!rewrite(aof, &error))
        call_error(call, "ERR Can't execute an AOF background rewriting: %s", error.data);
    else if (call->nested || images_are_busy(aof->storage->images))
        reply_status(call->out, SLICE("Background append only file rewriting scheduled"));
    else
        reply_status(call->out, SLICE("Background append only file rewriting started"));
    text_free(&error);
}

static const struct command_row command_rows[] = {
    {"bgrewriteaof", bgrewriteaof_command, 1, COMMAND_ADMIN | COMMAND_NO_SCRIPT, .syntax = "",
     .summary = "Replaces the append-only log by a snapshot and what follows it, without forking."},
};

static bool apply_enabled(void *owner, struct text *error) {
    struct aof *aof = owner;
    struct aof_files *files = &aof->files;
    bool is_running = files->is_whole || (files->stage != REWRITE_NONE && files->goes_on);
    if (loading_is_running(aof->storage->loading))
        return text_fail(error, "it cannot change while data is being loaded");
    if (aof->is_enabled && is_running)
        return true;
    if (files->is_whole)
        aof_writer_sync(aof->writer);
    if (aof->is_enabled || is_running)
        aof_files_abandon(files);
    if (aof->is_enabled)
        return rewrite(aof, error);
    aof_writer_forgive(aof->writer);
    return true;
}

static bool parse_stem(void *owner, const struct slice *words, size_t count, struct text *error) {
    return storage_parse_name(((struct aof *)owner)->files.stem, words, count, error);
}

static void format_stem(void *owner, struct text *to) {
    text_printf(to, "%s", ((struct aof *)owner)->files.stem);
}

static bool parse_directory_name(void *owner, const struct slice *words, size_t count, struct text *error) {
    return storage_parse_name(((struct aof *)owner)->files.directory_name, words, count, error);
}

static void format_directory_name(void *owner, struct text *to) {
    text_printf(to, "%s", ((struct aof *)owner)->files.directory_name);
}

#define FIELD(name) .offset = offsetof(struct aof, name)

static const struct option_row option_rows[] = {
    {"appendonly", .type = OPTION_BOOL, FIELD(is_enabled), .initial = "no", .apply = apply_enabled,
     .help = "Whether every change is appended to a log, which is then what a start loads."},
    {"appendfilename", .type = OPTION_CUSTOM, .flags = OPTION_AT_START, .initial = "appendonly.aof",
     .parse = parse_stem, .format = format_stem, .help = "What the names of the log's files start with."},
    {"appenddirname", .type = OPTION_CUSTOM, .flags = OPTION_AT_START, .initial = "appendonlydir",
     .parse = parse_directory_name, .format = format_directory_name, .help = "The log's directory, inside dir."},
    {"aof-load-truncated", .type = OPTION_BOOL, FIELD(cuts_torn_tail), .initial = "yes",
     .help = "Whether a torn tail of the log is cut with a warning, instead of stopping the start."},
    {"auto-aof-rewrite-percentage", .type = OPTION_INTEGER, FIELD(growth_percent), .most = INT32_MAX, .initial = "100",
     .help = "By how many percent the log outgrows its base before it is rewritten; 0 for never."},
    {"auto-aof-rewrite-min-size", .type = OPTION_SIZE, FIELD(rewrite_min_bytes), .initial = "64mb",
     .help = "Bytes below which the log is not rewritten automatically."},
};

static const struct aof_files *files_of(void *owner) {
    return &((struct aof *)owner)->files;
}

static double read_is_enabled(void *owner) {
    return aof_is_enabled(owner);
}

static double read_is_rewriting(void *owner) {
    return files_of(owner)->stage != REWRITE_NONE;
}

static double read_is_scheduled(void *owner) {
    return image_file_is_waiting(&files_of(owner)->image) || needs_rewrite(owner);
}

static double read_last_seconds(void *owner) {
    return (double)files_of(owner)->rewrites.last_seconds;
}

static double read_running_seconds(void *owner) {
    return files_of(owner)->stage != REWRITE_NONE ? (double)attempts_running_seconds(&files_of(owner)->rewrites) : -1;
}

static void write_status(void *owner, struct text *to) {
    attempts_write_status(&files_of(owner)->rewrites, to);
}

static double read_size(void *owner) {
    return (double)aof_files_size(files_of(owner));
}

static const struct metric_row metric_rows[] = {
    {"persistence", "aof_enabled", METRIC_GAUGE, .read = read_is_enabled, .help = "Whether the log is on."},
    {"persistence", "aof_rewrite_in_progress", METRIC_GAUGE, .read = read_is_rewriting,
     .help = "Whether the log is being rewritten."},
    {"persistence", "aof_rewrite_scheduled", METRIC_GAUGE, .read = read_is_scheduled,
     .help = "Whether a rewrite is about to start, or waits for another snapshot."},
    {"persistence", "aof_last_rewrite_time_sec", METRIC_GAUGE, .read = read_last_seconds,
     .help = "Seconds that the last rewrite took, or -1."},
    {"persistence", "aof_current_rewrite_time_sec", METRIC_GAUGE, .read = read_running_seconds,
     .help = "Seconds that the running rewrite has taken, or -1."},
    {"persistence", "aof_last_bgrewrite_status", METRIC_TEXT, .write = write_status,
     .help = "Whether the last rewrite succeeded: ok or err."},
    {"persistence", "aof_rewrites", METRIC_COUNTER, FIELD(files.rewrites.started), .help = "Rewrites begun."},
    {"persistence", "aof_rewrites_consecutive_failures", METRIC_GAUGE, FIELD(files.rewrites.failures_in_a_row),
     .help = "Rewrites that have failed since the last success."},
    {"persistence", "aof_last_cow_size", METRIC_GAUGE, FIELD(files.image.sink.peak_bytes),
     .help = "The most bytes of old values that the latest rewrite held."},
    {"persistence", "aof_pending_rewrite", METRIC_GAUGE, .read = read_is_scheduled,
     .help = "The same as aof_rewrite_scheduled."},
    {"persistence", "aof_current_size", METRIC_GAUGE, .read = read_size, .help = "Bytes in the log's files."},
    {"persistence", "aof_base_size", METRIC_GAUGE, FIELD(files.base_bytes), .help = "Bytes in the log's base."},
};

struct aof *aof_create(struct storage *storage) {
    struct instance *instance = storage->instance;
    struct aof *aof = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *aof);
    *aof = (struct aof){.storage = storage, .instance = instance, .writer = aof_writer_create(storage)};
    aof_files_init(&aof->files, storage, aof->writer);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), aof);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), aof);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), aof);
    return aof;
}

void aof_destroy(struct aof *aof) {
    aof_files_free(&aof->files);
    aof_writer_destroy(aof->writer);
    memory_free(aof->instance->memory, aof);
}
