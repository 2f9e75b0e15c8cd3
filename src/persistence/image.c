/*
 * Small keys are encoded the moment that the snapshot hands them over. A large one is frozen instead, and streamed in
 * pieces; as RDB wants each key in one run, what arrives meanwhile waits in a second lane, which follows it. Where
 * memory is short, that lane overflows to disk.
 */
#include "persistence/image_stream.h"
#include "persistence/rdb/sections.h"

#include "base/metric.h"
#include "keyspace/database.h"
#include "keyspace/room.h"
#include "keyspace/snapshot.h"
#include "net/spill.h"
#include "persistence/loading.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/value_stream.h"
#include "runtime/admission.h"
#include "runtime/call.h"
#include "runtime/frozen_keys.h"
#include "types/collection.h"
#include "types/pages.h"
#include "types/value.h"

enum {
    SMALL_VALUE_BYTES = 16 * KIB,
    WRITE_BYTES = 24 * KIB,
    VECTORS_PER_STEP = 4,
    ROOMY_BACKLOG_BYTES = 64 * MIB,
    PAGES_FREED_PER_STEP = 256,
    DELAY_POLL_MS = 5,
};

struct lane {
    struct output queue;
    struct rdb_records records; /* they come after the queue */
};

struct frozen_key {
    struct chain link;
    struct object *view;
    uint32_t db;
    bool is_written;
};

struct images {
    struct storage *storage;
    struct instance *instance;
    struct chain waiting;
    struct task beginning;
    struct timer waking;
    struct gate gate;
    bool has_postponed, awaits_large_keys, was_queue_full;

    struct image_sink *sink; /* of the running image */
    struct snapshot_sink snapshot;
    struct rdb_encoder encoder;
    struct lane main, later;
    struct spill *overflow; /* the start of `later`, or NULL */
    struct spill_file *spill_file;
    struct spill_account spill_account;
    struct chain large_keys;
    size_t large_key_count;
    struct rdb_value_stream stream; /* of the first large key */
    bool is_streaming;
    uint64_t checksum;
    bool is_swept, is_closed;
    int64_t began_us;
    uint64_t saved_keys, total_keys;
};

static void spill(struct lane *lane) {
    output_append(&lane->queue, buffer_slice(&lane->records.bytes));
    lane->records.bytes.length = 0;
}

static size_t backlog_bytes(const struct images *images) {
    return output_size(&images->main.queue) + output_size(&images->later.queue);
}

static struct frozen_key *first_large_key(const struct images *images) {
    return CONTAINER_OF(images->large_keys.next, struct frozen_key, link);
}

static size_t old_value_bytes(const struct images *images) {
    return backlog_bytes(images) + (images->large_key_count ? value_unshared_bytes(first_large_key(images)->view) : 0);
}

static size_t held_by_views(struct snapshot_sink *snapshot) {
    struct images *images = CONTAINER_OF(snapshot, struct images, snapshot);
    size_t bytes = 0;
    CHAIN_EACH (link, &images->large_keys)
        bytes += value_unshared_bytes(CONTAINER_OF(link, struct frozen_key, link)->view);
    return bytes;
}

/* Old values may take what memory is free, within reason; when none is, only a small queue's worth. That goes for the
   queue, and again for what views hold. */
static bool queue_is_full(const struct images *images) {
    size_t spare_bytes = MIN(room_free_bytes(images->instance->keyspace) / 2, ROOMY_BACKLOG_BYTES);
    size_t bytes = backlog_bytes(images) + images->large_key_count * MEMORY_PAGE_BYTES +
                   spill_file_writes(images->spill_file) * SPILL_EXTENT_BYTES;
    return bytes > storage_queue_bytes(images->storage) + spare_bytes;
}

static bool views_hold_too_much(struct images *images) {
    size_t queue_bytes = storage_queue_bytes(images->storage);
    size_t spare_bytes = room_free_bytes(images->instance->keyspace) / 2;
    return spare_bytes <= queue_bytes && held_by_views(&images->snapshot) > queue_bytes + spare_bytes;
}

static bool is_over_budget(struct images *images) {
    return queue_is_full(images) || views_hold_too_much(images);
}

static void note_readable(void *images) {
    images_wake(images);
}

/* A huge key takes long to write, and others must not wait for it just because the second lane is full. */
static void relieve_later_lane(struct images *images) {
    struct instance *instance = images->instance;
    if (output_size(&images->later.queue) < MAX(storage_queue_bytes(images->storage) / 4, SPILL_EXTENT_BYTES) ||
        room_free_bytes(instance->keyspace) / 2 > MAX(backlog_bytes(images), storage_queue_bytes(images->storage)) ||
        !spill_file_is_usable(images->spill_file))
        return;
    if (!images->overflow)
        images->overflow = spill_create(images->spill_file, note_readable, images);
    spill_take(images->overflow, &images->later.queue);
}

static void merge_lanes(struct images *images) {
    if (images->later.records.db == RDB_NO_DB)
        return;
    spill(&images->main);
    spill(&images->later);
    output_transfer(&images->main.queue, &images->later.queue);
    images->main.records.db = images->later.records.db;
    images->later.records.db = RDB_NO_DB;
}

static void stop(struct images *images);

/* The part of the second lane that is on disk comes first. False while it has to wait. */
static bool read_overflow(struct images *images) {
    struct slice bytes = spill_peek(images->overflow);
    if (spill_is_broken(images->overflow)) {
        struct image_sink *sink = images->sink;
        stop(images);
        if (sink->fail)
            sink->fail(sink, "old values could not be read back from disk");
        return false;
    }
    buffer_append(&images->main.records.bytes, bytes.data, bytes.length);
    if (bytes.length)
        spill_consume(images->overflow, bytes.length);
    if (spill_size(images->overflow))
        return bytes.length;
    spill_destroy(images->overflow);
    images->overflow = NULL;
    merge_lanes(images);
    return true;
}

static void queue_large_key(struct images *images, uint32_t db, const struct object *object) {
    struct memory *memory = images->instance->memory;
    struct frozen_key *key = memory_allocate(memory, MEMORY_FIXED, sizeof *key);
    *key = (struct frozen_key){.view = value_freeze(memory, object), .db = db};
    chain_append(&images->large_keys, &key->link);
    images->large_key_count++;
}

static void forget_large_key(struct images *images, struct frozen_key *key) {
    chain_remove(&key->link);
    memory_free(images->instance->memory, key);
    images->large_key_count--;
}

static void drop_large_key(struct images *images, struct frozen_key *key) {
    keyspace_discard(images->instance->keyspace, key->view);
    forget_large_key(images, key);
}

/* Writes go on copying pages for as long as the view exists, so it is freed here, where it counts against them. */
static void thaw_large_key(struct images *images, struct frozen_key *key) {
    if (!value_pages(key->view)) {
        drop_large_key(images, key);
    } else if (pages_free_some(object_external(key->view), PAGES_FREED_PER_STEP)) {
        memory_free(images->instance->memory, key->view);
        forget_large_key(images, key);
    }
}

static void save_key(struct snapshot_sink *snapshot, uint32_t db, const struct object *object) {
    struct images *images = CONTAINER_OF(snapshot, struct images, snapshot);
    images->saved_keys++;
    if (UNLIKELY(object_is_external(object)) &&
        (object_is_compressed(object) || value_bytes(images->instance->memory, object) > SMALL_VALUE_BYTES)) {
        queue_large_key(images, db, object);
        return;
    }
    struct lane *lane = images->is_streaming || images->overflow ? &images->later : &images->main;
    rdb_encode_key(&images->encoder, &lane->records, db, object);
    rdb_encode_value(&images->encoder, &lane->records.bytes, object);
    if (UNLIKELY(lane->records.bytes.length > 2 * WRITE_BYTES)) {
        spill(lane);
        relieve_later_lane(images);
        snapshot->congested = is_over_budget(images);
    }
}

static void stream_large_key(struct images *images, struct frozen_key *key) {
    if (!images->is_streaming) {
        rdb_encode_key(&images->encoder, &images->main.records, key->db, key->view);
        rdb_value_stream_open(&images->stream, images->instance->memory);
    }
    struct slice piece;
    images->is_streaming = rdb_value_stream_next(&images->stream, &images->encoder, key->view, &piece);
    key->is_written = !images->is_streaming;
    if (images->is_streaming)
        buffer_append(&images->main.records.bytes, piece.data, piece.length);
    else
        rdb_value_stream_close(&images->stream);
    if (key->is_written && !images->overflow)
        merge_lanes(images);
}

static void release_writers(struct images *images) {
    if (images->has_postponed)
        client_retry_postponed(images->instance);
    images->has_postponed = images->awaits_large_keys = false;
}

static bool is_written_at_its_ends(const struct object *object) {
    const struct collection_type *collection = value_type_of(object)->collection;
    return collection && collection->is_sequence;
}

static size_t copying_budget_bytes(const struct images *images) {
    return storage_queue_bytes(images->storage) + room_free_bytes(images->instance->keyspace) / 2;
}

/* Each argument of a write may copy a page of a frozen collection. If that could pass the budget in one go, the
   collection is saved first. */
static bool would_copy_too_much(struct images *images, struct call *call) {
    size_t budget_bytes = copying_budget_bytes(images);
    struct entry entry;
    if (LIKELY(call->argc * MEMORY_PAGE_BYTES <= budget_bytes) || call->instance->execution ||
        call->command->first_key != 1 ||
        !keyspace_find(call->keyspace, call->client->db, call->argv[1], FIND_AS_STORED, &entry) ||
        !value_pages(entry.object) || is_written_at_its_ends(entry.object) ||
        value_bytes(call->memory, entry.object) <= budget_bytes)
        return false;
    snapshot_hurry(call->keyspace, &entry);
    return images->large_key_count && ((const struct pages *)object_external(entry.object))->older;
}

/* A change to a string that the image holds copies all of it. If that would pass the budget, it is saved first. */
static bool would_copy_large_string(struct images *images, struct call *call) {
    struct entry entry;
    if (!(call->command->categories & (CATEGORY_STRING | CATEGORY_BITMAP)) ||
        (call->flags & (COMMAND_GROWS | COMMAND_KEEPS_BLOBS)) != COMMAND_GROWS || call->instance->execution ||
        call->command->first_key != 1 || call->argc < 2 ||
        !keyspace_find(call->keyspace, call->client->db, call->argv[1], FIND_AS_STORED, &entry) ||
        object_type(entry.object) != TYPE_STRING || !object_is_external(entry.object) ||
        value_bytes(call->memory, entry.object) <= copying_budget_bytes(images))
        return false;
    snapshot_hurry(call->keyspace, &entry);
    CHAIN_EACH (link, &images->large_keys) {
        const struct object *view = CONTAINER_OF(link, struct frozen_key, link)->view;
        if (object_external(view) == object_external(entry.object))
            return true;
    }
    return false;
}

/* A script need not keep to the keys that it names. */
static bool may_copy_pages(struct call *call) {
    return (call->flags & COMMAND_MAY_REPLICATE && !(call->flags & COMMAND_RUNS_QUEUE)) ||
           frozen_keys_object(call, NULL, NULL);
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    struct images *images = CONTAINER_OF(gate, struct images, gate);
    if (!storage_call_may_write(call))
        return VERDICT_PASS;
    if (queue_is_full(images) || (views_hold_too_much(images) && may_copy_pages(call)))
        images->snapshot.congested = true;
    else if (would_copy_too_much(images, call) || would_copy_large_string(images, call))
        images->awaits_large_keys = true;
    else
        return VERDICT_PASS;
    images->has_postponed = true;
    images->was_queue_full |= queue_is_full(images);
    return VERDICT_POSTPONE;
}

static void open_lane(struct lane *lane, struct memory *memory) {
    output_init(&lane->queue, memory);
    lane->records = rdb_records_start(memory);
}

static void clear_lane(struct lane *lane) {
    output_clear(&lane->queue);
    buffer_free(&lane->records.bytes);
    lane->records.db = RDB_NO_DB;
}

static void stop(struct images *images) {
    if (!images->is_swept)
        snapshot_abandon(images->instance->keyspace);
    while (images->large_key_count)
        drop_large_key(images, first_large_key(images));
    clear_lane(&images->main);
    clear_lane(&images->later);
    spill_destroy(images->overflow);
    images->overflow = NULL;
    images->sink = NULL;
    if (images->is_streaming)
        rdb_value_stream_close(&images->stream);
    images->is_streaming = false;
    images->checksum = images->saved_keys = images->total_keys = 0;
    admission_remove_gate(&images->gate);
    release_writers(images);
}

static void begin_next(struct images *images) {
    struct keyspace *keyspace = images->instance->keyspace;
    if (images->sink || chain_is_empty(&images->waiting) || snapshot_is_running(keyspace))
        return;
    struct image_sink *sink = images->sink = CONTAINER_OF(chain_pop(&images->waiting), struct image_sink, link);
    images->encoder = storage_encoder(images->storage);
    struct rdb_header header = {.dialect = images->encoder.dialect};
    images->is_swept = true; /* there is nothing to abandon, should `begin` cancel */
    sink->peak_bytes = 0;
    sink->begin(sink, &header);
    if (!images->sink)
        return;
    rdb_encode_header(&images->encoder, &images->main.records, &header);
    rdb_encode_sections(&images->encoder, &images->main.records.bytes, &images->storage->sections);
    images->is_swept = images->is_closed = images->snapshot.congested = false;
    images->began_us = images->instance->monotonic_us;
    for (uint32_t db = 0; db < database_count(keyspace); db++)
        images->total_keys += database_size(keyspace, db).keys;
    snapshot_begin(keyspace, &images->snapshot);
    admission_add_gate(images->instance, &images->gate);
}

static void emit(struct images *images, struct slice bytes) {
    images->checksum = rdb_checksum(images->checksum, bytes);
    images->sink->write(images->sink, bytes);
}

/* The sink may cancel in any call, which empties the lanes. */
static void emit_queued(struct images *images) {
    struct iovec vector;
    for (int i = 0; i < VECTORS_PER_STEP && output_peek(&images->main.queue, &vector, 1); i++) {
        size_t size = MIN(vector.iov_len, WRITE_BYTES);
        emit(images, (struct slice){vector.iov_base, size});
        if (!images->sink)
            return;
        output_consume(&images->main.queue, size);
        if (images->sink->is_full(images->sink))
            return;
    }
}

static bool is_delayed(struct images *images) {
    int64_t delay_us = images->storage->key_delay_us;
    if (LIKELY(!delay_us) ||
        (images->instance->monotonic_us - images->began_us) / delay_us >= (int64_t)images->saved_keys)
        return false;
    loop_start_timer(images->instance->loop, &images->waking, DELAY_POLL_MS);
    return true;
}

/* False while it has to wait. */
static bool advance(struct images *images) {
    struct image_sink *sink = images->sink;
    struct buffer *bytes = &images->main.records.bytes;
    if (sink->is_full(sink) || !images->sink)
        return false;
    if (output_size(&images->main.queue)) {
        emit_queued(images);
    } else if (bytes->length >= WRITE_BYTES) {
        emit(images, buffer_slice(bytes));
        bytes->length = 0;
    } else if (images->overflow && !images->is_streaming) {
        return read_overflow(images);
    } else if (images->large_key_count) {
        struct frozen_key *key = first_large_key(images);
        (key->is_written ? thaw_large_key : stream_large_key)(images, key);
    } else if (is_delayed(images)) {
        return false;
    } else if (!images->is_swept) {
        images->is_swept = !snapshot_step(images->instance->keyspace);
    } else if (!images->is_closed) {
        rdb_encode_end(bytes, images->checksum);
        spill(&images->main);
        images->is_closed = true;
    } else {
        stop(images);
        sink->end(sink);
    }
    return true;
}

bool images_step(struct images *images) {
    begin_next(images);
    bool may_go_on = images->sink && advance(images);
    if (!images->sink)
        return !chain_is_empty(&images->waiting);
    images->sink->peak_bytes = MAX(images->sink->peak_bytes, old_value_bytes(images));
    snapshot_review(images->instance->keyspace);
    bool was_full = images->was_queue_full;
    images->was_queue_full = queue_is_full(images);
    images->snapshot.congested = images->was_queue_full || views_hold_too_much(images);
    if (was_full && !images->was_queue_full)
        client_retry_postponed(images->instance);
    if (!images->snapshot.congested && !(images->awaits_large_keys && images->large_key_count))
        release_writers(images);
    return may_go_on;
}

void images_request(struct images *images, struct image_sink *sink) {
    CHECK(!chain_is_linked(&sink->link) && sink != images->sink);
    chain_append(&images->waiting, &sink->link);
    instance_defer(images->instance, &images->beginning);
    images_wake(images);
}

void images_cancel(struct images *images, struct image_sink *sink) {
    chain_remove(&sink->link);
    if (images->sink == sink)
        stop(images);
}

void images_wake(struct images *images) {
    loop_start_timer(images->instance->loop, &images->waking, 0);
}

bool images_are_busy(const struct images *images) {
    return images->sink || !chain_is_empty(&images->waiting);
}

bool images_hold_writes(struct images *images) {
    return images->sink && is_over_budget(images);
}

static void run_beginning(struct task *task) {
    struct images *images = CONTAINER_OF(task, struct images, beginning);
    if (!loading_is_running(images->storage->loading))
        begin_next(images);
}

/* Ending the loop's wait is enough, since every turn has a step. */
static void wake(struct timer *timer) {
    (void)timer;
}

static double read_old_values(void *owner) {
    return (double)old_value_bytes(owner);
}

static double read_peak(void *owner) {
    const struct images *images = owner;
    return images->sink ? (double)images->sink->peak_bytes : 0;
}

static double read_percent(void *owner) {
    const struct images *images = owner;
    return 100.0 * (double)images->saved_keys / (double)MAX(images->total_keys, 1);
}

static const struct metric_row metric_rows[] = {
    {"persistence", "current_save_keys_processed", METRIC_GAUGE, offsetof(struct images, saved_keys),
     .help = "Keys that the running snapshot has taken."},
    {"persistence", "current_save_keys_total", METRIC_GAUGE, offsetof(struct images, total_keys),
     .help = "Keys that the running snapshot holds."},
    {"persistence", "current_cow_size", METRIC_GAUGE, .read = read_old_values,
     .help = "Bytes of old values that wait for the running snapshot."},
    {"persistence", "current_cow_peak", METRIC_GAUGE, .read = read_peak,
     .help = "The peak of current_cow_size in the running snapshot."},
    {"persistence", "current_fork_perc", METRIC_GAUGE, .read = read_percent, .decimals = 2,
     .help = "The percentage of its keys that the running snapshot has taken."},
};

struct images *images_create(struct storage *storage) {
    struct instance *instance = storage->instance;
    struct images *images = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *images);
    *images = (struct images){.storage = storage,
                              .instance = instance,
                              .beginning = {.run = run_beginning},
                              .waking = {.fire = wake},
                              .gate = {.place = GATE_SNAPSHOT, .check = check_call},
                              .spill_account.limit_bytes = INT64_MAX,
                              .snapshot = {.held_bytes = held_by_views, .save = save_key}};
    images->spill_file = spill_file_create(instance->memory, instance->loop, instance->log, &images->spill_account);
    chain_init(&images->waiting);
    chain_init(&images->large_keys);
    open_lane(&images->main, instance->memory);
    open_lane(&images->later, instance->memory);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), images);
    return images;
}

void images_destroy(struct images *images) {
    if (images->sink)
        stop(images);
    spill_file_destroy(images->spill_file);
    chain_remove(&images->beginning.link);
    loop_stop_timer(images->instance->loop, &images->waking);
    memory_free(images->instance->memory, images);
}
