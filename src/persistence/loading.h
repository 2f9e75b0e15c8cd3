/* The time while data is read from disk: clients are told LOADING, and INFO and the log show progress. */
#pragma once

#include "persistence/rdb/load.h"
#include "persistence/storage.h"

struct loading *loading_create(struct storage *storage);
void loading_destroy(struct loading *loading);
bool loading_is_running(const struct loading *loading);

void loading_begin(struct loading *loading);
void loading_expect(struct loading *loading, uint64_t total_bytes);
/* `offset` is within the present file. Serves clients now and then. False when the server is to stop. */
bool loading_progress(struct loading *loading, uint64_t offset);
void loading_next_file(struct loading *loading, uint64_t finished_bytes);
void loading_end(struct loading *loading);

/* Flushes every database, and settles. */
void loading_clear(struct loading *loading);
/* Whether this load has done so. */
bool loading_has_cleared(const struct loading *loading);
/* Does the keyspace's pending work, such as freeing and expiring, unless a command is running. */
void loading_settle(struct loading *loading);
/* rdb_load_file with the options, progress and statistics. `load` has only its `keeps_` and `merges` set. */
bool loading_read_image(struct loading *loading, struct rdb_load *load, int fd, uint64_t size, struct text *error);
