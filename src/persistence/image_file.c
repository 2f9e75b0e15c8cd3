#include "persistence/image_file.h"

#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/aside.h"
#include "persistence/rdb_format.h"

enum {
    WRITE_BYTES = 64 * KIB
};

static struct image_file *file_of(struct image_sink *sink) {
    return CONTAINER_OF(sink, struct image_file, sink);
}

static void begin(struct image_sink *sink, struct rdb_header *header) {
    file_of(sink)->begin(file_of(sink), header);
}

static void write_bytes(struct image_sink *sink, struct slice bytes) {
    aside_write(file_of(sink)->aside, bytes);
}

static bool is_full(struct image_sink *sink) {
    return aside_is_full(file_of(sink)->aside);
}

static void end(struct image_sink *sink) {
    aside_commit(file_of(sink)->aside);
}

static void conclude(struct image_file *file) {
    struct text error = {0};
    if (aside_error(file->aside))
        text_printf(&error, "%s", aside_error(file->aside));
    image_file_cancel(file);
    file->ended(file, error.data);
    text_free(&error);
}

static void note_progress(void *context) {
    struct image_file *file = context;
    if (aside_error(file->aside) || aside_is_committed(file->aside))
        conclude(file);
}

void image_file_start(struct image_file *file, int directory, const char *name) {
    CHECK(!file->aside);
    file->aside = aside_open(file->storage, directory, name, note_progress, file);
    file->sink = (struct image_sink){.begin = begin, .write = write_bytes, .is_full = is_full, .end = end};
    images_request(file->storage->images, &file->sink);
}

void image_file_cancel(struct image_file *file) {
    if (!file->aside)
        return;
    images_cancel(file->storage->images, &file->sink);
    aside_close(file->aside);
    file->aside = NULL;
}

struct scan {
    struct aside *aside;
    struct rdb_encoder encoder;
    struct rdb_records records;
    uint64_t checksum;
    uint32_t db;
};

static void flush(struct scan *scan) {
    struct slice bytes = buffer_slice(&scan->records.bytes);
    scan->checksum = rdb_checksum(scan->checksum, bytes);
    aside_wait_for_room(scan->aside);
    aside_write(scan->aside, bytes);
    scan->records.bytes.length = 0;
}

static void write_key(void *context, const struct object *object) {
    struct scan *scan = context;
    rdb_encode_key(&scan->encoder, &scan->records, scan->db, object);
    uint64_t cursor = 0;
    do {
        cursor = rdb_encode_piece(&scan->encoder, &scan->records.bytes, object, cursor);
        if (scan->records.bytes.length >= WRITE_BYTES)
            flush(scan);
    } while (cursor);
}

/* Due keys are written too, as a snapshot has them: a log or a primary may yet refer to them. */
static void write_keys(struct scan *scan, struct keyspace *keyspace) {
    bool was_replaying = timeline_due_before(keyspace) == INT64_MIN;
    timeline_set_replaying(keyspace, true);
    for (scan->db = 0; scan->db < database_count(keyspace); scan->db++) {
        uint64_t cursor = 0;
        do
            cursor = database_scan(keyspace, scan->db, cursor, write_key, scan);
        while (cursor && !aside_error(scan->aside));
    }
    timeline_set_replaying(keyspace, was_replaying);
}

void image_file_write_now(struct image_file *file, int directory, const char *name) {
    CHECK(!file->aside);
    struct storage *storage = file->storage;
    file->aside = aside_open(storage, directory, name, NULL, NULL);
    struct scan scan = {file->aside, storage_encoder(storage), rdb_records_start(storage->instance->memory), 0, 0};
    struct rdb_header header = {.dialect = scan.encoder.dialect};
    file->begin(file, &header);
    rdb_encode_header(&scan.encoder, &scan.records, &header);
    write_keys(&scan, storage->instance->keyspace);
    rdb_encode_end(&scan.records.bytes, scan.checksum);
    flush(&scan);
    buffer_free(&scan.records.bytes);
    aside_commit(file->aside);
    aside_wait(file->aside);
    conclude(file);
}
