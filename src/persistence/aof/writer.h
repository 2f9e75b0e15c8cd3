/* Appends effects to the log's last file, and syncs it as `appendfsync` says. */
#pragma once

#include "persistence/storage.h"

struct aof_writer;

struct aof_writer *aof_writer_create(struct storage *storage);
void aof_writer_destroy(struct aof_writer *writer);

/* Effects go to `fd`, which it takes over, from now on. Any earlier file must have been flushed. */
void aof_writer_switch(struct aof_writer *writer, int fd);
/* Drops what is not written yet, and hears no more effects. Does not wait. */
void aof_writer_close(struct aof_writer *writer);
bool aof_writer_is_open(const struct aof_writer *writer);

/* Call before replies are sent, and every tick. */
void aof_writer_work(struct aof_writer *writer);
/* Writes all that is pending; the second also waits for it to be synced. */
bool aof_writer_flush(struct aof_writer *writer);
bool aof_writer_sync(struct aof_writer *writer);
bool aof_writer_has_synced(const struct aof_writer *writer, uint64_t position);
/* All that it has ever written. */
uint64_t aof_writer_total_bytes(const struct aof_writer *writer);

/* After a failed sync nobody knows what the file holds. The writer closes, and refuses writes until it is told that a
   rewrite has replaced the file. A failed write only needs trying again, which it does by itself. */
bool aof_writer_is_broken(const struct aof_writer *writer);
void aof_writer_forgive(struct aof_writer *writer);
