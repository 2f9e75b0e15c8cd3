/*
 * Expiry streams: on-expire, on-evict and on-field-expire.
 *
 * A key goes in the middle of other work, when no other key may be changed. So its entry is only queued then, and
 * from that moment effects are held back. The queue is appended to the streams before
 * anything else runs, and its XADDs then leave in one transaction with the DELs that were held. No command, snapshot,
 * log or replica can therefore see the one without the other.
 */
#include "base/metric.h"
#include "base/option.h"
#include "commands/streams/edit.h"
#include "commands/streams/expiry_entry.h"
#include "commands/streams/expiry_keeper.h"
#include "runtime/effects.h"
#include "runtime/sharding.h"

enum {
    KEPT_QUEUE_BYTES = 32 * KIB,
    /* Eviction that moved each value to the queue would free nothing. */
    EVICTED_VALUES_MAX_BYTES = MIB,
    EFFECT_HEAD_WORDS = 3,
};

struct expiry_streams {
    struct module module;
    struct expiry_keeper keeper;
    struct departure_sink sink;
    struct task task, reminder;
    int64_t value_max_bytes;
    struct buffer queue; /* each a struct queued_entry, the stream's name as a word, and the entry's words */
    struct buffer argv;
    uint64_t entries_total;
};

struct queued_entry {
    uint32_t db, slot;
    size_t word_count;
};

/* A run of entries for one stream. */
struct appending {
    struct queued_entry first;
    struct slice name, departed_key;
    struct expiry_key key;
    struct entry entry;
    struct pages *stream; /* NULL when they have nowhere to go */
    size_t bytes_before;
    bool is_for_any_slot;
};

static void settle_soon(struct expiry_streams *expiry) {
    effects_hold_for(expiry->module.instance->effects, &expiry->task);
    instance_defer(expiry->module.instance, &expiry->reminder);
}

static void note(struct departure_sink *sink, const struct departure *departure) {
    struct expiry_streams *expiry = CONTAINER_OF(sink, struct expiry_streams, sink);
    struct instance *instance = expiry->module.instance;
    struct buffer *queue = departure->withheld ? departure->withheld : &expiry->queue;
    size_t start = queue->length;
    bool is_crowded = departure->reason == DEPARTURE_EVICTED && start > EVICTED_VALUES_MAX_BYTES;
    buffer_extend(queue, sizeof(struct queued_entry));
    expiry_entry_put_word(queue, rule_stream(&departure->rule->terms, departure->reason));
    struct expiry_entry_result result =
        expiry_entry_write(queue, instance->keyspace, departure, is_crowded ? 0 : (size_t)expiry->value_max_bytes);
    unsigned slot = instance->sharding ? hash_slot_of(object_key(departure->object)) : 0;
    memcpy(queue->data + start, &(struct queued_entry){departure->db, slot, result.word_count},
           sizeof(struct queued_entry));
    if (departure->withheld)
        return;
    departure->rule->counts.streamed++;
    departure->rule->counts.values_omitted += result.omits_value;
    settle_soon(expiry);
}

static void release(struct departure_sink *sink, struct slice withheld) {
    struct expiry_streams *expiry = CONTAINER_OF(sink, struct expiry_streams, sink);
    buffer_append(&expiry->queue, withheld.data, withheld.length);
    settle_soon(expiry);
}

static void note_stream(struct departure_sink *sink, struct slice key) {
    node_streams_note(&CONTAINER_OF(sink, struct expiry_streams, sink)->keeper.of_node, key);
}

static void open_stream(struct expiry_streams *expiry, struct appending *to) {
    struct instance *instance = expiry->module.instance;
    to->stream = NULL;
    for (int is_diverted = 0; is_diverted < 2 && !to->stream; is_diverted++) {
        struct slice key = instance->sharding
                               ? node_streams_choose(&expiry->keeper.of_node, &to->key, to->name, to->first.slot)
                               : expiry_stream_key(&to->key, to->name, is_diverted);
        keyspace_find(instance->keyspace, to->first.db, key, FIND_AS_STORED, &to->entry);
        if (!expiry_stream_can_append(to->entry.object))
            continue;
        to->is_for_any_slot =
            instance->sharding && instance->sharding->is_settled(instance->sharding, hash_slot_of(key));
        to->bytes_before = to->entry.object ? pages_bytes(stream_of(to->entry.object)) : 0;
        keyspace_edit(instance->keyspace, &to->entry, TYPE_STREAM);
        to->stream = stream_open(instance->memory, &to->entry.object);
    }
}

static void count_dropped(struct expiry_streams *expiry, const struct appending *to, uint64_t count) {
    struct rule *rule = count ? (struct rule *)rules_match(expiry->module.instance->keyspace, to->departed_key) : NULL;
    if (rule)
        rule->counts.entries_dropped += count;
}

static void close_stream(struct expiry_streams *expiry, struct appending *to) {
    if (!to->stream)
        return;
    count_dropped(expiry, to, expiry_keeper_commit(&expiry->keeper, &to->entry, to->bytes_before));
    feed_announce(expiry->module.instance->keyspace, CHANGE_STREAM, "xadd", to->entry.db, to->entry.key);
}

/* Returns where the next one starts. */
static const char *append(struct expiry_streams *expiry, struct appending *to, const char *at, size_t word_count) {
    struct instance *instance = expiry->module.instance;
    size_t argc = EFFECT_HEAD_WORDS + word_count;
    expiry->argv.length = 0;
    struct slice *argv = buffer_extend(&expiry->argv, argc * sizeof *argv), *words = argv + EFFECT_HEAD_WORDS;
    for (size_t i = 0; i < word_count; i++)
        words[i] = expiry_entry_take_word(&at);
    to->departed_key = words[1];
    if (!to->stream) {
        expiry_keeper_count_dropped(&expiry->keeper, to->name, 1);
        count_dropped(expiry, to, 1);
        return at;
    }
    struct stream_id id =
        stream_id_after(stream_root(to->stream)->last_id, (uint64_t)streams_now_ms(instance->keyspace));
    stream_append(to->stream, id, words, word_count / 2, streams_node_limits(expiry->keeper.streams));
    expiry->entries_total++;
    instance->stats.changes++;
    if (effects_have_sinks(instance->effects)) {
        char text[STREAM_ID_TEXT_SIZE];
        argv[0] = SLICE("XADD");
        argv[1] = to->entry.key;
        argv[2] = stream_id_format(text, id);
        effects_emit_unrouted(instance->effects, &(struct effect){.db = to->entry.db, .argv = argv, .argc = argc});
    }
    return at;
}

/* In a cluster, the entries of all slots share a stream, unless the node has no slot that stays. */
static bool continues(const struct appending *to, struct queued_entry queued, struct slice name) {
    return slice_equal(name, to->name) && queued.db == to->first.db &&
           (queued.slot == to->first.slot || to->is_for_any_slot);
}

static void settle(struct task *task) {
    struct expiry_streams *expiry = CONTAINER_OF(task, struct expiry_streams, task);
    struct appending to = {.name = SLICE("")};
    for (const char *at = expiry->queue.data, *end = at + expiry->queue.length; at < end;) {
        struct queued_entry queued;
        memcpy(&queued, at, sizeof queued);
        at += sizeof queued;
        struct slice name = expiry_entry_take_word(&at);
        if (!continues(&to, queued, name)) {
            close_stream(expiry, &to);
            to.first = queued;
            to.name = name;
            open_stream(expiry, &to);
        }
        at = append(expiry, &to, at, queued.word_count);
    }
    close_stream(expiry, &to);
    expiry->queue.length = 0;
    if (expiry->queue.capacity > KEPT_QUEUE_BYTES) {
        buffer_free(&expiry->queue);
        buffer_free(&expiry->argv);
    }
}

/* That a task is waiting is enough, as effects are settled before tasks run: also after a command that was refused. */
static void remind(struct task *task) {
    (void)task;
}

static bool step(struct service *service) {
    return expiry_keeper_step(&((struct expiry_streams *)module_of(service))->keeper);
}

static void add_findings(struct service *service, struct finding_list *findings) {
    expiry_keeper_add_findings(&((struct expiry_streams *)module_of(service))->keeper, findings);
}

static void destroy(struct service *service) {
    struct expiry_streams *expiry = module_of(service);
    departures_set_sink(expiry->module.instance->keyspace, NULL);
    effects_hold_for(expiry->module.instance->effects, NULL);
    chain_remove(&expiry->reminder.link);
    node_streams_clear(&expiry->keeper.of_node);
    buffer_free(&expiry->queue);
    buffer_free(&expiry->argv);
    module_free(service);
}

static double read_limit(void *owner) {
    return (double)expiry_keeper_limit(&((const struct expiry_streams *)owner)->keeper);
}

static void run_streams(struct call *call) {
    expiry_keeper_list(&((struct expiry_streams *)call->module)->keeper, call, call->argv[2]);
}

static const struct command_row command_rows[] = {
    {"ebb|streams", run_streams, 3, COMMAND_READONLY | ALSO_IN(CATEGORY_STREAM), NO_KEYS, "name",
     "Lists the keys of this server's expiry streams of that name. In a cluster, each node has its own."},
};

static const struct option_row option_rows[] = {
    {.name = "expiry-stream-max-bytes",
     .type = OPTION_SIZE,
     .offset = offsetof(struct expiry_streams, keeper.max_bytes),
     .initial = "0",
     .help = "What all expiry streams may hold before their oldest entries are dropped. 0 is a quarter of maxmemory, "
             "or 1gb without one."},
    {.name = "expiry-stream-max-value",
     .type = OPTION_SIZE,
     .offset = offsetof(struct expiry_streams, value_max_bytes),
     .most = 64 * MIB,
     .initial = "32kb",
     .help = "The largest value that an expiry stream's entry carries."},
};

static const struct metric_row metric_rows[] = {
    {"stats", "expiry_stream_entries_added", METRIC_COUNTER, offsetof(struct expiry_streams, entries_total),
     .help = "Entries that rules have added to expiry streams."},
    {"stats", "expiry_stream_entries_dropped", METRIC_COUNTER, offsetof(struct expiry_streams, keeper.dropped_total),
     .help = "Entries of expiry streams that were dropped before every group had acknowledged them."},
    {"memory", "expiry_stream_backlog", METRIC_GAUGE, offsetof(struct expiry_streams, keeper.last.entries),
     .help = "Entries that expiry streams hold."},
    {"memory", "expiry_stream_bytes", METRIC_GAUGE, offsetof(struct expiry_streams, keeper.last.bytes),
     .help = "Bytes that expiry streams hold."},
    {"memory", "expiry_stream_max_bytes", METRIC_GAUGE, .read = read_limit,
     .help = "The bytes at which expiry streams drop their oldest entries."},
};

void streams_install_expiry(struct streams *streams) {
    struct instance *instance = streams->module.instance;
    struct expiry_streams *expiry = module_create(
        instance, sizeof *expiry,
        (struct service){
            .step = step, .work = "trimming expiry streams", .add_findings = add_findings, .destroy = destroy});
    expiry->keeper.streams = streams;
    node_streams_init(&expiry->keeper.of_node, instance);
    expiry->sink = (struct departure_sink){note, release, note_stream};
    expiry->task.run = settle;
    expiry->reminder.run = remind;
    expiry->queue = expiry->argv = (struct buffer){.memory = instance->memory, .kind = MEMORY_BUFFER};
    departures_set_sink(instance->keyspace, &expiry->sink);
    command_table_add(instance->commands, "server", command_rows, COUNT_OF(command_rows), expiry);
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), expiry);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), expiry);
}
