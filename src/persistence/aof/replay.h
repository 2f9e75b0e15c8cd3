/* Rebuilds the data from the log's files. */
#pragma once

#include "persistence/aof/manifest.h"
#include "persistence/storage.h"

struct aof_replay {
    struct storage *storage;
    int directory;
    const struct aof_manifest *manifest;
    bool cuts_torn_tail;
};

/* Of the base and the increments. Fails when one cannot be opened. */
bool aof_replay_measure(const struct aof_replay *replay, uint64_t *base_bytes, uint64_t *total_bytes,
                        struct text *error);
/* Call it while loading. Nothing expires or is evicted meanwhile, since a later command may need any key. No file is
   changed, but for a torn tail after all else has loaded. */
bool aof_replay_run(const struct aof_replay *replay, struct text *error);
