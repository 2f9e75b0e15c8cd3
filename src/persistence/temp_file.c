#include "persistence/temp_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "persistence/disk.h"

enum {
    PIECE_BYTES = 64 * KIB,
    STRETCH_BYTES = 2 * MIB,
    CACHED_STRETCHES = 4
};

struct piece {
    struct disk_job job;
    struct chain link;
    struct temp_file *temp_file;
    size_t length;
    bool commits, has_failed;
    char data[];
};

#define PIECE_CAPACITY (PIECE_BYTES - sizeof(struct piece))

struct temp_file {
    struct storage *storage;
    void (*progressed)(void *context);
    void *context;
    struct piece *filling;
    struct chain submitted;
    size_t submitted_bytes;
    bool has_failed, is_committed, is_waited_for;
    atomic_bool is_closed;
    struct disk_job closing;

    /* The thread's. `error` is left alone once a piece has reported it. */
    int directory, fd;
    char name[FILE_NAME_SIZE], temporary[FILE_NAME_SIZE];
    bool has_temporary;
    uint64_t size;
    struct text error;
};

static bool create_file(struct temp_file *temp_file) {
    temp_file->fd =
        openat(temp_file->directory, temp_file->temporary, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    if (temp_file->fd < 0)
        return files_fail(&temp_file->error, "create", temp_file->temporary);
    temp_file->has_temporary = temp_file->name[0] || unlinkat(temp_file->directory, temp_file->temporary, 0) != 0;
    return true;
}

/* Keeps the disk busy, and little of the file in the page cache, for which a container is charged. Waiting for a range
   takes its error, which the last fsync would then not report again. */
static bool write_behind(struct temp_file *temp_file, off_t stretch) {
    sync_file_range(temp_file->fd, stretch * STRETCH_BYTES, STRETCH_BYTES, SYNC_FILE_RANGE_WRITE);
    if (stretch < CACHED_STRETCHES)
        return true;
    off_t start = (stretch - CACHED_STRETCHES) * STRETCH_BYTES;
    unsigned flags = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (sync_file_range(temp_file->fd, start, STRETCH_BYTES, flags) != 0 && errno != ENOSYS && errno != EPERM)
        return files_fail(&temp_file->error, "sync", temp_file->temporary);
    posix_fadvise(temp_file->fd, start, STRETCH_BYTES, POSIX_FADV_DONTNEED);
    return true;
}

static bool store(struct temp_file *temp_file, const struct piece *piece) {
    if (temp_file->fd < 0 && !create_file(temp_file))
        return false;
    if (!files_write(temp_file->fd, (struct slice){piece->data, piece->length}))
        return files_fail(&temp_file->error, "write", temp_file->temporary);
    uint64_t stretch = temp_file->size / STRETCH_BYTES;
    temp_file->size += piece->length;
    if (temp_file->size / STRETCH_BYTES != stretch && !write_behind(temp_file, (off_t)stretch))
        return false;
    if (!piece->commits)
        return true;
    if (!files_publish(temp_file->directory, temp_file->fd, temp_file->temporary, temp_file->name, &temp_file->error))
        return false;
    temp_file->has_temporary = false;
    posix_fadvise(temp_file->fd, 0, 0, POSIX_FADV_DONTNEED);
    return true;
}

static void run_piece(struct disk_job *job) {
    struct piece *piece = CONTAINER_OF(job, struct piece, job);
    struct temp_file *temp_file = piece->temp_file;
    piece->has_failed = temp_file->error.length || (!temp_file->is_closed && !store(temp_file, piece));
}

static void end_piece(struct disk_job *job) {
    struct piece *piece = CONTAINER_OF(job, struct piece, job);
    struct temp_file *temp_file = piece->temp_file;
    temp_file->has_failed |= piece->has_failed;
    temp_file->is_committed = piece->commits && !temp_file->has_failed;
    temp_file->submitted_bytes -= PIECE_BYTES;
    chain_remove(&piece->link);
    memory_free(temp_file->storage->instance->memory, piece);
    if (temp_file->progressed && !temp_file->is_closed && !temp_file->is_waited_for)
        temp_file->progressed(temp_file->context);
}

static void run_closing(struct disk_job *job) {
    struct temp_file *temp_file = CONTAINER_OF(job, struct temp_file, closing);
    if (temp_file->has_temporary)
        unlinkat(temp_file->directory, temp_file->temporary, 0);
    if (temp_file->fd >= 0)
        close(temp_file->fd);
    close(temp_file->directory);
}

static void end_closing(struct disk_job *job) {
    struct temp_file *temp_file = CONTAINER_OF(job, struct temp_file, closing);
    text_free(&temp_file->error);
    memory_free(temp_file->storage->instance->memory, temp_file);
}

struct temp_file *temp_file_open(struct storage *storage, int directory, const char *name,
                                 void (*progressed)(void *context), void *context) {
    struct temp_file *temp_file = memory_allocate(storage->instance->memory, MEMORY_FIXED, sizeof *temp_file);
    *temp_file = (struct temp_file){.storage = storage,
                                    .progressed = progressed,
                                    .context = context,
                                    .closing = {.run = run_closing, .done = end_closing},
                                    .directory = directory,
                                    .fd = -1};
    chain_init(&temp_file->submitted);
    if (name) {
        snprintf(temp_file->name, sizeof temp_file->name, "%s", name);
        files_temporary_name(name, temp_file->temporary);
    } else {
        snprintf(temp_file->temporary, sizeof temp_file->temporary, "temp-%016" PRIx64 ".rdb", random_seed());
    }
    return temp_file;
}

void temp_file_close(struct temp_file *temp_file) {
    temp_file->is_closed = true;
    memory_free(temp_file->storage->instance->memory, temp_file->filling);
    disk_submit(temp_file->storage->disk, &temp_file->closing);
}

static struct piece *filling(struct temp_file *temp_file) {
    if (!temp_file->filling) {
        temp_file->filling = memory_allocate(temp_file->storage->instance->memory, MEMORY_BUFFER, PIECE_BYTES);
        *temp_file->filling = (struct piece){.job = {.run = run_piece, .done = end_piece}, .temp_file = temp_file};
    }
    return temp_file->filling;
}

static void submit(struct temp_file *temp_file) {
    struct piece *piece = temp_file->filling;
    temp_file->filling = NULL;
    temp_file->submitted_bytes += PIECE_BYTES;
    chain_append(&temp_file->submitted, &piece->link);
    disk_submit(temp_file->storage->disk, &piece->job);
}

void temp_file_write(struct temp_file *temp_file, struct slice bytes) {
    for (size_t done = 0; done < bytes.length;) {
        struct piece *piece = filling(temp_file);
        size_t part = MIN(bytes.length - done, PIECE_CAPACITY - piece->length);
        memcpy(piece->data + piece->length, bytes.data + done, part);
        piece->length += part;
        done += part;
        if (piece->length == PIECE_CAPACITY)
            submit(temp_file);
    }
}

bool temp_file_is_full(const struct temp_file *temp_file) {
    return temp_file->submitted_bytes >= storage_queue_bytes(temp_file->storage);
}

void temp_file_commit(struct temp_file *temp_file) {
    CHECK(temp_file->name[0]);
    filling(temp_file)->commits = true;
    submit(temp_file);
}

bool temp_file_is_committed(const struct temp_file *temp_file) {
    return temp_file->is_committed;
}

const char *temp_file_error(const struct temp_file *temp_file) {
    return temp_file->has_failed ? temp_file->error.data : NULL;
}

static void wait_for_oldest(struct temp_file *temp_file) {
    temp_file->is_waited_for = true;
    disk_finish(temp_file->storage->disk, &CONTAINER_OF(temp_file->submitted.next, struct piece, link)->job);
    temp_file->is_waited_for = false;
}

void temp_file_wait_for_room(struct temp_file *temp_file) {
    while (temp_file_is_full(temp_file))
        wait_for_oldest(temp_file);
}

int temp_file_wait(struct temp_file *temp_file) {
    if (temp_file->filling)
        submit(temp_file);
    while (!chain_is_empty(&temp_file->submitted))
        wait_for_oldest(temp_file);
    return temp_file->fd;
}
