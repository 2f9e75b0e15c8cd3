#include "persistence/persistence.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "keyspace/room.h"
#include "persistence/aof/aof.h"
#include "persistence/dump.h"
#include "persistence/image_stream.h"
#include "persistence/loading.h"
#include "persistence/saving.h"
#include "persistence/sections.h"
#include "persistence/temp_file.h"
#include "runtime/effects.h"

struct persistence {
    struct service service;
    struct instance *instance;
    struct storage storage;
    struct saving *saving;
    struct aof *aof;
    struct rdb_position loaded_position;
    bool is_started;
    bool is_emptied; /* by a full sync that failed, and nothing has been written since */
    uint64_t changes_when_emptied;
};

struct download {
    struct persistence *persistence;
    struct temp_file *spool;
    uint64_t size;
    void (*drained)(void *context);
    void *context;
    bool was_full;
};

static struct persistence *persistence_of(struct service *service) {
    return CONTAINER_OF(service, struct persistence, service);
}

static bool load_snapshot(struct persistence *persistence, struct rdb_load *load, bool clears, struct text *error) {
    struct storage *storage = &persistence->storage;
    uint64_t size;
    int fd = files_open_to_read(AT_FDCWD, storage->snapshot_name, &size, error);
    if (fd < 0)
        return false;
    if (clears)
        loading_clear(storage->loading);
    loading_expect(storage->loading, size);
    struct text cause = {0};
    bool is_loaded = loading_read_image(storage->loading, load, fd, size, &cause) ||
                     text_fail(error, "cannot load %s: %s", storage->snapshot_name, cause.data);
    text_free(&cause);
    close(fd);
    return is_loaded;
}

static bool load_snapshot_at_start(struct persistence *persistence, struct text *error) {
    bool is_replica = persistence->instance->is_replica;
    struct rdb_load load = {.keeps_due = is_replica, .keeps_limit = !is_replica};
    if (!files_exists(AT_FDCWD, persistence->storage.snapshot_name))
        return true;
    if (!load_snapshot(persistence, &load, false, error))
        return false;
    if (!load.due_keys && !load.due_fields && !load.trimmed_keys && !load.skipped)
        persistence->loaded_position = load.position;
    return true;
}

static bool check_fit(struct instance *instance, struct text *error) {
    size_t limit_bytes = room_limit(instance->keyspace), used_bytes = memory_used(instance->memory);
    if (instance->is_replica || !limit_bytes || used_bytes <= rdb_load_allowance(limit_bytes) ||
        room_could_fit(instance->keyspace, 0))
        return true;
    return rdb_load_refuse(instance->keyspace, used_bytes, error);
}

/* A replay keeps every key. What is due, or beyond maxmemory, goes once the log is there to be told. */
static bool load_with_log(struct persistence *persistence, struct text *error) {
    bool found;
    if (!aof_load(persistence->aof, &found, error) || (!found && !load_snapshot_at_start(persistence, error)) ||
        !aof_start(persistence->aof, error))
        return false;
    instance_read_clock(persistence->instance);
    loading_settle(persistence->storage.loading);
    return !found || check_fit(persistence->instance, error);
}

static bool start(struct service *service, struct text *error) {
    struct persistence *persistence = persistence_of(service);
    /* Past a limit on file size a write is to fail, like one to a full disk. */
    (void)signal(SIGXFSZ, SIG_IGN);
    if (!saving_lock(persistence->saving, error))
        return false;
    loading_begin(persistence->storage.loading);
    persistence->is_started = aof_is_enabled(persistence->aof) ? load_with_log(persistence, error)
                                                               : load_snapshot_at_start(persistence, error);
    loading_end(persistence->storage.loading);
    saving_note_loaded(persistence->saving);
    return persistence->is_started || persistence->instance->stopping;
}

/* The files are then better than the data, and nothing is written over them unasked. */
static bool has_lost_data(struct persistence *persistence) {
    persistence->is_emptied &= persistence->instance->stats.changes == persistence->changes_when_emptied;
    return persistence->is_emptied || !persistence->is_started || persistence_is_loading(persistence);
}

static void tick(struct service *service) {
    struct persistence *persistence = persistence_of(service);
    if (has_lost_data(persistence))
        return;
    aof_tick(persistence->aof);
    saving_tick(persistence->saving);
}

static bool step(struct service *service) {
    return images_step(persistence_of(service)->storage.images);
}

static void before_replies(struct service *service) {
    aof_before_replies(persistence_of(service)->aof);
}

static bool prepare_shutdown(struct service *service, unsigned flags) {
    struct persistence *persistence = persistence_of(service);
    if (has_lost_data(persistence))
        return true;
    bool is_safe = aof_make_durable(persistence->aof);
    if (flags & SHUTDOWN_SAVE || (!(flags & SHUTDOWN_NOSAVE) && saving_has_points(persistence->saving)))
        is_safe &= saving_save_now(persistence->saving);
    if (!is_safe)
        log_write(persistence->instance->log, LOG_LEVEL_WARNING, "The data could not be saved: %s",
                  flags & SHUTDOWN_FORCE ? "stopping all the same" : "not stopping, unless by SHUTDOWN FORCE");
    return is_safe || flags & SHUTDOWN_FORCE;
}

static void destroy(struct service *service) {
    struct persistence *persistence = persistence_of(service);
    saving_destroy(persistence->saving);
    aof_destroy(persistence->aof);
    storage_close(&persistence->storage);
    memory_free(persistence->instance->memory, persistence);
}

struct persistence *persistence_install(struct instance *instance) {
    struct persistence *persistence = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *persistence);
    *persistence = (struct persistence){.service = {.start = start,
                                                    .tick = tick,
                                                    .step = step,
                                                    .work = "snapshot",
                                                    .before_replies = before_replies,
                                                    .prepare_shutdown = prepare_shutdown,
                                                    .destroy = destroy},
                                        .instance = instance};
    storage_open(&persistence->storage, instance);
    persistence->saving = saving_create(&persistence->storage);
    persistence->aof = aof_create(&persistence->storage);
    sections_install(&persistence->storage);
    dump_install(&persistence->storage);
    instance_add_service(instance, &persistence->service);
    return persistence;
}

struct images *persistence_images(struct persistence *persistence) {
    return persistence->storage.images;
}

bool persistence_is_loading(const struct persistence *persistence) {
    return loading_is_running(persistence->storage.loading);
}

bool persistence_refused_load(const struct persistence *persistence) {
    return persistence->storage.was_load_refused;
}

bool persistence_skips_foreign(const struct persistence *persistence) {
    return persistence->storage.skip_foreign;
}

uint64_t persistence_skipped_keys(const struct persistence *persistence) {
    return persistence->storage.skipped_keys;
}

bool persistence_is_logging(const struct persistence *persistence) {
    return aof_is_enabled(persistence->aof);
}

bool persistence_has_synced(const struct persistence *persistence, uint64_t position) {
    return aof_has_synced(persistence->aof, position);
}

void persistence_add_section(struct persistence *persistence, struct section *section) {
    chain_append(&persistence->storage.sections, &section->link);
}

void persistence_set_position_source(struct persistence *persistence, struct position_source *source) {
    saving_set_position_source(persistence->saving, source);
}

const struct rdb_position *persistence_loaded_position(const struct persistence *persistence) {
    return &persistence->loaded_position;
}

/* A load that failed leaves no half of the data. */
static void empty_after_failure(struct persistence *persistence) {
    loading_clear(persistence->storage.loading);
    aof_invalidate(persistence->aof);
    persistence->is_emptied = true;
    persistence->changes_when_emptied = persistence->instance->stats.changes;
}

static void note_spooled(void *context) {
    struct download *download = context;
    if (download->was_full && !download_is_full(download)) {
        download->was_full = false;
        download->drained(download->context);
    }
}

struct download *download_begin(struct persistence *persistence, void (*drained)(void *context), void *context,
                                struct text *error) {
    int directory = files_open_directory(".", false, error);
    if (directory < 0)
        return NULL;
    struct download *download = memory_allocate(persistence->instance->memory, MEMORY_FIXED, sizeof *download);
    *download = (struct download){.persistence = persistence, .drained = drained, .context = context};
    download->spool = temp_file_open(&persistence->storage, directory, NULL, note_spooled, download);
    return download;
}

void download_write(struct download *download, struct slice bytes) {
    temp_file_write(download->spool, bytes);
    download->size += bytes.length;
    download->was_full |= download_is_full(download);
}

bool download_is_full(const struct download *download) {
    return temp_file_is_full(download->spool);
}

void download_abandon(struct download *download) {
    temp_file_close(download->spool);
    memory_free(download->persistence->instance->memory, download);
}

static bool replace_data(struct persistence *persistence, struct rdb_load *load, int fd, uint64_t size,
                         struct text *error) {
    struct loading *loading = persistence->storage.loading;
    saving_cancel(persistence->saving);
    aof_invalidate(persistence->aof);
    loading_begin(loading);
    loading_expect(loading, size);
    loading_clear(loading);
    bool is_loaded = loading_read_image(loading, load, fd, size, error);
    if (!is_loaded)
        empty_after_failure(persistence);
    loading_end(loading);
    if (!is_loaded)
        return false;
    persistence->is_emptied = false;
    aof_tick(persistence->aof);
    if (load->feed && !download_is_possible())
        saving_note_loaded(persistence->saving);
    else
        saving_note_replaced(persistence->saving);
    return true;
}

bool download_load(struct download *download, struct rdb_position *position, bool *emptied, struct text *error) {
    int fd = temp_file_wait(download->spool);
    const char *failure = download->size ? temp_file_error(download->spool) : "the image is empty";
    struct rdb_load load = {.keeps_due = true};
    bool is_loaded = failure ? text_fail(error, "%s", failure)
                             : replace_data(download->persistence, &load, fd, download->size, error);
    *position = load.position;
    *emptied = !is_loaded && !failure;
    download_abandon(download);
    return is_loaded;
}

bool download_is_possible(void) {
    struct stat status;
    return faccessat(AT_FDCWD, ".", W_OK, AT_EACCESS) == 0 && stat(".", &status) == 0 && status.st_nlink > 0;
}

bool persistence_load_feed(struct persistence *persistence, struct rdb_feed *feed, uint64_t size,
                           struct rdb_position *position, struct text *error) {
    struct rdb_load load = {.keeps_due = true, .feed = feed};
    bool is_loaded = replace_data(persistence, &load, -1, size, error);
    *position = load.position;
    return is_loaded;
}

bool persistence_serve_while_loading(struct persistence *persistence, uint64_t offset) {
    return loading_progress(persistence->storage.loading, offset);
}

static bool may_reload(struct persistence *persistence, struct call *call) {
    if (persistence_is_loading(persistence))
        call_error(call, "ERR The data is being loaded already");
    return !persistence_is_loading(persistence);
}

static void end_reload(struct persistence *persistence, struct call *call, bool is_loaded, const char *what,
                       struct text *error) {
    if (!is_loaded && loading_has_cleared(persistence->storage.loading))
        empty_after_failure(persistence);
    loading_end(persistence->storage.loading);
    if (is_loaded)
        reply_ok(call->out);
    else
        call_error(call, "ERR Error trying to load the %s: %s", what, error->data);
    text_free(error);
}

void persistence_debug_reload(struct persistence *persistence, struct call *call) {
    bool saves = true, clears = true;
    struct rdb_load load = {.keeps_due = call->instance->is_replica || call_has_followers(call)};
    for (size_t i = 2; i < call->argc; i++) {
        if (slice_is(call->argv[i], "nosave")) {
            saves = false;
        } else if (slice_is(call->argv[i], "noflush")) {
            clears = false;
        } else if (slice_is(call->argv[i], "merge")) {
            load.merges = true;
        } else {
            call_error(call, "ERR DEBUG RELOAD only supports the MERGE, NOFLUSH and NOSAVE options.");
            return;
        }
    }
    if (!may_reload(persistence, call))
        return;
    if (saves && !saving_save_now(persistence->saving)) {
        call_error(call, "ERR Error trying to save the DB");
        return;
    }
    if (!saves)
        aof_invalidate(persistence->aof);
    struct text error = {0};
    loading_begin(persistence->storage.loading);
    end_reload(persistence, call, load_snapshot(persistence, &load, clears, &error), "RDB dump", &error);
}

void persistence_debug_load_log(struct persistence *persistence, struct call *call) {
    if (!may_reload(persistence, call))
        return;
    struct text error = {0};
    loading_begin(persistence->storage.loading);
    end_reload(persistence, call, aof_reload(persistence->aof, &error), "AOF files", &error);
}

void persistence_debug_skip_checksums(struct persistence *persistence, bool skips) {
    persistence->storage.verify_payloads = !skips;
}
