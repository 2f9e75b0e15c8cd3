/*
 * Queues of clients' bytes on disk. All share one nameless file in `dir`, which a thread writes and reads, and which is
 * closed when the last queue ends. The bytes may be passwords, or values that were never meant for a disk, so they are
 * encrypted under a key that exists only in this process.
 */
#pragma once

#include "net/loop.h"
#include "protocol/output.h"

struct log;
struct spill;
struct spill_file;

enum {
    SPILL_EXTENT_BYTES = 64 * KIB
};

struct spill_account {
    int64_t limit_bytes; /* on the file's length */
    uint64_t queued_bytes, written_bytes;
};

/* `account` stays the caller's, who may change the limit. */
struct spill_file *spill_file_create(struct memory *memory, struct loop *loop, struct log *log,
                                     struct spill_account *account);
/* Every queue must have been destroyed. */
void spill_file_destroy(struct spill_file *file);
/* False at its limit, and for a while after it has failed. */
bool spill_file_is_usable(const struct spill_file *file);
/* How many are under way. */
size_t spill_file_writes(const struct spill_file *file);
/* Blocks until they have ended. */
void spill_file_await_writes(struct spill_file *file);

/* `readable` is called from the loop when spill_peek is worth another try. It must not destroy a queue. */
struct spill *spill_create(struct spill_file *file, void (*readable)(void *context), void *context);
/* Does not wait for the disk. `spill` may be NULL. */
void spill_destroy(struct spill *spill);
/* Moves up to an extent from the front of `from`, which is not empty, to the queue's end. The file must be usable. If
   the write then fails, the bytes stay in memory. */
void spill_take(struct spill *spill, struct output *from);
/* 0 for NULL. */
size_t spill_size(const struct spill *spill);
/* The first bytes. While there are none to show, they are on their way from the disk, or lost. */
struct slice spill_peek(struct spill *spill);
void spill_consume(struct spill *spill, size_t size);
/* Says that the first bytes are not needed soon, so that their memory may serve another queue. `spill` may be NULL. */
void spill_rest(struct spill *spill);
/* Whether the disk has failed to give bytes back. */
bool spill_is_broken(const struct spill *spill);
