#include "persistence/image_file.h"
#include "persistence/rdb/sections.h"

#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/value_stream.h"
#include "persistence/temp_file.h"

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
    temp_file_write(file_of(sink)->temp_file, bytes);
}

static bool is_full(struct image_sink *sink) {
    return temp_file_is_full(file_of(sink)->temp_file);
}

static void end(struct image_sink *sink) {
    temp_file_commit(file_of(sink)->temp_file);
}

static void conclude(struct image_file *file) {
    struct text error = {0};
    if (temp_file_error(file->temp_file))
        text_printf(&error, "%s", temp_file_error(file->temp_file));
    image_file_cancel(file);
    file->ended(file, error.data);
    text_free(&error);
}

static void fail(struct image_sink *sink, const char *cause) {
    image_file_cancel(file_of(sink));
    file_of(sink)->ended(file_of(sink), cause);
}

static void note_progress(void *context) {
    struct image_file *file = context;
    if (temp_file_error(file->temp_file) || temp_file_is_committed(file->temp_file))
        conclude(file);
}

void image_file_start(struct image_file *file, int directory, const char *name) {
    CHECK(!file->temp_file);
    file->temp_file = temp_file_open(file->storage, directory, name, note_progress, file);
    file->sink =
        (struct image_sink){.begin = begin, .write = write_bytes, .is_full = is_full, .end = end, .fail = fail};
    images_request(file->storage->images, &file->sink);
}

void image_file_cancel(struct image_file *file) {
    if (!file->temp_file)
        return;
    images_cancel(file->storage->images, &file->sink);
    temp_file_close(file->temp_file);
    file->temp_file = NULL;
}

struct file_scan {
    struct temp_file *temp_file;
    struct rdb_encoder encoder;
    struct rdb_records records;
    uint64_t checksum;
    uint32_t db;
};

static void flush(struct file_scan *scan) {
    struct slice bytes = buffer_slice(&scan->records.bytes);
    scan->checksum = rdb_checksum(scan->checksum, bytes);
    temp_file_wait_for_room(scan->temp_file);
    temp_file_write(scan->temp_file, bytes);
    scan->records.bytes.length = 0;
}

static void flush_if_long(struct file_scan *scan) {
    if (scan->records.bytes.length >= WRITE_BYTES)
        flush(scan);
}

static void write_key(void *context, const struct object *object) {
    struct file_scan *scan = context;
    rdb_encode_key(&scan->encoder, &scan->records, scan->db, object);
    if (!object_is_external(object)) {
        rdb_encode_value(&scan->encoder, &scan->records.bytes, object);
    } else {
        struct rdb_value_stream stream;
        rdb_value_stream_open(&stream, scan->records.bytes.memory);
        for (struct slice piece; rdb_value_stream_next(&stream, &scan->encoder, object, &piece); flush_if_long(scan))
            buffer_append(&scan->records.bytes, piece.data, piece.length);
        rdb_value_stream_close(&stream);
    }
    flush_if_long(scan);
}

/* Due keys are written too, as a snapshot has them: a log or a primary may yet refer to them. */
static void write_keys(struct file_scan *scan, struct keyspace *keyspace) {
    bool was_replaying = timeline_due_before(keyspace) == INT64_MIN;
    timeline_set_replaying(keyspace, true);
    for (scan->db = 0; scan->db < database_count(keyspace); scan->db++) {
        uint64_t cursor = 0;
        do
            cursor = database_scan(keyspace, scan->db, cursor, write_key, scan);
        while (cursor && !temp_file_error(scan->temp_file));
    }
    timeline_set_replaying(keyspace, was_replaying);
}

void image_file_write_now(struct image_file *file, int directory, const char *name) {
    CHECK(!file->temp_file);
    struct storage *storage = file->storage;
    file->temp_file = temp_file_open(storage, directory, name, NULL, NULL);
    struct file_scan scan = {file->temp_file, storage_encoder(storage), rdb_records_start(storage->instance->memory), 0,
                             0};
    struct rdb_header header = {.dialect = scan.encoder.dialect};
    file->begin(file, &header);
    rdb_encode_header(&scan.encoder, &scan.records, &header);
    rdb_encode_sections(&scan.encoder, &scan.records.bytes, &storage->sections);
    write_keys(&scan, storage->instance->keyspace);
    rdb_encode_end(&scan.records.bytes, scan.checksum);
    flush(&scan);
    buffer_free(&scan.records.bytes);
    temp_file_commit(file->temp_file);
    temp_file_wait(file->temp_file);
    conclude(file);
}
