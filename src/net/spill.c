/*
 * A queue is a list of extents, each in a slot of the file. Slots come in powers of two and are used again, so the file
 * needs no holes. An extent that was read back stays on disk until it is consumed: its copy in memory is only a cache.
 */
#include "net/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "net/disk.h"

enum {
    SLOT_MIN_BYTES = KIB,
    SLOT_CLASSES = 7,
    CACHE_MAX_BYTES = 8 * SPILL_EXTENT_BYTES,
    RETRY_MS = 10000,
    KEY_BYTES = 32,
};

_Static_assert(SLOT_MIN_BYTES << (SLOT_CLASSES - 1) == SPILL_EXTENT_BYTES, "the largest slot holds an extent");

struct extent {
    struct extent *next;
    struct spill *spill; /* NULL once that is destroyed */
    char *bytes;         /* or NULL */
    uint64_t offset, nonce;
    uint32_t length, consumed;
    bool is_in_transfer, is_on_disk;
};

struct spill {
    struct spill_file *file;
    struct extent *first, *last;
    size_t size;
    void (*readable)(void *context);
    void *context;
    struct chain reader_link;
    bool is_broken;
};

struct spill_file {
    struct memory *memory;
    struct loop *loop;
    struct log *log;
    struct disk *disk;
    struct spill_account *account;
    struct extent *vacant[SLOT_CLASSES];
    uint64_t length, last_nonce;
    size_t extent_count, write_count, cached_bytes;
    struct chain readers; /* that wait for room in the cache */
    struct timer retry;
    bool has_failed;
    /* The thread's. */
    int fd;
    unsigned char key[KEY_BYTES];
};

struct extent_transfer {
    struct disk_job job;
    struct spill_file *file;
    struct extent *extent; /* NULL to close the file */
    int error;
};

/* It is its own inverse. No nonce is used twice. */
static bool apply_cipher(const struct spill_file *file, const struct extent *extent) {
    const uint64_t counter[2] = {extent->nonce, 0};
    unsigned char *bytes = (unsigned char *)extent->bytes;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool is_done = cipher &&
                   EVP_EncryptInit_ex(cipher, EVP_aes_256_ctr(), NULL, file->key, (const unsigned char *)counter) &&
                   EVP_EncryptUpdate(cipher, bytes, &(int){0}, bytes, (int)extent->length);
    EVP_CIPHER_CTX_free(cipher);
    return is_done;
}

static int open_file(struct spill_file *file) {
    char name[] = "temp-clients-XXXXXX";
    if (getrandom(file->key, sizeof file->key, 0) != sizeof file->key)
        return errno;
    file->fd = mkostemp(name, O_CLOEXEC);
    return file->fd < 0 || unlink(name) != 0 ? errno : 0;
}

static struct extent_transfer *transfer_of(struct disk_job *job) {
    return CONTAINER_OF(job, struct extent_transfer, job);
}

static void write_extent(struct disk_job *job) {
    struct extent_transfer *transfer = transfer_of(job);
    struct spill_file *file = transfer->file;
    const struct extent *extent = transfer->extent;
    transfer->error = file->fd < 0 ? open_file(file) : 0;
    if (!transfer->error && !apply_cipher(file, extent))
        transfer->error = ENOTSUP;
    if (transfer->error)
        return;
    ssize_t written = pwrite(file->fd, extent->bytes, extent->length, (off_t)extent->offset);
    if (written == extent->length)
        return;
    transfer->error = written < 0 ? errno : ENOSPC;
    CHECK(apply_cipher(file, extent));
}

static void read_extent(struct disk_job *job) {
    struct extent_transfer *transfer = transfer_of(job);
    const struct extent *extent = transfer->extent;
    ssize_t got = pread(transfer->file->fd, extent->bytes, extent->length, (off_t)extent->offset);
    transfer->error = got < 0 ? errno : got != extent->length || !apply_cipher(transfer->file, extent) ? EIO : 0;
}

static void close_file(struct disk_job *job) {
    struct spill_file *file = transfer_of(job)->file;
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

static void end_transfer(struct disk_job *job);

static void start_transfer(struct spill_file *file, struct extent *extent, void (*run)(struct disk_job *job)) {
    struct extent_transfer *transfer = memory_allocate(file->memory, MEMORY_BUFFER, sizeof *transfer);
    *transfer = (struct extent_transfer){{.run = run, .done = end_transfer}, .file = file, .extent = extent};
    if (extent)
        extent->is_in_transfer = true;
    disk_submit(file->disk, &transfer->job);
}

static unsigned class_for(size_t length) {
    unsigned class = 0;
    while ((size_t)SLOT_MIN_BYTES << class < length)
        class ++;
    return class;
}

static void fetch(struct spill_file *file, struct extent *extent) {
    extent->bytes = memory_allocate(file->memory, MEMORY_BUFFER, extent->length);
    file->cached_bytes += extent->length;
    start_transfer(file, extent, read_extent);
}

static void drop_bytes(struct spill_file *file, struct extent *extent) {
    if (extent->bytes && extent->is_on_disk)
        file->cached_bytes -= extent->length;
    memory_free(file->memory, extent->bytes);
    extent->bytes = NULL;
    for (struct chain *link; file->cached_bytes < CACHE_MAX_BYTES && (link = chain_pop(&file->readers));)
        fetch(file, CONTAINER_OF(link, struct spill, reader_link)->first);
}

static void start_afresh(struct spill_file *file) {
    for (size_t class = 0; class < SLOT_CLASSES; class ++) {
        for (struct extent *extent; (extent = file->vacant[class]);) {
            file->vacant[class] = extent->next;
            memory_free(file->memory, extent);
        }
    }
    file->length = 0;
    start_transfer(file, NULL, close_file);
}

static void vacate(struct spill_file *file, struct extent *extent) {
    drop_bytes(file, extent);
    extent->next = file->vacant[class_for(extent->length)];
    file->vacant[class_for(extent->length)] = extent;
    if (!--file->extent_count)
        start_afresh(file);
}

static void forget_failure(struct timer *timer) {
    CONTAINER_OF(timer, struct spill_file, retry)->has_failed = false;
}

static void note_failure(struct spill_file *file, int error) {
    if (!file->has_failed)
        log_write(file->log, LOG_LEVEL_WARNING, "Clients' buffers cannot be kept in dir, and take memory instead: %s",
                  strerror(error));
    file->has_failed = true;
    loop_start_timer(file->loop, &file->retry, RETRY_MS);
}

static void end_transfer(struct disk_job *job) {
    struct extent_transfer transfer = *transfer_of(job);
    struct spill_file *file = transfer.file;
    struct extent *extent = transfer.extent;
    memory_free(file->memory, transfer_of(job));
    if (!extent)
        return;
    bool is_write = !extent->is_on_disk;
    extent->is_in_transfer = false;
    file->write_count -= is_write;
    if (transfer.error)
        note_failure(file, transfer.error);
    if (is_write && !transfer.error) {
        drop_bytes(file, extent);
        extent->is_on_disk = true;
        file->account->written_bytes += extent->length;
    }
    struct spill *spill = extent->spill;
    if (!spill) {
        vacate(file, extent);
    } else if (extent == spill->first) {
        spill->is_broken = !is_write && transfer.error;
        spill->readable(spill->context);
    }
}

struct spill_file *spill_file_create(struct memory *memory, struct loop *loop, struct log *log,
                                     struct spill_account *account) {
    struct spill_file *file = memory_allocate(memory, MEMORY_FIXED, sizeof *file);
    *file = (struct spill_file){.memory = memory,
                                .loop = loop,
                                .log = log,
                                .disk = disk_create(memory, loop),
                                .account = account,
                                .retry.fire = forget_failure,
                                .fd = -1};
    chain_init(&file->readers);
    return file;
}

void spill_file_destroy(struct spill_file *file) {
    disk_destroy(file->disk);
    CHECK(!file->extent_count);
    loop_stop_timer(file->loop, &file->retry);
    memory_free(file->memory, file);
}

bool spill_file_is_usable(const struct spill_file *file) {
    uint64_t limit_bytes = (uint64_t)file->account->limit_bytes;
    return !file->has_failed &&
           (file->length + SPILL_EXTENT_BYTES <= limit_bytes || (limit_bytes && file->vacant[SLOT_CLASSES - 1]));
}

size_t spill_file_writes(const struct spill_file *file) {
    return file->write_count;
}

void spill_file_await_writes(struct spill_file *file) {
    disk_finish_all(file->disk);
}

struct spill *spill_create(struct spill_file *file, void (*readable)(void *context), void *context) {
    struct spill *spill = memory_allocate(file->memory, MEMORY_FIXED, sizeof *spill);
    *spill = (struct spill){.file = file, .readable = readable, .context = context};
    return spill;
}

void spill_destroy(struct spill *spill) {
    if (!spill)
        return;
    struct spill_file *file = spill->file;
    chain_remove(&spill->reader_link);
    for (struct extent *extent; (extent = spill->first);) {
        spill->first = extent->next;
        extent->spill = NULL;
        if (!extent->is_in_transfer)
            vacate(file, extent);
    }
    file->account->queued_bytes -= spill->size;
    memory_free(file->memory, spill);
}

static struct extent *occupy(struct spill_file *file, size_t length) {
    unsigned class = class_for(length);
    struct extent *extent = file->vacant[class];
    uint64_t offset = extent ? extent->offset : file->length;
    if (extent) {
        file->vacant[class] = extent->next;
    } else {
        extent = memory_allocate(file->memory, MEMORY_FIXED, sizeof *extent);
        file->length += (uint64_t)SLOT_MIN_BYTES << class;
    }
    *extent = (struct extent){.offset = offset, .nonce = ++file->last_nonce, .length = (uint32_t)length};
    file->extent_count++;
    return extent;
}

void spill_take(struct spill *spill, struct output *from) {
    struct spill_file *file = spill->file;
    struct extent *extent = occupy(file, MIN(output_size(from), SPILL_EXTENT_BYTES));
    extent->spill = spill;
    extent->bytes = memory_allocate(file->memory, MEMORY_BUFFER, extent->length);
    output_take(from, extent->bytes, extent->length);
    *(spill->first ? &spill->last->next : &spill->first) = extent;
    spill->last = extent;
    spill->size += extent->length;
    file->account->queued_bytes += extent->length;
    file->write_count++;
    start_transfer(file, extent, write_extent);
}

size_t spill_size(const struct spill *spill) {
    return spill ? spill->size : 0;
}

struct slice spill_peek(struct spill *spill) {
    struct spill_file *file = spill->file;
    struct extent *extent = spill->first;
    if (!extent || extent->is_in_transfer || spill->is_broken || chain_is_linked(&spill->reader_link))
        return SLICE("");
    if (extent->bytes)
        return (struct slice){extent->bytes + extent->consumed, extent->length - extent->consumed};
    if (file->cached_bytes < CACHE_MAX_BYTES)
        fetch(file, extent);
    else
        chain_append(&file->readers, &spill->reader_link);
    return SLICE("");
}

void spill_consume(struct spill *spill, size_t size) {
    struct extent *extent = spill->first;
    CHECK(size <= extent->length - extent->consumed);
    extent->consumed += (uint32_t)size;
    spill->size -= size;
    spill->file->account->queued_bytes -= size;
    if (extent->consumed < extent->length)
        return;
    spill->first = extent->next;
    vacate(spill->file, extent);
}

/* Queues that rest keep at most half of the cache, so the others always get on. */
void spill_rest(struct spill *spill) {
    struct extent *extent = spill ? spill->first : NULL;
    if (extent && extent->is_on_disk && !extent->is_in_transfer && spill->file->cached_bytes > CACHE_MAX_BYTES / 2)
        drop_bytes(spill->file, extent);
}

bool spill_is_broken(const struct spill *spill) {
    return spill && spill->is_broken;
}
