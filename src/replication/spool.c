/* In order: `front`, which was read back; the file; `back`, which is yet to be written. */
#include "replication/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "keyspace/room.h"
#include "persistence/disk.h"

enum {
    QUOTA_SHARE = 512,
    QUOTA_MIN_BYTES = 96 * KIB,
    QUOTA_MAX_BYTES = 4 * MIB,
    SLACK_SHARE = 8,
    SLACK_MAX_BYTES = 32 * MIB,
    APPEND_BYTES = 32 * KIB,
    WRITE_VECTORS_MAX = 256,
};

struct block {
    char *data;
    size_t start, end;
};

/* A write and then a read, either of which may be empty. */
struct transfer {
    struct disk_job job;
    struct iovec vectors[WRITE_VECTORS_MAX]; /* into `back` */
    size_t vector_count, written_bytes;
    struct block read;
    int write_error, read_error;
};

struct spool {
    struct instance *instance;
    struct disk *disk;
    void (*progressed)(void *context);
    void *context;
    struct block front;
    struct output back;
    uint64_t file_start, file_end;
    int fd, error;
    bool is_transferring, is_broken, is_destroyed;
    struct transfer transfer;
};

static size_t quota_bytes(const struct spool *spool) {
    size_t limit_bytes = room_limit(spool->instance->keyspace);
    return limit_bytes ? MIN(MAX(limit_bytes / QUOTA_SHARE, QUOTA_MIN_BYTES), QUOTA_MAX_BYTES) : QUOTA_MAX_BYTES;
}

/* What `back` may hold. Memory that no key wants spares the disk, and spares writers from waiting for it. */
static size_t allowance_bytes(const struct spool *spool) {
    return quota_bytes(spool) + MIN(room_free_bytes(spool->instance->keyspace) / SLACK_SHARE, SLACK_MAX_BYTES);
}

static int write_file(struct spool *spool, struct transfer *transfer) {
    if (spool->fd < 0) {
        char name[] = "temp-replica-XXXXXX";
        spool->fd = mkostemp(name, O_CLOEXEC);
        if (spool->fd < 0 || unlink(name) != 0)
            return errno;
    }
    ssize_t written = pwritev(spool->fd, transfer->vectors, (int)transfer->vector_count, (off_t)spool->file_end);
    transfer->written_bytes = (size_t)MAX(written, 0);
    return written < 0 ? errno : 0;
}

static int read_file(const struct spool *spool, struct block *to) {
    ssize_t got = pread(spool->fd, to->data, to->end, (off_t)spool->file_start);
    if (got != (ssize_t)to->end)
        return got < 0 ? errno : EIO;
    /* Gives back the space and the page cache, so that the file takes no more than the queue is long. */
    off_t start = (off_t)(spool->file_start / MEMORY_PAGE_BYTES * MEMORY_PAGE_BYTES);
    (void)fallocate(spool->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
                    (off_t)(spool->file_start + to->end) - start);
    return 0;
}

static struct spool *spool_of(struct disk_job *job) {
    return CONTAINER_OF(job, struct spool, transfer.job);
}

static void run_transfer(struct disk_job *job) {
    struct spool *spool = spool_of(job);
    struct transfer *transfer = &spool->transfer;
    transfer->write_error = transfer->vector_count ? write_file(spool, transfer) : 0;
    transfer->read_error = transfer->read.data ? read_file(spool, &transfer->read) : 0;
}

static void close_file(struct disk_job *job) {
    close(spool_of(job)->fd);
}

static void free_spool(struct disk_job *job) {
    memory_free(spool_of(job)->instance->memory, spool_of(job));
}

static void dismantle(struct spool *spool) {
    memory_free(spool->instance->memory, spool->front.data);
    output_clear(&spool->back);
    spool->transfer.job = (struct disk_job){.run = close_file, .done = free_spool};
    if (spool->fd >= 0)
        disk_submit(spool->disk, &spool->transfer.job);
    else
        free_spool(&spool->transfer.job);
}

static void end_transfer(struct disk_job *job);

static void start_transfer(struct spool *spool) {
    if (spool->is_transferring || spool->is_broken)
        return;
    bool writes = !spool->error && output_size(&spool->back) > allowance_bytes(spool) / 2;
    /* More is read than written, so that a reader can catch up. */
    size_t read_bytes = spool->front.data ? 0 : MIN(spool->file_end - spool->file_start, 2 * quota_bytes(spool));
    if (!writes && !read_bytes)
        return;
    struct transfer *transfer = &spool->transfer;
    transfer->job = (struct disk_job){.run = run_transfer, .done = end_transfer};
    transfer->vector_count = writes ? output_peek(&spool->back, transfer->vectors, WRITE_VECTORS_MAX) : 0;
    transfer->written_bytes = 0;
    transfer->read = (struct block){.end = read_bytes};
    if (read_bytes)
        transfer->read.data = memory_allocate(spool->instance->memory, MEMORY_BUFFER, read_bytes);
    spool->is_transferring = true;
    disk_submit(spool->disk, &transfer->job);
}

static void end_transfer(struct disk_job *job) {
    struct spool *spool = spool_of(job);
    const struct transfer *transfer = &spool->transfer;
    spool->is_transferring = false;
    output_consume(&spool->back, transfer->written_bytes);
    spool->file_end += transfer->written_bytes;
    spool->file_start += transfer->read.end;
    if (transfer->read.data)
        spool->front = transfer->read;
    if (transfer->read_error || transfer->write_error)
        spool->error = transfer->read_error ? transfer->read_error : transfer->write_error;
    spool->is_broken = transfer->read_error;
    if (spool->file_start == spool->file_end)
        spool->file_start = spool->file_end = 0;
    if (spool->is_destroyed) {
        dismantle(spool);
        return;
    }
    spool->progressed(spool->context);
    start_transfer(spool);
}

struct spool *spool_create(struct instance *instance, struct disk *disk, void (*progressed)(void *context),
                           void *context) {
    struct spool *spool = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *spool);
    *spool = (struct spool){.instance = instance, .disk = disk, .progressed = progressed, .context = context, .fd = -1};
    output_init(&spool->back, instance->memory);
    return spool;
}

void spool_destroy(struct spool *spool) {
    if (spool && spool->is_transferring)
        spool->is_destroyed = true;
    else if (spool)
        dismantle(spool);
}

void spool_append(struct spool *spool, struct slice bytes) {
    output_append(&spool->back, bytes);
    start_transfer(spool);
}

uint64_t spool_size(const struct spool *spool) {
    return spool->front.end - spool->front.start + spool->file_end - spool->file_start + output_size(&spool->back);
}

size_t spool_peek(const struct spool *spool, struct iovec *vectors, size_t limit) {
    const struct block *front = &spool->front;
    if (spool->is_broken)
        return 0;
    if (front->data) {
        vectors[0] = (struct iovec){front->data + front->start, front->end - front->start};
        return 1;
    }
    return spool->is_transferring || spool->file_end ? 0 : output_peek(&spool->back, vectors, limit);
}

void spool_consume(struct spool *spool, size_t size) {
    struct block *front = &spool->front;
    if (!front->data) {
        output_consume(&spool->back, size);
        return;
    }
    front->start += size;
    CHECK(front->start <= front->end);
    if (front->start < front->end)
        return;
    memory_free(spool->instance->memory, front->data);
    *front = (struct block){0};
    start_transfer(spool);
}

size_t spool_memory_bytes(const struct spool *spool) {
    return spool->back.chunk_bytes + spool->front.end;
}

bool spool_has_room_in_memory(const struct spool *spool) {
    return spool_size(spool) + APPEND_BYTES <= quota_bytes(spool) / 2;
}

bool spool_is_congested(const struct spool *spool) {
    return spool->is_transferring && output_size(&spool->back) > allowance_bytes(spool);
}

int spool_error(const struct spool *spool) {
    return spool->error;
}

bool spool_is_broken(const struct spool *spool) {
    return spool->is_broken;
}
