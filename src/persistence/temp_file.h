/* A file written by the disk's thread under a temporary name, which takes its real name only when whole and synced. */
#pragma once

#include "persistence/storage.h"

struct temp_file;

/* Takes over `directory`. Without a name the file is a spool, which vanishes with the aside. `progressed`, which may be
   NULL, is called whenever a write or the commit has ended, and may close the aside. */
struct temp_file *temp_file_open(struct storage *storage, int directory, const char *name,
                                 void (*progressed)(void *context), void *context);
/* Removes the file unless it was committed. Does not wait. */
void temp_file_close(struct temp_file *temp_file);

/* Copies the bytes, full or not. */
void temp_file_write(struct temp_file *temp_file, struct slice bytes);
bool temp_file_is_full(const struct temp_file *temp_file);
/* Nothing may be written after it. */
void temp_file_commit(struct temp_file *temp_file);
bool temp_file_is_committed(const struct temp_file *temp_file);
/* NULL while all is well. */
const char *temp_file_error(const struct temp_file *temp_file);

/* These block, and do not call `progressed`. The second waits for everything, and returns the file. */
void temp_file_wait_for_room(struct temp_file *temp_file);
int temp_file_wait(struct temp_file *temp_file);
