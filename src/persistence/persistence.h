/* Snapshots and the append-only log, as the server and replication see them. */
#pragma once

#include "persistence/rdb/rdb.h"
#include "runtime/call.h"
#include "runtime/section.h"

struct persistence;
struct rdb_feed;

/* Its service loads the data when it starts. Install it after whatever listens, so that clients are told LOADING
   meanwhile, and before replication. */
struct persistence *persistence_install(struct instance *instance);
/* It is saved, loaded and sent to replicas with the keys. Add it before the services start. */
void persistence_add_section(struct persistence *persistence, struct section *section);
/* For image.h. */
struct images *persistence_images(struct persistence *persistence);
bool persistence_is_loading(const struct persistence *persistence);
/* Whether the last load failed for what its image held, and whether one would now leave such keys out. */
bool persistence_refused_load(const struct persistence *persistence);
bool persistence_skips_foreign(const struct persistence *persistence);
/* How many keys the data lacks for that reason. The count is saved and replicated with it. */
uint64_t persistence_skipped_keys(const struct persistence *persistence);
bool persistence_is_logging(const struct persistence *persistence);
/* Whether the log on disk holds all the data up to this effects_position. */
bool persistence_has_synced(const struct persistence *persistence, uint64_t position);

/* Asked at the cut of each saved snapshot, so that a restart can resume replication. */
struct position_source {
    void (*describe)(struct position_source *source, struct rdb_position *position);
};
void persistence_set_position_source(struct persistence *persistence, struct position_source *source);
/* That of the snapshot loaded at start. Its id is empty if there was none, or if any of its keys was left out. To keep
   due keys, and to pass maxmemory, as a replica must, set instance->is_replica before the services start. */
const struct rdb_position *persistence_loaded_position(const struct persistence *persistence);

/*
 * A primary's image on its way in. It is spooled to a file, so the old data stays whole until all of it has come.
 * One at a time. `drained` is called, from the loop, when a download that was full can take more.
 */
struct download;
/* NULL on failure. */
struct download *download_begin(struct persistence *persistence, void (*drained)(void *context), void *context,
                                struct text *error);
/* Always takes the bytes; stop reading the socket while it is full. A failure shows in download_load. */
void download_write(struct download *download, struct slice bytes);
bool download_is_full(const struct download *download);
void download_abandon(struct download *download);
/*
 * Replaces all data by the image, starts saving it and restarts the log as configured, and frees the download.
 * Call it between commands, with no image of replication's own running. It returns when the load has ended, and
 * meanwhile answers clients with LOADING through instance_serve_while_busy; their commands must not free what the
 * caller holds. On false the data is either untouched or, with `*emptied` set, gone: never partial.
 */
bool download_load(struct download *download, struct rdb_position *position, bool *emptied, struct text *error);

/* Whether a download could be spooled to `dir`. */
bool download_is_possible(void);
/* The same as download_load, with no file: the old data goes first, and on false there is none. `size` is 0 if it is
   not known. No snapshot is started unless `dir` can be written. */
bool persistence_load_feed(struct persistence *persistence, struct rdb_feed *feed, uint64_t size,
                           struct rdb_position *position, struct text *error);
/* For a feed that waits: serves clients. False when the server is to stop. */
bool persistence_serve_while_loading(struct persistence *persistence, uint64_t offset);

/* For DEBUG RELOAD [NOSAVE] [NOFLUSH] [MERGE] and DEBUG LOADAOF. Both reply. */
void persistence_debug_reload(struct persistence *persistence, struct call *call);
void persistence_debug_load_log(struct persistence *persistence, struct call *call);
/* For DEBUG SET-SKIP-CHECKSUM-VALIDATION. */
void persistence_debug_skip_checksums(struct persistence *persistence, bool skips);
