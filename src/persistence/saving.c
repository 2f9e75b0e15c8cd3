#include "persistence/saving.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "audit/wording.h"
#include "base/log.h"
#include "base/metric.h"
#include "base/option.h"
#include "persistence/attempts.h"
#include "persistence/disk.h"
#include "persistence/image_file.h"
#include "persistence/loading.h"
#include "runtime/admission.h"

enum {
    POINTS_MAX = 64,
    RETRY_SECONDS_MAX = 5
};

struct save_point {
    int64_t seconds, changes;
};

struct saving {
    struct storage *storage;
    struct instance *instance;
    struct position_source *position_source;
    struct save_point points[POINTS_MAX];
    size_t point_count;
    bool stops_writes;

    struct image_file file;
    struct file_lock lock;
    struct gate gate;
    struct feed_listener flushes;
    struct task after_flush;
    struct attempts attempts;
    struct text last_error;
    uint64_t changes_at_cut, saved_changes;
    int64_t saved_us; /* monotonic */
    uint64_t saved_unix_seconds;
};

bool saving_has_points(const struct saving *saving) {
    return saving->point_count > 0;
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    struct saving *saving = CONTAINER_OF(gate, struct saving, gate);
    if (!(call->flags & COMMAND_WRITE) || !saving->stops_writes || !saving_has_points(saving))
        return VERDICT_PASS;
    call_error(call,
               "MISCONF Ebb is configured to save RDB snapshots, but it's currently unable to persist to disk: %s. "
               "Writes are refused until a save succeeds (see stop-writes-on-bgsave-error).",
               saving->last_error.data);
    return VERDICT_REFUSE;
}

static void add_findings(struct gate *gate, struct finding_list *findings) {
    const struct saving *saving = CONTAINER_OF(gate, struct saving, gate);
    if (!saving->stops_writes || !saving_has_points(saving))
        return;
    struct finding finding = finding_make(
        SEVERITY_CRITICAL, "cannot-persist",
        "Writes are being refused (MISCONF), because the last snapshot failed: %s. Mend that, and then save again.",
        wording_name(text_slice(&saving->last_error)).text);
    finding_add(findings, &finding);
}

static void note_saved(struct saving *saving, uint64_t changes) {
    saving->saved_changes = changes;
    saving->saved_us = clock_monotonic_us();
    saving->saved_unix_seconds = (uint64_t)(clock_wall_us() / 1000000);
}

static void begin(struct image_file *file, struct rdb_header *header) {
    struct saving *saving = CONTAINER_OF(file, struct saving, file);
    saving->changes_at_cut = saving->instance->stats.changes;
    if (saving->position_source)
        saving->position_source->describe(saving->position_source, &header->position);
}

static void ended(struct image_file *file, const char *error) {
    struct saving *saving = CONTAINER_OF(file, struct saving, file);
    attempts_end(&saving->attempts, !error);
    admission_remove_gate(&saving->gate);
    text_free(&saving->last_error);
    if (error) {
        text_printf(&saving->last_error, "%s", error);
        admission_add_gate(saving->instance, &saving->gate);
        log_write(saving->instance->log, LOG_LEVEL_WARNING, "Saving the snapshot failed: %s", error);
    } else {
        note_saved(saving, saving->changes_at_cut);
        log_write(saving->instance->log, LOG_LEVEL_NOTICE, "DB saved on disk");
    }
}

/* The directory, with the snapshot in it locked, or -1. */
static int open_locked(struct saving *saving, struct text *error) {
    int directory = files_open_directory(".", false, error);
    if (directory < 0 ||
        file_lock_take(&saving->lock, directory, saving->storage->snapshot_name, saving->instance->log, error))
        return directory;
    int cause = errno;
    close(directory);
    errno = cause;
    return -1;
}

static void save(struct saving *saving, void (*write)(struct image_file *, int directory, const char *name)) {
    struct text error = {0};
    attempts_begin(&saving->attempts);
    int directory = open_locked(saving, &error);
    if (directory >= 0)
        write(&saving->file, directory, saving->storage->snapshot_name);
    else
        ended(&saving->file, error.data);
    text_free(&error);
}

static void save_in_background(struct saving *saving) {
    log_write(saving->instance->log, LOG_LEVEL_NOTICE, "Background saving started");
    save(saving, image_file_start);
}

void saving_cancel(struct saving *saving) {
    image_file_cancel(&saving->file);
}

bool saving_save_now(struct saving *saving) {
    saving_cancel(saving);
    save(saving, image_file_write_now);
    return !saving->attempts.failures_in_a_row;
}

bool saving_lock(struct saving *saving, struct text *error) {
    if (!saving_has_points(saving))
        return true;
    struct text cause = {0};
    int directory = open_locked(saving, &cause);
    bool is_taken = directory < 0 && errno == EWOULDBLOCK;
    if (directory >= 0)
        close(directory);
    else if (is_taken)
        text_append(error, text_slice(&cause));
    else
        log_write(saving->instance->log, LOG_LEVEL_WARNING, "Snapshots are likely to fail: %s", cause.data);
    text_free(&cause);
    return !is_taken;
}

void saving_note_loaded(struct saving *saving) {
    note_saved(saving, saving->instance->stats.changes);
}

void saving_note_replaced(struct saving *saving) {
    saving_cancel(saving);
    if (saving_has_points(saving))
        save_in_background(saving);
}

static uint64_t unsaved_changes(const struct saving *saving) {
    return saving->instance->stats.changes - saving->saved_changes;
}

/* A failed save is tried again whatever the points say, since refused writes would never reach them. */
static bool is_due(const struct saving *saving) {
    if (saving->attempts.failures_in_a_row)
        return saving_has_points(saving) && attempts_may_retry(&saving->attempts, RETRY_SECONDS_MAX);
    int64_t seconds = (saving->instance->monotonic_us - saving->saved_us) / 1000000;
    for (size_t i = 0; i < saving->point_count; i++) {
        if (seconds >= saving->points[i].seconds && unsaved_changes(saving) >= (uint64_t)saving->points[i].changes)
            return true;
    }
    return false;
}

void saving_tick(struct saving *saving) {
    if (!image_file_is_running(&saving->file) && is_due(saving) && !images_are_busy(saving->storage->images))
        save_in_background(saving);
}

/* As in Redis, FLUSHALL empties the snapshot too, so that a restart does not bring the data back. */
static void note_flush(struct feed_listener *listener, const struct change *change) {
    (void)change;
    struct saving *saving = CONTAINER_OF(listener, struct saving, flushes);
    const struct execution *execution = saving->instance->execution;
    if (execution && execution->has_flushed_all && !loading_is_running(saving->storage->loading))
        instance_defer(saving->instance, &saving->after_flush);
}

static void save_after_flush(struct task *task) {
    struct saving *saving = CONTAINER_OF(task, struct saving, after_flush);
    if (saving_has_points(saving) && !saving->instance->is_data_torn)
        saving_save_now(saving);
}

static bool is_idle(struct call *call) {
    const struct saving *saving = call->module;
    if (image_file_is_running(&saving->file))
        call_error(call, "ERR Background save already in progress");
    return !image_file_is_running(&saving->file);
}

static void save_command(struct call *call) {
    struct saving *saving = call->module;
    if (!is_idle(call))
        return;
    if (saving_save_now(saving))
        reply_ok(call->out);
    else
        call_error(call, "ERR %s", saving->last_error.data);
}

static void cancel_command(struct call *call) {
    struct saving *saving = call->module;
    if (!image_file_is_running(&saving->file)) {
        call_error(call, "ERR Background saving is currently not in progress or scheduled");
        return;
    }
    reply_status(call->out, image_file_is_waiting(&saving->file) ? SLICE("Scheduled background saving cancelled")
                                                                 : SLICE("Background saving cancelled"));
    saving_cancel(saving);
}

static void bgsave_command(struct call *call) {
    struct saving *saving = call->module;
    if (call->argc == 2 && slice_is(call->argv[1], "cancel")) {
        cancel_command(call);
    } else if (call->argc > 2 || (call->argc == 2 && !slice_is(call->argv[1], "schedule"))) {
        call_syntax_error(call);
    } else if (is_idle(call)) {
        bool must_wait = call->nested || images_are_busy(saving->storage->images);
        save_in_background(saving);
        reply_status(call->out, must_wait ? SLICE("Background saving scheduled") : SLICE("Background saving started"));
    }
}

static void lastsave_command(struct call *call) {
    reply_integer(call->out, (int64_t)((struct saving *)call->module)->saved_unix_seconds);
}

static const struct command_row command_rows[] = {
    {"save", save_command, 1, COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_NO_MULTI, .syntax = "",
     .summary = "Saves the snapshot, while all clients wait."},
    {"bgsave", bgsave_command, -1, COMMAND_ADMIN | COMMAND_NO_SCRIPT, .syntax = "[SCHEDULE|CANCEL]",
     .summary = "Saves the snapshot in the background, without forking."},
    {"lastsave", lastsave_command, 1, COMMAND_FAST | COMMAND_ANY_TIME | ALSO_IN(CATEGORY_ADMIN | CATEGORY_DANGEROUS),
     .syntax = "", .summary = "Returns the Unix time of the last successful save."},
};

static void clear_points(void *owner) {
    ((struct saving *)owner)->point_count = 0;
}

static bool parse_points(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct saving *saving = owner;
    if (count == 1 && !words[0].length) {
        clear_points(saving);
        return true;
    }
    size_t end = saving->point_count;
    for (size_t i = 0; i < count; i += 2) {
        if (end == POINTS_MAX)
            return text_fail(error, "there can be at most %d save points", POINTS_MAX);
        struct save_point *point = &saving->points[end++];
        if (i + 1 == count || !number_parse_integer(words[i], &point->seconds) ||
            !number_parse_integer(words[i + 1], &point->changes) || point->seconds < 1 || point->changes < 0)
            return text_fail(error, "Invalid save parameters");
    }
    saving->point_count = end;
    return true;
}

static void format_points(void *owner, struct text *to) {
    const struct saving *saving = owner;
    for (size_t i = 0; i < saving->point_count; i++)
        text_printf(to, "%s%" PRId64 " %" PRId64, i ? "\n" : "", saving->points[i].seconds, saving->points[i].changes);
}

static const struct option_row option_rows[] = {
    {"save", .type = OPTION_CUSTOM, .flags = OPTION_WORDS | OPTION_REPEATS, .initial = "3600 1 300 100 60 10000",
     .parse = parse_points, .format = format_points, .clear = clear_points,
     .help = "Pairs of seconds and changes: the snapshot is saved once both of any pair have passed; \"\" for never."},
    {"stop-writes-on-bgsave-error", .type = OPTION_BOOL, .offset = offsetof(struct saving, stops_writes),
     .initial = "yes", .help = "Whether writes are refused while there are save points and the last save has failed."},
};

static double read_unsaved_changes(void *owner) {
    return (double)unsaved_changes(owner);
}

static double read_is_running(void *owner) {
    return image_file_is_running(&((struct saving *)owner)->file);
}

static void write_status(void *owner, struct text *to) {
    attempts_write_status(&((struct saving *)owner)->attempts, to);
}

static double read_last_seconds(void *owner) {
    return (double)((struct saving *)owner)->attempts.last_seconds;
}

static double read_running_seconds(void *owner) {
    const struct saving *saving = owner;
    return image_file_is_running(&saving->file) ? (double)attempts_running_seconds(&saving->attempts) : -1;
}

static const struct metric_row metric_rows[] = {
    {"persistence", "rdb_changes_since_last_save", METRIC_GAUGE, .read = read_unsaved_changes,
     .help = "Changes that the saved snapshot lacks."},
    {"persistence", "rdb_bgsave_in_progress", METRIC_GAUGE, .read = read_is_running,
     .help = "Whether a background save is running, or waiting its turn."},
    {"persistence", "rdb_last_save_time", METRIC_GAUGE, offsetof(struct saving, saved_unix_seconds),
     .help = "Unix time of the last successful save, or of the start."},
    {"persistence", "rdb_last_bgsave_status", METRIC_TEXT, .write = write_status,
     .help = "Whether the last save succeeded: ok or err."},
    {"persistence", "rdb_last_bgsave_time_sec", METRIC_GAUGE, .read = read_last_seconds,
     .help = "Seconds that the last save took, or -1."},
    {"persistence", "rdb_current_bgsave_time_sec", METRIC_GAUGE, .read = read_running_seconds,
     .help = "Seconds that the running save has taken, or -1."},
    {"persistence", "rdb_last_cow_size", METRIC_GAUGE, offsetof(struct saving, file.sink.peak_bytes),
     .help = "The most bytes of old values that the latest background save held."},
    {"persistence", "rdb_saves", METRIC_COUNTER, offsetof(struct saving, attempts.started), .help = "Saves begun."},
    {"persistence", "rdb_saves_consecutive_failures", METRIC_GAUGE, offsetof(struct saving, attempts.failures_in_a_row),
     .help = "Saves that have failed since the last success."},
};

struct saving *saving_create(struct storage *storage) {
    struct instance *instance = storage->instance;
    struct saving *saving = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *saving);
    *saving = (struct saving){.storage = storage,
                              .instance = instance,
                              .file = {.storage = storage, .begin = begin, .ended = ended},
                              .gate = {.place = GATE_FAILED_SAVE, .check = check_call, .add_findings = add_findings},
                              .flushes = {.notify = note_flush},
                              .after_flush = {.run = save_after_flush},
                              .attempts = ATTEMPTS_NONE};
    saving_note_loaded(saving);
    feed_listen(instance->keyspace, &saving->flushes, CHANGE_FLUSHING);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), saving);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), saving);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), saving);
    return saving;
}

void saving_destroy(struct saving *saving) {
    saving_cancel(saving);
    /* The temporary file is the lock holder's to remove. */
    disk_finish_all(saving->storage->disk);
    file_lock_release(&saving->lock);
    feed_listen(saving->instance->keyspace, &saving->flushes, 0);
    admission_remove_gate(&saving->gate);
    chain_remove(&saving->after_flush.link);
    text_free(&saving->last_error);
    memory_free(saving->instance->memory, saving);
}

void saving_set_position_source(struct saving *saving, struct position_source *source) {
    saving->position_source = source;
}
