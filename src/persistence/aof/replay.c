#include "persistence/aof/replay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/aof/reader.h"
#include "persistence/loading.h"
#include "runtime/effects.h"
#include "runtime/preparation.h"
#include "runtime/replay.h"

enum {
    COMMANDS_PER_UPKEEP = 256,
    PROGRESS_PERIOD_US = 1000
};

#define SKIP_ADVICE "; run BGREWRITEAOF on the server that wrote it, or 'rdb-skip-unsupported yes' loads the rest"

/* One file being replayed. */
struct log_replay {
    struct rdb_host host;
    struct storage *storage;
    struct replay replay;
    struct aof_reader reader;
    struct text *error;
    uint64_t whole_bytes; /* up to the end of the last command or transaction */
};

static bool report_progress(struct rdb_host *host, uint64_t offset) {
    return loading_progress(CONTAINER_OF(host, struct log_replay, host)->storage->loading, offset);
}

static bool serve_clients(struct log_replay *run) {
    return report_progress(&run->host, run->reader.command_offset) || text_fail(run->error, "the load was interrupted");
}

static bool await_preparation(struct log_replay *run) {
    while (replay_is_waiting(&run->replay)) {
        preparations_step(run->storage->instance);
        if (!serve_clients(run))
            return false;
    }
    return true;
}

static bool apply(struct log_replay *run, const struct slice *argv, size_t argc) {
    struct instance *instance = run->storage->instance;
    const struct command *command = command_table_resolve_real(instance->commands, argv, argc);
    bool was_in_transaction = replay_is_in_transaction(&run->replay);
    for (;;) {
        if (replay_apply(&run->replay, command, &(struct request){.argv = argv, .argc = argc}))
            return true;
        if (!replay_is_waiting(&run->replay))
            break;
        if (!await_preparation(run))
            return false;
    }
    /* Going on after a failed SELECT would put keys in the wrong database. */
    bool can_skip = was_in_transaction || !command || !(command->row.flags & COMMAND_REPLAYABLE);
    if (!can_skip || !run->storage->skip_foreign)
        return text_fail(run->error, "at offset %" PRIu64 ": Ebb %s%s", run->reader.command_offset,
                         run->replay.failure.data, can_skip ? SKIP_ADVICE : "");
    run->replay.client->flags &= ~(uint32_t)CLIENT_MULTI_FAILED;
    log_write(instance->log, LOG_LEVEL_WARNING, "Skipped: at offset %" PRIu64 ": Ebb %s", run->reader.command_offset,
              run->replay.failure.data);
    return true;
}

static bool apply_all(struct log_replay *run) {
    struct instance *instance = run->storage->instance;
    int64_t reported_us = instance->monotonic_us;
    for (uint64_t count = 1;; count++) {
        const struct slice *argv;
        size_t argc;
        enum aof_reading reading = aof_reader_next(&run->reader, &argv, &argc);
        if (!replay_is_in_transaction(&run->replay))
            run->whole_bytes = run->reader.command_offset;
        if (reading != AOF_COMMAND)
            return reading != AOF_DAMAGED;
        if (!apply(run, argv, argc))
            return false;
        if (count % COMMANDS_PER_UPKEEP == 0 && !instance->execution)
            keyspace_upkeep_step(instance->keyspace);
        /* The reader reports only as it reads, and one buffer of short commands can be seconds of work. */
        if (instance->monotonic_us - reported_us >= PROGRESS_PERIOD_US) {
            reported_us = instance->monotonic_us;
            if (!serve_clients(run))
                return false;
        }
    }
}

/* From `*offset`, which becomes the end of what was whole. */
static bool replay_commands(struct storage *storage, int fd, uint64_t *offset, uint64_t size, struct text *error) {
    struct instance *instance = storage->instance;
    struct log_replay run = {.host = {.progress = report_progress}, .storage = storage, .error = error};
    struct client *client = client_create_internal(instance, NULL, 0);
    replay_open(&run.replay, client);
    run.reader.input = (struct rdb_input){.memory = instance->memory, .host = &run.host, .error = error};
    rdb_input_open_file(&run.reader.input, fd, *offset, size);
    timeline_hold(instance->keyspace, HOLD_FOR_LOADING, true);
    effects_mute(instance->effects, true);
    preparations_admit_loader(instance, client);
    bool is_applied = apply_all(&run);
    preparations_admit_loader(instance, NULL);
    effects_mute(instance->effects, false);
    timeline_hold(instance->keyspace, HOLD_FOR_LOADING, false);
    *offset = run.whole_bytes;
    aof_reader_close(&run.reader);
    replay_close(&run.replay);
    client_destroy(client);
    return is_applied;
}

/* A base is an image, or commands, or before Redis 7 the one and then the other. */
static bool replay_file(struct storage *storage, int fd, uint64_t size, uint64_t *whole_bytes, struct text *error) {
    char start[8];
    ssize_t got = pread(fd, start, sizeof start, 0);
    struct rdb_load image = {.keeps_due = true};
    if (got > 0 && rdb_has_magic((struct slice){start, (size_t)got}) &&
        !loading_read_image(storage->loading, &image, fd, size, error))
        return false;
    *whole_bytes = image.size_bytes;
    return replay_commands(storage, fd, whole_bytes, size, error);
}

static bool cut(const struct aof_replay *replay, const char *name, uint64_t whole_bytes, uint64_t size,
                struct text *error) {
    if (!replay->cuts_torn_tail)
        return text_fail(error, "at offset %" PRIu64 ": the last write is incomplete; 'aof-load-truncated yes' cuts it",
                         whole_bytes);
    int fd = openat(replay->directory, name, O_WRONLY | O_CLOEXEC);
    bool is_cut = (fd >= 0 && ftruncate(fd, (off_t)whole_bytes) == 0 && fsync(fd) == 0) ||
                  files_fail(error, "cut the torn tail of", name);
    if (fd >= 0)
        close(fd);
    if (is_cut)
        log_write(replay->storage->instance->log, LOG_LEVEL_WARNING,
                  "%s had a torn tail: truncated at offset %" PRIu64 ", dropping %" PRIu64
                  " bytes of an incomplete write",
                  name, whole_bytes, size - whole_bytes);
    return is_cut;
}

/* `*bytes_left` counts this part and those after it. */
static bool replay_part(const struct aof_replay *replay, const struct aof_part *part, uint64_t *bytes_left,
                        struct text *error) {
    uint64_t size, whole_bytes;
    int fd = files_open_to_read(replay->directory, part->name, &size, error);
    if (fd < 0)
        return false;
    struct text cause = {0};
    bool is_loaded = replay_file(replay->storage, fd, size, &whole_bytes, &cause);
    close(fd);
    *bytes_left -= MIN(size, *bytes_left);
    /* A rewrite adds its increment before it switches to it, so empty ones may follow the tail. */
    bool is_tail = !*bytes_left && (part->type == AOF_INCREMENT || !aof_manifest_last(replay->manifest, AOF_INCREMENT));
    if (is_loaded && whole_bytes < size && is_tail)
        is_loaded = cut(replay, part->name, whole_bytes, size, &cause);
    else if (is_loaded && whole_bytes < size)
        is_loaded = text_fail(&cause, "at offset %" PRIu64 ": it is cut short, yet not the last file", whole_bytes);
    if (!is_loaded)
        text_printf(error, "cannot load %s: %s", part->name, cause.data);
    text_free(&cause);
    loading_next_file(replay->storage->loading, size);
    return is_loaded;
}

bool aof_replay_measure(const struct aof_replay *replay, uint64_t *base_bytes, uint64_t *total_bytes,
                        struct text *error) {
    *base_bytes = *total_bytes = 0;
    for (size_t i = 0; i < aof_manifest_count(replay->manifest); i++) {
        const struct aof_part *part = aof_manifest_part(replay->manifest, i);
        if (part->type == AOF_HISTORY)
            continue;
        uint64_t size;
        int fd = files_open_to_read(replay->directory, part->name, &size, error);
        if (fd < 0)
            return false;
        close(fd);
        *total_bytes += size;
        *base_bytes += part->type == AOF_BASE ? size : 0;
    }
    return true;
}

bool aof_replay_run(const struct aof_replay *replay, struct text *error) {
    uint64_t base_bytes, bytes_left;
    if (!aof_replay_measure(replay, &base_bytes, &bytes_left, error))
        return false;
    loading_expect(replay->storage->loading, bytes_left);
    for (size_t i = 0; i < aof_manifest_count(replay->manifest); i++) {
        const struct aof_part *part = aof_manifest_part(replay->manifest, i);
        if (part->type != AOF_HISTORY && !replay_part(replay, part, &bytes_left, error))
            return false;
    }
    return true;
}
