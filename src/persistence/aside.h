/* A file written by the disk's thread under a temporary name, which takes its real name only when whole and synced. */
#pragma once

#include "persistence/storage.h"

struct aside;

/* Takes over `directory`. Without a name the file is a spool, which vanishes with the aside. `progressed`, which may be
   NULL, is called whenever a write or the commit has ended, and may close the aside. */
struct aside *aside_open(struct storage *storage, int directory, const char *name, void (*progressed)(void *context),
                         void *context);
/* Removes the file unless it was committed. Does not wait. */
void aside_close(struct aside *aside);

/* Copies the bytes, full or not. */
void aside_write(struct aside *aside, struct slice bytes);
bool aside_is_full(const struct aside *aside);
/* Nothing may be written after it. */
void aside_commit(struct aside *aside);
bool aside_is_committed(const struct aside *aside);
/* NULL while all is well. */
const char *aside_error(const struct aside *aside);

/* These block, and do not call `progressed`. The second waits for everything, and returns the file. */
void aside_wait_for_room(struct aside *aside);
int aside_wait(struct aside *aside);
