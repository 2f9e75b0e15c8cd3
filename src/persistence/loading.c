#include "persistence/loading.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/metric.h"
#include "keyspace/compression/compression.h"
#include "keyspace/database.h"
#include "persistence/sections.h"
#include "runtime/admission.h"
#include "runtime/call.h"
#include "runtime/main_loop.h"

enum {
    SERVE_PERIOD_US = 2000,
    REPORT_PERIOD_US = 2000000
};

struct loading {
    struct storage *storage;
    struct instance *instance;
    struct gate gate;
    const struct rdb_load *image; /* while one is read */
    bool has_cleared;
    int64_t began_us, began_wall_us, served_us, reported_us;
    uint64_t total_bytes, finished_bytes, loaded_bytes;
    uint64_t loaded_keys, due_keys, trimmed_keys, skipped;
};

static enum verdict check_call(struct gate *gate, struct call *call) {
    (void)gate;
    if (call->command->row.flags & COMMAND_WHILE_LOADING && !(call->flags & (COMMAND_WRITE | COMMAND_READONLY)))
        return VERDICT_PASS;
    /* Clients recognise this text, name and all. */
    call_error(call, "LOADING Redis is loading the dataset in memory");
    return VERDICT_REFUSE;
}

bool loading_is_running(const struct loading *loading) {
    return chain_is_linked(&loading->gate.link);
}

void loading_begin(struct loading *loading) {
    CHECK(!loading_is_running(loading));
    admission_add_gate(loading->instance, &loading->gate);
    loading->began_us = loading->served_us = loading->reported_us = clock_monotonic_us();
    loading->began_wall_us = clock_wall_us();
    loading->total_bytes = loading->finished_bytes = loading->loaded_bytes = 0;
    loading->has_cleared = loading->storage->was_load_refused = false;
    compression_set_loading(loading->instance->keyspace, true);
}

void loading_expect(struct loading *loading, uint64_t total_bytes) {
    loading->total_bytes = total_bytes;
}

static double loaded_percent(const struct loading *loading) {
    return 100.0 * (double)loading->loaded_bytes / (double)MAX(loading->total_bytes, 1);
}

static void serve(struct loading *loading) {
    int64_t now_us = clock_monotonic_us();
    if (now_us - loading->reported_us >= REPORT_PERIOD_US) {
        loading->reported_us = now_us;
        log_write(loading->instance->log, LOG_LEVEL_NOTICE, "Loading: %.0f%%", loaded_percent(loading));
    }
    if (now_us - loading->served_us >= SERVE_PERIOD_US) {
        instance_serve_while_busy(loading->instance);
        loading->served_us = clock_monotonic_us();
    }
}

bool loading_progress(struct loading *loading, uint64_t offset) {
    loading->loaded_bytes = loading->finished_bytes + offset;
    if (loading->total_bytes)
        compression_note_load_progress(loading->instance->keyspace, loaded_percent(loading) / 100);
    serve(loading);
    return !loading->instance->stopping;
}

void loading_next_file(struct loading *loading, uint64_t finished_bytes) {
    loading->finished_bytes += finished_bytes;
}

void loading_end(struct loading *loading) {
    while (!loading->instance->stopping && compression_finish_load_step(loading->instance->keyspace))
        serve(loading);
    compression_set_loading(loading->instance->keyspace, false);
    admission_remove_gate(&loading->gate);
    instance_read_clock(loading->instance);
}

void loading_clear(struct loading *loading) {
    struct keyspace *keyspace = loading->instance->keyspace;
    for (uint32_t db = 0; db < database_count(keyspace); db++)
        database_flush(keyspace, db);
    sections_clear(loading->storage);
    loading->has_cleared = true;
    loading_settle(loading);
}

bool loading_has_cleared(const struct loading *loading) {
    return loading->has_cleared;
}

void loading_settle(struct loading *loading) {
    struct instance *instance = loading->instance;
    while (!instance->execution && keyspace_upkeep_step(instance->keyspace))
        serve(loading);
}

static bool is_delayed(const struct loading *loading) {
    int64_t delay_us = loading->storage->key_load_delay_us;
    return delay_us > 0 && (clock_monotonic_us() - loading->began_us) / delay_us < (int64_t)loading->image->loaded_keys;
}

static bool report_progress(void *context, uint64_t offset) {
    struct loading *loading = context;
    while (loading_progress(loading, offset) && is_delayed(loading))
        usleep(SERVE_PERIOD_US);
    return !loading->instance->stopping;
}

bool loading_read_image(struct loading *loading, struct rdb_load *load, int fd, uint64_t size, struct text *error) {
    struct storage *storage = loading->storage;
    load->keyspace = loading->instance->keyspace;
    load->sections = &storage->sections;
    load->log = loading->instance->log;
    load->progress = report_progress;
    load->context = loading;
    load->skips_foreign = storage->skip_foreign;
    load->ignores_checksum = !storage->verify_files;
    load->tries_any_version = storage->version_check == VERSION_CHECK_RELAXED;
    loading->image = load;
    bool is_loaded = rdb_load_file(load, fd, size, error);
    storage->was_load_refused = !is_loaded && load->is_refused;
    if (!is_loaded)
        return false;
    storage->skipped_keys = MIN(load->skipped_earlier + load->skipped, INT64_MAX);
    if (is_delayed(loading) && !report_progress(loading, load->size_bytes))
        return text_fail(error, "the load was interrupted");
    loading->loaded_keys = load->loaded_keys;
    loading->due_keys = load->due_keys;
    loading->trimmed_keys = load->trimmed_keys;
    loading->skipped = load->skipped;
    log_write(load->log, load->trimmed_keys || load->skipped ? LOG_LEVEL_WARNING : LOG_LEVEL_NOTICE,
              "DB loaded from disk in %.3f seconds: %" PRIu64 " keys read, %" PRIu64 " expired, %" PRIu64
              " evicted to fit maxmemory, %" PRIu64 " skipped",
              (double)(clock_monotonic_us() - loading->began_us) / 1e6, load->loaded_keys, load->due_keys,
              load->trimmed_keys, load->skipped);
    return true;
}

static double read_is_loading(void *owner) {
    return loading_is_running(owner);
}

static double read_zero(void *owner) {
    (void)owner;
    return 0;
}

static void write_progress(void *owner, struct text *to) {
    const struct loading *loading = owner;
    if (!loading_is_running(loading))
        return;
    double elapsed_seconds = (double)(clock_monotonic_us() - loading->began_us) / 1e6;
    double percent = loaded_percent(loading);
    text_printf(to,
                "loading_start_time:%" PRId64 "\r\nloading_total_bytes:%" PRIu64 "\r\nloading_loaded_bytes:%" PRIu64
                "\r\nloading_loaded_perc:%.2f\r\nloading_eta_seconds:%.0f\r\n",
                loading->began_wall_us / 1000000, loading->total_bytes, loading->loaded_bytes, percent,
                percent > 0 ? elapsed_seconds * (100 - percent) / percent : 1);
}

static const struct metric_row metric_rows[] = {
    {"persistence", "loading", METRIC_GAUGE, .read = read_is_loading, .help = "Whether data is being loaded."},
    {"persistence", "async_loading", METRIC_GAUGE, .read = read_zero,
     .help = "Always 0: old data is never served during a load."},
    {"persistence", "loading_progress", METRIC_LINES, .write = write_progress,
     .help = "While loading: its start, its bytes in all and so far, and the seconds left."},
    {"persistence", "rdb_last_load_keys_loaded", METRIC_GAUGE, offsetof(struct loading, loaded_keys),
     .help = "Keys that the last load stored."},
    {"persistence", "rdb_last_load_keys_expired", METRIC_GAUGE, offsetof(struct loading, due_keys),
     .help = "Keys that the last load left out because they were due."},
    {"persistence", "rdb_last_load_keys_evicted", METRIC_GAUGE, offsetof(struct loading, trimmed_keys),
     .help = "Keys that the last load evicted to fit maxmemory."},
    {"persistence", "rdb_last_load_keys_skipped", METRIC_GAUGE, offsetof(struct loading, skipped),
     .help = "Keys that the last load skipped as unsupported."},
};

struct loading *loading_create(struct storage *storage) {
    struct instance *instance = storage->instance;
    struct loading *loading = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *loading);
    *loading = (struct loading){
        .storage = storage, .instance = instance, .gate = {.place = GATE_LOADING, .check = check_call}};
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), loading);
    return loading;
}

void loading_destroy(struct loading *loading) {
    memory_free(loading->instance->memory, loading);
}
