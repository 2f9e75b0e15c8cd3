#include "persistence/aside.h"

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
    struct aside *aside;
    size_t length;
    bool commits, has_failed;
    char data[];
};

#define PIECE_CAPACITY (PIECE_BYTES - sizeof(struct piece))

struct aside {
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

static bool create_file(struct aside *aside) {
    aside->fd = openat(aside->directory, aside->temporary, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    if (aside->fd < 0)
        return files_fail(&aside->error, "create", aside->temporary);
    aside->has_temporary = aside->name[0] || unlinkat(aside->directory, aside->temporary, 0) != 0;
    return true;
}

/* Keeps the disk busy, and little of the file in the page cache, for which a container is charged. Waiting for a range
   takes its error, which the last fsync would then not report again. */
static bool write_behind(struct aside *aside, off_t stretch) {
    sync_file_range(aside->fd, stretch * STRETCH_BYTES, STRETCH_BYTES, SYNC_FILE_RANGE_WRITE);
    if (stretch < CACHED_STRETCHES)
        return true;
    off_t start = (stretch - CACHED_STRETCHES) * STRETCH_BYTES;
    unsigned flags = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (sync_file_range(aside->fd, start, STRETCH_BYTES, flags) != 0 && errno != ENOSYS && errno != EPERM)
        return files_fail(&aside->error, "sync", aside->temporary);
    posix_fadvise(aside->fd, start, STRETCH_BYTES, POSIX_FADV_DONTNEED);
    return true;
}

static bool store(struct aside *aside, const struct piece *piece) {
    if (aside->fd < 0 && !create_file(aside))
        return false;
    if (!files_write(aside->fd, (struct slice){piece->data, piece->length}))
        return files_fail(&aside->error, "write", aside->temporary);
    uint64_t stretch = aside->size / STRETCH_BYTES;
    aside->size += piece->length;
    if (aside->size / STRETCH_BYTES != stretch && !write_behind(aside, (off_t)stretch))
        return false;
    if (!piece->commits)
        return true;
    if (!files_publish(aside->directory, aside->fd, aside->temporary, aside->name, &aside->error))
        return false;
    aside->has_temporary = false;
    posix_fadvise(aside->fd, 0, 0, POSIX_FADV_DONTNEED);
    return true;
}

static void run_piece(struct disk_job *job) {
    struct piece *piece = CONTAINER_OF(job, struct piece, job);
    struct aside *aside = piece->aside;
    piece->has_failed = aside->error.length || (!aside->is_closed && !store(aside, piece));
}

static void end_piece(struct disk_job *job) {
    struct piece *piece = CONTAINER_OF(job, struct piece, job);
    struct aside *aside = piece->aside;
    aside->has_failed |= piece->has_failed;
    aside->is_committed = piece->commits && !aside->has_failed;
    aside->submitted_bytes -= PIECE_BYTES;
    chain_remove(&piece->link);
    memory_free(aside->storage->instance->memory, piece);
    if (aside->progressed && !aside->is_closed && !aside->is_waited_for)
        aside->progressed(aside->context);
}

static void run_closing(struct disk_job *job) {
    struct aside *aside = CONTAINER_OF(job, struct aside, closing);
    if (aside->has_temporary)
        unlinkat(aside->directory, aside->temporary, 0);
    if (aside->fd >= 0)
        close(aside->fd);
    close(aside->directory);
}

static void end_closing(struct disk_job *job) {
    struct aside *aside = CONTAINER_OF(job, struct aside, closing);
    text_free(&aside->error);
    memory_free(aside->storage->instance->memory, aside);
}

struct aside *aside_open(struct storage *storage, int directory, const char *name, void (*progressed)(void *context),
                         void *context) {
    struct aside *aside = memory_allocate(storage->instance->memory, MEMORY_FIXED, sizeof *aside);
    *aside = (struct aside){.storage = storage,
                            .progressed = progressed,
                            .context = context,
                            .closing = {.run = run_closing, .done = end_closing},
                            .directory = directory,
                            .fd = -1};
    chain_init(&aside->submitted);
    if (name) {
        snprintf(aside->name, sizeof aside->name, "%s", name);
        files_temporary_name(name, aside->temporary);
    } else {
        snprintf(aside->temporary, sizeof aside->temporary, "temp-%016" PRIx64 ".rdb", random_seed());
    }
    return aside;
}

void aside_close(struct aside *aside) {
    aside->is_closed = true;
    memory_free(aside->storage->instance->memory, aside->filling);
    disk_submit(aside->storage->disk, &aside->closing);
}

static struct piece *filling(struct aside *aside) {
    if (!aside->filling) {
        aside->filling = memory_allocate(aside->storage->instance->memory, MEMORY_BUFFER, PIECE_BYTES);
        *aside->filling = (struct piece){.job = {.run = run_piece, .done = end_piece}, .aside = aside};
    }
    return aside->filling;
}

static void submit(struct aside *aside) {
    struct piece *piece = aside->filling;
    aside->filling = NULL;
    aside->submitted_bytes += PIECE_BYTES;
    chain_append(&aside->submitted, &piece->link);
    disk_submit(aside->storage->disk, &piece->job);
}

void aside_write(struct aside *aside, struct slice bytes) {
    for (size_t done = 0; done < bytes.length;) {
        struct piece *piece = filling(aside);
        size_t part = MIN(bytes.length - done, PIECE_CAPACITY - piece->length);
        memcpy(piece->data + piece->length, bytes.data + done, part);
        piece->length += part;
        done += part;
        if (piece->length == PIECE_CAPACITY)
            submit(aside);
    }
}

bool aside_is_full(const struct aside *aside) {
    return aside->submitted_bytes >= storage_queue_bytes(aside->storage);
}

void aside_commit(struct aside *aside) {
    CHECK(aside->name[0]);
    filling(aside)->commits = true;
    submit(aside);
}

bool aside_is_committed(const struct aside *aside) {
    return aside->is_committed;
}

const char *aside_error(const struct aside *aside) {
    return aside->has_failed ? aside->error.data : NULL;
}

static void wait_for_oldest(struct aside *aside) {
    aside->is_waited_for = true;
    disk_finish(aside->storage->disk, &CONTAINER_OF(aside->submitted.next, struct piece, link)->job);
    aside->is_waited_for = false;
}

void aside_wait_for_room(struct aside *aside) {
    while (aside_is_full(aside))
        wait_for_oldest(aside);
}

int aside_wait(struct aside *aside) {
    if (aside->filling)
        submit(aside);
    while (!chain_is_empty(&aside->submitted))
        wait_for_oldest(aside);
    return aside->fd;
}
