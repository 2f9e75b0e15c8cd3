#include "persistence/storage.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/option.h"
#include "keyspace/room.h"
#include "persistence/disk.h"
#include "persistence/image_stream.h"
#include "persistence/loading.h"

enum {
    QUEUE_SHARE = 256,
    QUEUE_MIN_BYTES = 128 * KIB,
    QUEUE_MAX_BYTES = 4 * MIB
};

/* As in Redis, the directory is the process's own, so that other relative paths start there too. */
static bool parse_directory(void *owner, const struct slice *words, size_t count, struct text *error) {
    (void)owner;
    if (count != 1 || memchr(words[0].data, 0, words[0].length))
        return text_fail(error, "it takes one path");
    struct text path = {0};
    text_append(&path, words[0]);
    bool is_entered = chdir(text_slice(&path).data) == 0 || text_fail(error, "%s", strerror(errno));
    text_free(&path);
    return is_entered;
}

static void format_directory(void *owner, struct text *to) {
    (void)owner;
    char path[PATH_MAX];
    text_printf(to, "%s", getcwd(path, sizeof path) ? path : ".");
}

bool storage_parse_name(char name[FILE_NAME_SIZE], const struct slice *words, size_t count, struct text *error) {
    if (count != 1)
        return text_fail(error, "it takes one name");
    if (!files_check_name(words[0], error))
        return false;
    *(char *)mempcpy(name, words[0].data, words[0].length) = 0;
    return true;
}

static bool parse_snapshot_name(void *owner, const struct slice *words, size_t count, struct text *error) {
    return storage_parse_name(((struct storage *)owner)->snapshot_name, words, count, error);
}

static void format_snapshot_name(void *owner, struct text *to) {
    text_printf(to, "%s", ((struct storage *)owner)->snapshot_name);
}

#define FIELD(name) .offset = offsetof(struct storage, name)

static const struct option_row option_rows[] = {
    {"dir", .type = OPTION_CUSTOM, .flags = OPTION_PROTECTED, .initial = ".", .parse = parse_directory,
     .format = format_directory, .help = "The directory of the snapshot and of the append-only log."},
    {"dbfilename", .type = OPTION_CUSTOM, .flags = OPTION_PROTECTED, .initial = "dump.rdb",
     .parse = parse_snapshot_name, .format = format_snapshot_name, .help = "The snapshot's name in that directory."},
    {"rdbcompression", .type = OPTION_BOOL, FIELD(compress), .initial = "yes",
     .help = "Whether strings of 21 bytes to 64 KiB are compressed in snapshots."},
    {"rdbchecksum", .type = OPTION_BOOL, FIELD(verify_files), .initial = "yes",
     .help = "Whether a snapshot's checksum is verified when it is loaded; one is always written."},
    {"rdb-field-ttl-format", .type = OPTION_CHOICE, FIELD(dialect),
     .choices = (const char *const[]){"redis", "valkey", NULL}, .initial = "redis",
     .help = "Whose format is written for data that has field TTLs: Redis 7.4's or Valkey 9's."},
    {"rdb-skip-unsupported", .type = OPTION_BOOL, FIELD(skip_foreign), .initial = "no",
     .help = "Whether a load skips and reports what Ebb cannot hold, such as streams, instead of stopping."},
    {"rdb-version-check", .type = OPTION_CHOICE, FIELD(version_check),
     .choices = (const char *const[]){"strict", "relaxed", NULL}, .initial = "strict",
     .help = "Whether a snapshot or DUMP payload of an unknown version is refused, or tried."},
    {"rdb-key-save-delay", .type = OPTION_INTEGER, FIELD(key_delay_us), .most = INT32_MAX, .initial = "0",
     .help = "Microseconds that a background snapshot takes for each key at least, for tests."},
    {"key-load-delay", .type = OPTION_INTEGER, FIELD(key_load_delay_us), .least = INT32_MIN, .most = INT32_MAX,
     .initial = "0", .help = "Microseconds that loading a snapshot takes for each key at least, for tests."},
};

void storage_open(struct storage *storage, struct instance *instance) {
    storage->instance = instance;
    storage->verify_payloads = true;
    chain_init(&storage->sections);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), storage);
    storage->disk = disk_create(instance->memory, instance->loop);
    storage->loading = loading_create(storage);
    storage->images = images_create(storage);
}

void storage_close(struct storage *storage) {
    disk_destroy(storage->disk);
    images_destroy(storage->images);
    loading_destroy(storage->loading);
}

struct rdb_encoder storage_encoder(const struct storage *storage) {
    return (struct rdb_encoder){.skipped_keys = storage->skipped_keys,
                                .keyspace = storage->instance->keyspace,
                                .dialect = (enum rdb_dialect)storage->dialect,
                                .compress = storage->compress};
}

size_t storage_queue_bytes(const struct storage *storage) {
    size_t limit_bytes = room_limit(storage->instance->keyspace);
    return limit_bytes ? MIN(MAX(limit_bytes / QUEUE_SHARE, QUEUE_MIN_BYTES), QUEUE_MAX_BYTES) : QUEUE_MAX_BYTES;
}

bool storage_call_may_write(const struct call *call) {
    return call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE) && !(call->command->row.flags & COMMAND_PUBSUB);
}
