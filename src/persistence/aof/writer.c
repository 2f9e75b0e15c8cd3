/*
 * The serving thread writes to the page cache before it replies. Under `always` it also syncs then, once for all the
 * clients of a turn. Under `everysec` a thread syncs; a write would block behind that, so meanwhile replies go out and
 * effects wait in memory, and writers wait if too many do.
 */
#include "persistence/aof/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "audit/finding.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metric.h"
#include "base/option.h"
#include "persistence/disk.h"
#include "persistence/effect_stream.h"
#include "runtime/admission.h"
#include "runtime/call.h"

enum {
    SYNC_PERIOD_US = 1000000,
    SYNC_OVERDUE_US = 1000000,
    VECTORS_PER_WRITE = 64,
    /* Expiry and a primary cannot be refused. Past this their effects are dropped, for a rewrite to make good. */
    STUCK_QUEUES_MAX = 16,
};

enum sync_policy {
    SYNC_EVERY_SECOND,
    SYNC_ALWAYS,
    SYNC_NEVER
};

struct aof_writer {
    struct storage *storage;
    struct instance *instance;
    struct disk *disk; /* its own, so that a sync never waits behind a snapshot */
    int policy;        /* enum sync_policy */

    int fd;
    struct effect_sink sink;
    struct output pending;
    int64_t selected_db;
    uint64_t total_bytes;
    uint64_t safe_position, synced_position; /* as effects_position counts */
    bool is_dirty;
    size_t running_syncs;
    int64_t sync_began_us;

    struct gate gate;
    int failure; /* an errno */
    bool is_broken, has_postponed;
    uint64_t delays;
};

struct sync {
    struct disk_job job;
    struct aof_writer *writer;
    int fd, failure;
    bool closes, matters;
    uint64_t position; /* up to which it makes the log durable, or 0 */
};

bool aof_writer_is_open(const struct aof_writer *writer) {
    return writer->fd >= 0;
}

static bool is_behind(const struct aof_writer *writer) {
    return writer->running_syncs && (output_size(&writer->pending) > storage_queue_bytes(writer->storage) ||
                                     writer->instance->monotonic_us - writer->sync_began_us > SYNC_OVERDUE_US);
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    struct aof_writer *writer = CONTAINER_OF(gate, struct aof_writer, gate);
    if (writer->failure && call->flags & COMMAND_WRITE) {
        call_error(call, "MISCONF Errors writing to the AOF file: %s", strerror(writer->failure));
        return VERDICT_REFUSE;
    }
    if (!storage_call_may_write(call) || !is_behind(writer))
        return VERDICT_PASS;
    writer->delays += !writer->has_postponed;
    writer->has_postponed = true;
    return VERDICT_POSTPONE;
}

static void add_findings(struct gate *gate, struct finding_list *findings) {
    const struct aof_writer *writer = CONTAINER_OF(gate, struct aof_writer, gate);
    if (!writer->failure)
        return;
    struct finding finding = finding_make(SEVERITY_CRITICAL, "cannot-persist",
                                          "Writes are being refused (MISCONF), because the append-only file cannot be "
                                          "written: %s. The server keeps trying.",
                                          strerror(writer->failure));
    finding_add(findings, &finding);
}

static void update_gate(struct aof_writer *writer) {
    admission_remove_gate(&writer->gate);
    if (writer->failure || writer->running_syncs)
        admission_add_gate(writer->instance, &writer->gate);
}

static void set_failure(struct aof_writer *writer, int failure, const char *verb) {
    if (failure && !writer->failure)
        log_write(writer->instance->log, LOG_LEVEL_WARNING, "Refusing writes: cannot %s the append-only file: %s", verb,
                  strerror(failure));
    else if (!failure && writer->failure)
        log_write(writer->instance->log, LOG_LEVEL_WARNING, "Accepting writes again");
    writer->failure = failure;
    update_gate(writer);
}

/* Under `always` a reply promises that the write is on disk. It is queued already, so the connection has to go. */
static void withhold_replies(struct aof_writer *writer) {
    if (writer->policy != SYNC_ALWAYS)
        return;
    CHAIN_EACH (link, &writer->instance->clients) {
        struct client *client = CONTAINER_OF(link, struct client, link);
        if (client->last_effect > writer->safe_position && !(client->flags & CLIENT_REPLAYING))
            connection_close(client->connection);
    }
    writer->safe_position = effects_position(writer->instance->effects);
}

static void break_off(struct aof_writer *writer, int failure) {
    withhold_replies(writer);
    aof_writer_close(writer);
    writer->is_broken = true;
    set_failure(writer, failure, "sync");
}

/* A container is charged for the page cache, so what is safe on disk is dropped from it. */
static void run_sync(struct disk_job *job) {
    struct sync *sync = CONTAINER_OF(job, struct sync, job);
    if (sync->matters && fdatasync(sync->fd) != 0)
        sync->failure = errno;
    posix_fadvise(sync->fd, 0, 0, POSIX_FADV_DONTNEED);
    if (sync->closes)
        close(sync->fd);
}

static void end_sync(struct disk_job *job) {
    struct sync *sync = CONTAINER_OF(job, struct sync, job);
    struct aof_writer *writer = sync->writer;
    writer->running_syncs -= sync->matters;
    if (sync->failure && aof_writer_is_open(writer))
        break_off(writer, sync->failure);
    else if (!sync->failure)
        writer->synced_position = MAX(writer->synced_position, sync->position);
    memory_free(writer->instance->memory, sync);
    update_gate(writer);
    if (writer->has_postponed)
        client_retry_postponed(writer->instance);
    writer->has_postponed = false;
}

static void start_sync(struct aof_writer *writer, bool matters, bool closes) {
    struct sync *sync = memory_allocate(writer->instance->memory, MEMORY_FIXED, sizeof *sync);
    uint64_t position = matters && !output_size(&writer->pending) ? effects_position(writer->instance->effects) : 0;
    *sync = (struct sync){{.run = run_sync, .done = end_sync}, writer, writer->fd, 0, closes, matters, position};
    writer->running_syncs += matters;
    writer->sync_began_us = writer->instance->monotonic_us;
    writer->is_dirty &= !matters;
    update_gate(writer);
    disk_submit(writer->disk, &sync->job);
}

static void take_effect(struct effect_sink *sink, const struct effect *effect) {
    struct aof_writer *writer = CONTAINER_OF(sink, struct aof_writer, sink);
    if (!effect->transient)
        effect_stream_write(&writer->pending, &writer->selected_db, effect);
}

void aof_writer_switch(struct aof_writer *writer, int fd) {
    CHECK(!output_size(&writer->pending));
    if (aof_writer_is_open(writer))
        start_sync(writer, writer->is_dirty, true);
    else
        effects_attach(writer->instance->effects, &writer->sink);
    writer->fd = fd;
    writer->selected_db = EFFECT_ANY_DB;
    network_settings(writer->instance->network)->hold_replies = true;
}

void aof_writer_close(struct aof_writer *writer) {
    if (!aof_writer_is_open(writer))
        return;
    start_sync(writer, false, true);
    effects_detach(writer->instance->effects, &writer->sink);
    output_clear(&writer->pending);
    writer->fd = -1;
    writer->is_dirty = false;
    network_settings(writer->instance->network)->hold_replies = false;
}

/* A write that stops half way leaves a torn tail, which the next one completes or the next load cuts. */
bool aof_writer_flush(struct aof_writer *writer) {
    struct iovec vectors[VECTORS_PER_WRITE];
    for (size_t count; (count = output_peek(&writer->pending, vectors, COUNT_OF(vectors)));) {
        ssize_t written = writev(writer->fd, vectors, (int)count);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0) {
            set_failure(writer, errno, "write");
            withhold_replies(writer);
            return false;
        }
        output_consume(&writer->pending, (size_t)written);
        writer->total_bytes += (size_t)written;
        writer->is_dirty = true;
    }
    if (writer->failure && !writer->is_broken)
        set_failure(writer, 0, NULL);
    return true;
}

bool aof_writer_sync(struct aof_writer *writer) {
    if (writer->running_syncs)
        disk_finish_all(writer->disk);
    if (!aof_writer_is_open(writer) || !aof_writer_flush(writer))
        return false;
    if (writer->is_dirty && fdatasync(writer->fd) != 0) {
        break_off(writer, errno);
        return false;
    }
    writer->is_dirty = false;
    writer->synced_position = effects_position(writer->instance->effects);
    return true;
}

bool aof_writer_has_synced(const struct aof_writer *writer, uint64_t position) {
    bool is_clean = !writer->is_dirty && !writer->running_syncs && !output_size(&writer->pending);
    return aof_writer_is_open(writer) && (is_clean || position <= writer->synced_position);
}

void aof_writer_work(struct aof_writer *writer) {
    if (!aof_writer_is_open(writer))
        return;
    if (writer->policy == SYNC_ALWAYS ? aof_writer_sync(writer) : writer->running_syncs || aof_writer_flush(writer))
        writer->safe_position = effects_position(writer->instance->effects);
    else if (output_size(&writer->pending) > STUCK_QUEUES_MAX * storage_queue_bytes(writer->storage))
        break_off(writer, writer->failure);
    if (writer->policy == SYNC_EVERY_SECOND && writer->is_dirty && !writer->running_syncs &&
        writer->instance->monotonic_us - writer->sync_began_us >= SYNC_PERIOD_US)
        start_sync(writer, true, false);
}

uint64_t aof_writer_total_bytes(const struct aof_writer *writer) {
    return writer->total_bytes;
}

bool aof_writer_is_broken(const struct aof_writer *writer) {
    return writer->is_broken;
}

void aof_writer_forgive(struct aof_writer *writer) {
    writer->is_broken = false;
    set_failure(writer, 0, NULL);
}

static const struct option_row option_rows[] = {
    {"appendfsync", .type = OPTION_CHOICE, .offset = offsetof(struct aof_writer, policy),
     .choices = (const char *const[]){"everysec", "always", "no", NULL}, .initial = "everysec",
     .help = "When the log is synced: each second, before every reply to a write, or when the kernel likes."},
};

static void write_status(void *owner, struct text *to) {
    text_printf(to, "%s", ((struct aof_writer *)owner)->failure ? "err" : "ok");
}

static double read_pending_bytes(void *owner) {
    return (double)output_size(&((struct aof_writer *)owner)->pending);
}

static double read_running_syncs(void *owner) {
    return (double)((struct aof_writer *)owner)->running_syncs;
}

static const struct metric_row metric_rows[] = {
    {"persistence", "aof_last_write_status", METRIC_TEXT, .write = write_status,
     .help = "Whether the log can be written and synced: ok or err."},
    {"persistence", "aof_buffer_length", METRIC_GAUGE, .read = read_pending_bytes,
     .help = "Bytes that are yet to be written to the log."},
    {"persistence", "aof_pending_bio_fsync", METRIC_GAUGE, .read = read_running_syncs,
     .help = "Syncs of the log that are running or waiting."},
    {"persistence", "aof_delayed_fsync", METRIC_COUNTER, offsetof(struct aof_writer, delays),
     .help = "Syncs of the log that were slow enough to hold writers up."},
};

struct aof_writer *aof_writer_create(struct storage *storage) {
    struct instance *instance = storage->instance;
    struct aof_writer *writer = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *writer);
    *writer = (struct aof_writer){.storage = storage,
                                  .instance = instance,
                                  .disk = disk_create(instance->memory, instance->loop),
                                  .fd = -1,
                                  .sink = {.write = take_effect},
                                  .gate = {.place = GATE_LOG, .check = check_call, .add_findings = add_findings}};
    output_init(&writer->pending, instance->memory);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), writer);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), writer);
    return writer;
}

void aof_writer_destroy(struct aof_writer *writer) {
    aof_writer_close(writer);
    disk_destroy(writer->disk);
    admission_remove_gate(&writer->gate);
    memory_free(writer->instance->memory, writer);
}
