/* PFADD and its relatives. A sparse value is changed in a working copy, and a dense one where it lies. */
#include <inttypes.h>
#include <math.h>

#include "base/option.h"
#include "commands/hyperloglog/sketch.h"
#include "commands/installers.h"
#include "commands/strings/strings.h"
#include "runtime/module.h"

struct hyperloglog {
    struct module module;
    int64_t sparse_max_bytes;
};

static size_t sparse_max_bytes(const struct call *call) {
    return (size_t)((const struct hyperloglog *)call->module)->sparse_max_bytes;
}

static bool check_header(struct call *call, const struct entry *entry) {
    if (!entry->object || sketch_has_header(string_value(entry->object)))
        return true;
    call_error(call, "WRONGTYPE Key is not a valid HyperLogLog string value.");
    return false;
}

static bool check_intact(struct call *call, bool is_intact) {
    if (!is_intact)
        call_error(call, "INVALIDOBJ Corrupted HLL object detected");
    return is_intact;
}

static bool find_to_read(struct call *call, struct slice key, struct entry *entry) {
    return call_read(call, key, TYPE_STRING, entry) && check_header(call, entry);
}

static bool find_to_write(struct call *call, struct slice key, struct entry *entry) {
    return call_write(call, key, TYPE_STRING, entry) && check_header(call, entry);
}

/* An absent key is an empty sketch. */
static bool copy_sketch(struct call *call, const struct entry *entry, struct sketch *sketch) {
    sketch_init(sketch);
    return !entry->object || check_intact(call, sketch_copy(sketch, string_value(entry->object)));
}

static void store_sketch(struct call *call, struct entry *entry, const struct sketch *sketch, const char *event) {
    keyspace_edit(call->keyspace, entry, TYPE_STRING);
    memcpy(string_resize(call->memory, &entry->object, sketch->length), sketch->bytes, sketch->length);
    call_commit(call, entry, CHANGE_STRING, event);
}

static void add_to_dense(struct call *call, struct entry *entry) {
    uint8_t *edited = NULL;
    for (size_t i = 2; i < call->argc; i++) {
        struct observation observation = sketch_observe(call->argv[i]);
        if (sketch_dense_get((const uint8_t *)string_value(entry->object).data, observation.index) >= observation.value)
            continue;
        if (!edited)
            edited = (uint8_t *)strings_edit(call, entry, 0);
        sketch_dense_set(edited, observation.index, observation.value);
    }
    if (edited) {
        sketch_mark_stale(edited);
        call_commit(call, entry, CHANGE_STRING, "pfadd");
    }
    reply_integer(call->out, edited != NULL);
}

static void add_to_copy(struct call *call) {
    struct entry entry;
    struct sketch sketch;
    if (!call_make_room(call, SKETCH_DENSE_BYTES) || !find_to_write(call, call->argv[1], &entry) ||
        !copy_sketch(call, &entry, &sketch))
        return;
    bool changed = !entry.object;
    for (size_t i = 2; i < call->argc; i++) {
        enum sketch_outcome outcome = sketch_raise(&sketch, sketch_observe(call->argv[i]), sparse_max_bytes(call));
        if (!check_intact(call, outcome != SKETCH_CORRUPT))
            return;
        changed |= outcome == SKETCH_CHANGED;
    }
    if (changed) {
        sketch_mark_stale(sketch.bytes);
        store_sketch(call, &entry, &sketch, "pfadd");
    }
    reply_integer(call->out, changed);
}

static void run_pfadd(struct call *call) {
    struct entry entry;
    if (!find_to_write(call, call->argv[1], &entry))
        return;
    if (entry.object && sketch_is_dense(string_value(entry.object)))
        add_to_dense(call, &entry);
    else
        add_to_copy(call);
}

static bool merge_all_keys(struct call *call, struct registers *registers, bool *any_is_dense) {
    for (size_t i = 1; i < call->argc; i++) {
        struct entry entry;
        if (!find_to_read(call, call->argv[i], &entry))
            return false;
        if (!entry.object)
            continue;
        *any_is_dense |= sketch_is_dense(string_value(entry.object));
        if (!check_intact(call, sketch_merge_into(string_value(entry.object), registers)))
            return false;
    }
    return true;
}

static void count_union(struct call *call) {
    struct registers registers = {0};
    bool any_is_dense = false;
    if (merge_all_keys(call, &registers, &any_is_dense))
        reply_integer(call->out, (int64_t)sketch_estimate(&registers));
}

static bool recount(struct call *call, struct entry *entry, uint64_t *count) {
    struct registers registers = {0};
    if (!check_intact(call, sketch_merge_into(string_value(entry->object), &registers)))
        return false;
    *count = sketch_estimate(&registers);
    /* The count is part of the value, and a replica's values are its primary's to change. */
    if (!call->instance->is_replica || call_is_replayed(call)) {
        sketch_cache_count((uint8_t *)strings_edit(call, entry, 0), *count);
        call_commit(call, entry, CHANGE_STRING, CHANGE_UNNAMED);
    }
    return true;
}

static void run_pfcount(struct call *call) {
    if (call->argc > 2) {
        count_union(call);
        return;
    }
    struct entry entry;
    uint64_t count = 0;
    if (find_to_read(call, call->argv[1], &entry) &&
        (!entry.object || sketch_cached_count(string_value(entry.object), &count) || recount(call, &entry, &count)))
        reply_integer(call->out, (int64_t)count);
}

static void run_pfmerge(struct call *call) {
    struct registers registers = {0};
    struct sketch sketch;
    struct entry entry;
    bool any_is_dense = false;
    if (!call_make_room(call, SKETCH_DENSE_BYTES) || !merge_all_keys(call, &registers, &any_is_dense) ||
        !find_to_write(call, call->argv[1], &entry) || !copy_sketch(call, &entry, &sketch))
        return;
    /* The target was among the keys, so it is intact. */
    CHECK(!any_is_dense || sketch_make_dense(&sketch));
    for (unsigned index = 0; index < SKETCH_REGISTERS; index++) {
        if (registers.values[index])
            sketch_raise(&sketch, (struct observation){index, registers.values[index]}, sparse_max_bytes(call));
    }
    sketch_mark_stale(sketch.bytes);
    store_sketch(call, &entry, &sketch, "pfadd");
    reply_ok(call->out);
}

static bool store_as_dense(struct call *call, struct entry *entry) {
    struct sketch sketch;
    if (sketch_is_dense(string_value(entry->object)))
        return true;
    if (!copy_sketch(call, entry, &sketch) || !check_intact(call, sketch_make_dense(&sketch)))
        return false;
    store_sketch(call, entry, &sketch, CHANGE_UNNAMED);
    return true;
}

static void reply_registers(struct call *call, struct slice dense) {
    reply_array(call->out, SKETCH_REGISTERS);
    for (unsigned index = 0; index < SKETCH_REGISTERS; index++)
        reply_integer(call->out, sketch_dense_get((const uint8_t *)dense.data, index));
}

static void reply_runs(struct call *call, struct slice string) {
    if (sketch_is_dense(string)) {
        call_error(call, "ERR HLL encoding is not sparse");
        return;
    }
    if (!check_intact(call, string.length <= SKETCH_MAX_BYTES))
        return;
    struct text runs = {0};
    sketch_describe_runs(string, &runs);
    reply_bulk(call->out, text_slice(&runs));
    text_free(&runs);
}

static void debug_entry(struct call *call, struct slice action, struct entry *entry) {
    bool was_dense = sketch_is_dense(string_value(entry->object));
    if (slice_is(action, "encoding")) {
        reply_status(call->out, was_dense ? SLICE("dense") : SLICE("sparse"));
    } else if (slice_is(action, "decode")) {
        reply_runs(call, string_value(entry->object));
    } else if (slice_is(action, "getreg")) {
        if (store_as_dense(call, entry))
            reply_registers(call, string_value(entry->object));
    } else if (slice_is(action, "todense")) {
        if (store_as_dense(call, entry))
            reply_integer(call->out, !was_dense);
    } else {
        call_error(call, "ERR Unknown PFDEBUG subcommand '%.*s'", CALL_SHOWN(action));
    }
}

static void run_pfdebug(struct call *call) {
    struct entry entry;
    if (slice_is(call->argv[1], "simd")) {
        reply_status(call->out, SLICE("disabled"));
        return;
    }
    if (!call_make_room(call, SKETCH_DENSE_BYTES) || !find_to_write(call, call->argv[2], &entry))
        return;
    if (entry.object)
        debug_entry(call, call->argv[1], &entry);
    else
        call_error(call, "ERR The specified key does not exist");
}

static uint64_t count_of(const struct sketch *sketch) {
    struct registers registers = {0};
    return sketch_merge_into(sketch_slice(sketch), &registers) ? sketch_estimate(&registers) : 0;
}

/* Counts distinct elements in both encodings, which must agree, and be right to within six standard errors. */
static void run_pfselftest(struct call *call) {
    const uint64_t elements = 100000, first = random_next(keyspace_random(call->keyspace));
    const double tolerance = 6 * 1.04 / sqrt(SKETCH_REGISTERS);
    struct sketch sparse, dense;
    sketch_init(&sparse);
    sketch_init(&dense);
    sketch_make_dense(&dense);
    for (uint64_t added = 1, checkpoint = 1; added <= elements; added++) {
        uint64_t element = first + added;
        struct observation observation = sketch_observe((struct slice){(const char *)&element, sizeof element});
        sketch_raise(&sparse, observation, sparse_max_bytes(call));
        sketch_raise(&dense, observation, 0);
        if (added < checkpoint)
            continue;
        checkpoint *= 10;
        uint64_t count = count_of(&dense);
        if (count != count_of(&sparse) || fabs((double)count - (double)added) > 2 + tolerance * (double)added) {
            call_error(call, "TESTFAILED %" PRIu64 " elements were counted as %" PRIu64, added, count);
            return;
        }
    }
    reply_ok(call->out);
}

enum {
    GROWS = COMMAND_WRITE | COMMAND_GROWS
};

static const struct command_row command_rows[] = {
    {"pfadd",
     run_pfadd,
     -2,
     GROWS | COMMAND_FAST,
     {KEY(1, KEY_ADDED_TO)},
     "key [element [element ...]]",
     "Adds elements to a HyperLogLog."},
    {"pfcount",
     run_pfcount,
     -2,
     COMMAND_READONLY | COMMAND_MAY_REPLICATE | COMMAND_REPLAYABLE,
     {KEY_RANGE(1, -1, 1, KEY_RW | KEY_ACCESS)},
     "key [key ...]",
     "Estimates the number of distinct elements in one or more HyperLogLogs."},
    {"pfmerge",
     run_pfmerge,
     -2,
     GROWS,
     {KEY(1, KEY_ADDED_TO | KEY_ACCESS), KEY_RANGE(2, -1, 1, KEY_READ)},
     "destkey [sourcekey [sourcekey ...]]",
     "Adds the elements of HyperLogLogs to another."},
    {"pfdebug",
     run_pfdebug,
     3,
     GROWS | COMMAND_ADMIN,
     {KEY(2, KEY_RW | KEY_ACCESS)},
     "GETREG|DECODE|ENCODING|TODENSE key",
     "Shows how a HyperLogLog is stored, or makes it dense."},
    {"pfselftest", run_pfselftest, 1, COMMAND_ADMIN, NO_KEYS, "",
     "Checks that HyperLogLogs count as well as they should."},
};

static const struct option_row option_rows[] = {
    {.name = "hll-sparse-max-bytes",
     .type = OPTION_SIZE,
     .offset = offsetof(struct hyperloglog, sparse_max_bytes),
     .initial = "3000",
     .help = "Bytes beyond which a HyperLogLog takes its dense form of 12 KiB, which is faster."},
};

void hyperloglog_install(struct instance *instance) {
    struct hyperloglog *module = module_create(instance, sizeof *module, (struct service){0});
    command_table_add(instance->commands, "hyperloglog", command_rows, COUNT_OF(command_rows), module);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), module);
}
