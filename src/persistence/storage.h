/* What the parts of persistence share: the options of the format, the images and the disk's thread. */
#pragma once

#include "persistence/files.h"
#include "persistence/rdb/encode.h"
#include "runtime/call.h"

struct storage {
    struct instance *instance;
    struct disk *disk;
    struct images *images;
    struct loading *loading;
    struct chain sections;

    char snapshot_name[FILE_NAME_SIZE];
    bool compress, verify_files, verify_payloads, skip_foreign;
    int dialect;           /* enum rdb_dialect */
    int version_check;     /* enum version_check */
    uint64_t skipped_keys; /* that the data lacks, as some load that it came from left them out */
    bool was_load_refused; /* the last one, for what its image held */
    int64_t key_delay_us, key_load_delay_us;
};

enum version_check {
    VERSION_CHECK_STRICT,
    VERSION_CHECK_RELAXED
};

void storage_open(struct storage *storage, struct instance *instance);
void storage_close(struct storage *storage);
struct rdb_encoder storage_encoder(const struct storage *storage);
/* How much one queue on its way to the disk may hold: a small part of maxmemory. */
size_t storage_queue_bytes(const struct storage *storage);
/* Whether a gate that slows writers should hold this call: a write, or a script. */
bool storage_call_may_write(const struct call *call);
/* For the `parse` of an option that is a file's name. */
bool storage_parse_name(char name[FILE_NAME_SIZE], const struct slice *words, size_t count, struct text *error);
