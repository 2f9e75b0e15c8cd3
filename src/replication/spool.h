/*
 * A queue of bytes that takes only a small share of maxmemory. The rest waits in a nameless file in `dir`, which a
 * thread writes and reads. If the file cannot be written, the bytes stay in memory and spool_error says why.
 */
#pragma once

#include "runtime/instance.h"

struct disk;
struct spool;

/* `progressed` is called from the loop whenever the disk has done something. It must not destroy the spool. */
struct spool *spool_create(struct instance *instance, struct disk *disk, void (*progressed)(void *context),
                           void *context);
/* Does not wait for the disk. `spool` may be NULL. */
void spool_destroy(struct spool *spool);

/* Always takes the bytes. A blob is shared, not copied. */
void spool_append(struct spool *spool, struct slice bytes);
uint64_t spool_size(const struct spool *spool);
/* As output_peek, but it also returns 0 while the first bytes are on their way from the disk. */
size_t spool_peek(const struct spool *spool, struct iovec *vectors, size_t limit);
void spool_consume(struct spool *spool, size_t size);

size_t spool_memory_bytes(const struct spool *spool);
/* Whether one more short append is sure to stay off the disk. */
bool spool_has_room_in_memory(const struct spool *spool);
/* Whether the disk is behind, so that those who append should wait. */
bool spool_is_congested(const struct spool *spool);
/* The errno with which the file failed, or 0. */
int spool_error(const struct spool *spool);
/* Whether bytes were lost with it. */
bool spool_is_broken(const struct spool *spool);
