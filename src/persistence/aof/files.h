/* The log's directory: which files make up the log, and the rewrite that replaces them by a new base. */
#pragma once

#include "persistence/aof/manifest.h"
#include "persistence/aof/writer.h"
#include "persistence/attempts.h"
#include "persistence/disk.h"
#include "persistence/image_file.h"

enum rewrite_stage {
    REWRITE_NONE,
    REWRITE_PREPARING,
    REWRITE_IMAGING,
    REWRITE_COMMITTING
};

struct aof_files {
    struct storage *storage;
    struct aof_writer *writer;
    char directory_name[FILE_NAME_SIZE], stem[FILE_NAME_SIZE];
    int directory; /* or -1 */
    struct file_lock lock;
    struct aof_manifest manifest;
    bool is_whole; /* the manifest's files hold all the data, and the writer appends to them */
    uint64_t base_bytes;
    int64_t other_bytes; /* the log's size less the writer's total */
    struct attempts rewrites;

    /* The rewrite's own. */
    enum rewrite_stage stage;
    bool goes_on; /* the log is to be appended to afterwards */
    bool blocks, is_cancelled;
    bool has_spare; /* the last increment was added for a rewrite that ended before its cut */
    struct aof_part base, increment;
    int increment_fd;
    uint64_t new_base_bytes, total_at_cut;
    struct image_file image;
    struct disk_job job;
    struct text manifest_text, error;
};

void aof_files_init(struct aof_files *files, struct storage *storage, struct aof_writer *writer);
void aof_files_free(struct aof_files *files);
/* Creates the directory if need be, takes the lock and reads the manifest. */
bool aof_files_open(struct aof_files *files, struct text *error);
/* For a directory without a manifest: whether it holds more than a first rewrite that was interrupted leaves. */
bool aof_files_has_orphans(const struct aof_files *files);
/* Once the manifest's files have been replayed: goes on appending to them. */
bool aof_files_resume(struct aof_files *files, struct text *error);
uint64_t aof_files_size(const struct aof_files *files);

/* False when it fails at once. If it `blocks`, it has ended by then. Failures are logged and counted too. */
bool aof_files_rewrite(struct aof_files *files, bool goes_on, bool blocks, struct text *error);
/* Ends any rewrite, closes the writer, and leaves the files as the last good state. */
void aof_files_abandon(struct aof_files *files);
