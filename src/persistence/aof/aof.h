/* The append-only log as users see it: its options, BGREWRITEAOF, and when it is loaded, started and rewritten. */
#pragma once

#include "persistence/storage.h"

struct aof *aof_create(struct storage *storage);
void aof_destroy(struct aof *aof);
bool aof_is_enabled(const struct aof *aof);

/* At start, while loading: replays the log if there is one, and says so in `*found`. */
bool aof_load(struct aof *aof, bool *found, struct text *error);
/* Then, with the data loaded from wherever: starts logging, after writing a first base if need be. */
bool aof_start(struct aof *aof, struct text *error);
/* While loading: replaces the data by what the log holds. */
bool aof_reload(struct aof *aof, struct text *error);

bool aof_has_synced(const struct aof *aof, uint64_t position);
void aof_before_replies(struct aof *aof);
void aof_tick(struct aof *aof);
/* The data is about to be replaced behind the log's back. The next tick starts a new log. */
void aof_invalidate(struct aof *aof);
/* Blocks until the log on disk holds all the data. Logs its failure. */
bool aof_make_durable(struct aof *aof);
