#include "commands/streams/expiry_keeper.h"

#include "audit/wording.h"
#include "base/log.h"
#include "commands/streams/collector.h"
#include "commands/streams/edit.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "runtime/effects.h"
#include "runtime/rights.h"
#include "runtime/sharding.h"
#include "types/stream/garbage.h"

enum {
    MAXMEMORY_SHARE = 4,
    WARNING_SHARE = 4, /* of the bound */
    WARNING_AGE_MS = 10 * 60 * 1000,
    ROUND_PERIOD_US = 100 * 1000,
    PLACES_PER_STEP = 64,
    LOG_PERIOD_US = 10 * 1000 * 1000,
};

#define UNLIMITED_MAX_BYTES GIB
#define DROPS_REPORTED_US (INT64_C(3600) * 1000 * 1000)

static struct instance *instance_of(const struct expiry_keeper *keeper) {
    return keeper->streams->module.instance;
}

static struct slice key_slice(const struct expiry_key *key) {
    return (struct slice){key->bytes, key->length};
}

struct slice expiry_stream_key(struct expiry_key *to, struct slice name, bool is_diverted) {
    char *at = mempcpy(to->bytes, name.data, name.length);
    if (is_diverted)
        at = stpcpy(at, DIVERTED_SUFFIX);
    to->length = (size_t)(at - to->bytes);
    return key_slice(to);
}

size_t expiry_keeper_limit(const struct expiry_keeper *keeper) {
    size_t limit_bytes = room_limit(instance_of(keeper)->keyspace);
    if (keeper->max_bytes)
        return (size_t)keeper->max_bytes;
    return limit_bytes ? limit_bytes / MAXMEMORY_SHARE : UNLIMITED_MAX_BYTES;
}

void expiry_keeper_count_dropped(struct expiry_keeper *keeper, struct slice key, uint64_t count) {
    struct instance *instance = instance_of(keeper);
    keeper->dropped_total += count;
    keeper->dropped_at_us = instance->monotonic_us;
    if (instance->monotonic_us < keeper->next_warning_us)
        return;
    keeper->next_warning_us = instance->monotonic_us + LOG_PERIOD_US;
    log_write(instance->log, LOG_LEVEL_WARNING,
              "Entries of the expiry stream %s are being dropped unread: %s in all so far. "
              "See expiry-stream-max-bytes, and `ebb audit`",
              wording_name(key).text, wording_count(keeper->dropped_total).text);
}

/* With no group, nobody has acknowledged anything. */
static uint64_t count_acknowledged(const struct pages *stream) {
    if (!stream_root(stream)->groups.count)
        return 0;
    return stream_count(stream, STREAM_ID_MIN, stream_progress(stream).acknowledged, UINT64_MAX);
}

static void commit(struct expiry_keeper *keeper, struct entry *entry, bool was_trimmed) {
    struct instance *instance = instance_of(keeper);
    char digits[NUMBER_INTEGER_SIZE];
    struct slice argv[] = {SLICE("XTRIM"), entry->key, SLICE("MAXLEN"),
                           number_format_integer(digits, (int64_t)stream_of(entry->object)->count)};
    collector_commit(keeper->streams, entry);
    if (!was_trimmed)
        return;
    instance->stats.changes++;
    effects_emit_unrouted(instance->effects, &(struct effect){.db = entry->db, .argv = argv, .argc = COUNT_OF(argv)});
    feed_announce(instance->keyspace, CHANGE_STREAM, "xtrim", entry->db, entry->key);
}

/* Returns how many of those that went had not been acknowledged. */
static uint64_t drop_oldest(struct pages *stream, size_t excess_bytes) {
    size_t entry_bytes = pages_bytes(stream) / MAX(stream->count, 1) + 1;
    uint64_t count = MIN(excess_bytes / entry_bytes + 1, stream->count), acknowledged = count_acknowledged(stream);
    count = MAX(count, acknowledged);
    stream_remove_first(stream, count);
    return count - acknowledged;
}

uint64_t expiry_keeper_commit(struct expiry_keeper *keeper, struct entry *entry, size_t bytes_before) {
    struct pages *stream = object_external(entry->object);
    size_t bytes = pages_bytes(stream), limit_bytes = expiry_keeper_limit(keeper);
    keeper->held_bytes += bytes - MIN(bytes, bytes_before);
    /* The total may be out of date, and is worked out again before anything is dropped on its word alone. */
    bool is_over = bytes > limit_bytes ||
                   (keeper->held_bytes > limit_bytes && keeper->last.bytes > limit_bytes - limit_bytes / 64);
    if (!is_over && keeper->held_bytes > limit_bytes)
        keeper->next_round_us = 0;
    is_over &= !stream_has_garbage(stream);
    uint64_t dropped = is_over ? drop_oldest(stream, MAX(bytes, keeper->held_bytes) - limit_bytes) : 0;
    keeper->held_bytes -= MIN(keeper->held_bytes, bytes - MIN(bytes, pages_bytes(stream)));
    commit(keeper, entry, is_over);
    if (dropped)
        expiry_keeper_count_dropped(keeper, entry->key, dropped);
    return dropped;
}

static void survey_stream(struct expiry_survey *survey, const struct expiry_key *key, const struct pages *stream) {
    const struct stream_root *root = stream_root(stream);
    size_t bytes = stream->count && !stream_has_garbage(stream) ? pages_bytes(stream) : 0;
    survey->bytes += bytes;
    survey->entries += stream->count;
    if (bytes > survey->largest_bytes) {
        survey->largest_bytes = bytes;
        survey->largest = *key;
    }
    if (stream->count && (!survey->oldest_ms || root->first_id.ms < survey->oldest_ms)) {
        survey->oldest_ms = root->first_id.ms;
        survey->oldest = *key;
        survey->oldest_has_groups = root->groups.count;
    }
}

static bool may_change(const struct keyspace *keyspace, const struct entry *entry) {
    return !timeline_is_held(keyspace) && !departures_is_in_transit(keyspace, entry->db, entry->key);
}

/* Returns whether the key is a stream, which `entry` then shows. */
static bool visit(struct expiry_keeper *keeper, uint32_t db, struct expiry_key *key, struct entry *entry) {
    key->db = db;
    struct keyspace *keyspace = instance_of(keeper)->keyspace;
    if (!keyspace_find(keyspace, db, key_slice(key), FIND_AS_STORED, entry) ||
        object_type(entry->object) != TYPE_STREAM)
        return false;
    uint64_t acknowledged = may_change(keyspace, entry) ? count_acknowledged(stream_of(entry->object)) : 0;
    if (acknowledged) {
        keyspace_edit(keyspace, entry, TYPE_STREAM);
        stream_remove_first(object_external(entry->object), acknowledged);
        commit(keeper, entry, true);
    }
    survey_stream(&keeper->next, key, stream_of(entry->object));
    return true;
}

static void visit_name(struct expiry_keeper *keeper, struct slice name, uint32_t db, bool is_diverted) {
    struct expiry_key key;
    struct entry entry;
    expiry_stream_key(&key, name, is_diverted);
    bool is_stream = visit(keeper, db, &key, &entry);
    if (!is_stream && entry.object)
        keeper->next.wrong_type = key;
    else if (is_stream && is_diverted && stream_of(entry.object)->count)
        keeper->next.diverted = key;
}

/* Nothing remembers which streams exist, so a round tries each name in each database. Returns whether it goes on. */
static bool visit_databases(struct expiry_keeper *keeper) {
    const struct keyspace *keyspace = instance_of(keeper)->keyspace;
    uint64_t end = departures_stream_count(keyspace) * database_count(keyspace);
    for (size_t i = 0; i < PLACES_PER_STEP && keeper->cursor < end; i++, keeper->cursor++) {
        struct slice name = departures_stream_at(keyspace, keeper->cursor / database_count(keyspace));
        uint32_t db = (uint32_t)(keeper->cursor % database_count(keyspace));
        if (database_size(keyspace, db).keys) {
            visit_name(keeper, name, db, false);
            visit_name(keeper, name, db, true);
        }
    }
    return keeper->cursor < end;
}

/* Resharding brings other nodes' streams, which go once they have been read to their end. */
static void visit_of_node(struct expiry_keeper *keeper, struct node_stream *stream) {
    struct instance *instance = instance_of(keeper);
    struct expiry_key key;
    struct entry entry;
    expiry_stream_key(&key, stream->key->name, false);
    if (!departures_is_stream(instance->keyspace, key_slice(&key)) || !visit(keeper, 0, &key, &entry)) {
        node_streams_forget(&keeper->of_node, stream);
        return;
    }
    if (stream_of(entry.object)->count || !may_change(instance->keyspace, &entry) ||
        !instance->sharding->is_settled(instance->sharding, stream->slot))
        return;
    const struct node_stream *current = node_streams_current(&keeper->of_node, node_stream_name(stream));
    if (!current || current == stream)
        return;
    struct slice argv[] = {SLICE("DEL"), entry.key};
    keyspace_delete(instance->keyspace, &entry);
    instance->stats.changes++;
    effects_emit_unrouted(instance->effects, &(struct effect){.argv = argv, .argc = COUNT_OF(argv)});
    feed_announce(instance->keyspace, CHANGE_GENERIC, "del", 0, argv[1]);
}

static bool visit_node(struct expiry_keeper *keeper) {
    struct chain *head = &keeper->of_node.oldest_first,
                 *link = keeper->next_of_node ? keeper->next_of_node : head->next;
    for (size_t i = 0; i < PLACES_PER_STEP && link != head; i++) {
        struct node_stream *stream = CONTAINER_OF(link, struct node_stream, link);
        link = link->next;
        visit_of_node(keeper, stream);
    }
    keeper->next_of_node = link == head ? NULL : link;
    return link != head;
}

bool expiry_keeper_step(struct expiry_keeper *keeper) {
    struct instance *instance = instance_of(keeper);
    if (LIKELY(instance->monotonic_us < keeper->next_round_us) || instance->execution)
        return false;
    if (instance->sharding ? visit_node(keeper) : visit_databases(keeper))
        return true;
    keeper->last = keeper->next;
    keeper->held_bytes = keeper->last.bytes;
    keeper->next = (struct expiry_survey){0};
    keeper->cursor = 0;
    keeper->next_round_us = instance->monotonic_us + ROUND_PERIOD_US;
    return false;
}

static bool list_stream(struct call *call, struct slice key) {
    struct entry entry;
    if (!departures_is_stream(call->keyspace, key) ||
        (rights_are_limited(call->client) && !rights_allow_key(call->client, call->client->db, key, RIGHT_ANY)) ||
        !keyspace_find(call->keyspace, call->client->db, key, FIND_AS_STORED, &entry) ||
        object_type(entry.object) != TYPE_STREAM)
        return false;
    reply_bulk(call->out, key);
    return true;
}

void expiry_keeper_list(struct expiry_keeper *keeper, struct call *call, struct slice name) {
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    if (call->instance->sharding) {
        CHAIN_EACH (link, &keeper->of_node.oldest_first) {
            const struct node_stream *stream = CONTAINER_OF(link, struct node_stream, link);
            count += slice_equal(node_stream_name(stream), name) && list_stream(call, stream->key->name);
        }
    } else if (name.length <= RULE_STREAM_NAME_MAX_BYTES) {
        struct expiry_key key;
        count += list_stream(call, name);
        count += list_stream(call, expiry_stream_key(&key, name, true));
    }
    reply_array_at(call->out, mark, count);
}

static void report(struct finding_list *findings, struct finding finding, const struct expiry_key *key,
                   const char *subcommand) {
    finding_advise_command(&finding, STEP_READS, key->db,
                           (struct slice[]){SLICE("XINFO"), slice_of(subcommand), key_slice(key)}, 3);
    finding_add(findings, &finding);
}

static void check_backlog(const struct expiry_keeper *keeper, struct finding_list *findings) {
    const struct instance *instance = instance_of(keeper);
    const struct expiry_survey *survey = &keeper->last;
    size_t limit_bytes = expiry_keeper_limit(keeper);
    uint64_t now_ms = (uint64_t)streams_now_ms(instance->keyspace);
    int64_t age_ms = survey->oldest_ms ? (int64_t)(now_ms - MIN(now_ms, survey->oldest_ms)) : 0;
    if (keeper->dropped_total && instance->monotonic_us - keeper->dropped_at_us < DROPS_REPORTED_US) {
        struct finding finding =
            finding_make(SEVERITY_CRITICAL, "expiry-stream-dropping",
                         "Entries of expiry streams were dropped before a worker had acknowledged them: %s so far. "
                         "Start the workers, or raise expiry-stream-max-bytes from %s.",
                         wording_count(keeper->dropped_total).text, wording_bytes(limit_bytes).text);
        finding_add(findings, &finding);
    } else if (survey->bytes > limit_bytes / WARNING_SHARE) {
        report(findings,
               finding_make(SEVERITY_WARNING, "expiry-stream-backlog",
                            "Expiry streams hold %s, most of it in %s. At %s their oldest entries will be dropped. "
                            "Check that workers read and acknowledge them.",
                            wording_bytes(survey->bytes).text, wording_name(key_slice(&survey->largest)).text,
                            wording_bytes(limit_bytes).text),
               &survey->largest, "GROUPS");
    } else if (age_ms > WARNING_AGE_MS) {
        report(
            findings,
            finding_make(SEVERITY_WARNING, "expiry-stream-backlog",
                         survey->oldest_has_groups
                             ? "An entry of the expiry stream %s has waited for %s to be acknowledged by every group."
                             : "The expiry stream %s has no consumer group, and its oldest entry has waited for %s.",
                         wording_name(key_slice(&survey->oldest)).text, wording_duration(age_ms).text),
            &survey->oldest, "GROUPS");
    }
}

static void check_own_streams(const struct keyspace *keyspace, struct finding_list *findings) {
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        const struct rule *rule = rules_at(keyspace, i);
        for (enum departure_reason reason = 0; reason < DEPARTURE_REASON_COUNT; reason++) {
            struct slice name = rule_stream(&rule->terms, reason);
            if (!name.length || !slice_starts_with(name, rule->prefix.bytes))
                continue;
            struct finding finding = finding_make(SEVERITY_NOTICE, "rule-covers-its-stream",
                                                  "The rule for this prefix covers its own stream, %s. The stream is "
                                                  "left out of the rule: it gets no TTL, is never evicted and "
                                                  "reports nothing about itself.",
                                                  wording_name(name).text);
            finding_set_prefix(&finding, rule->prefix.bytes);
            finding_add(findings, &finding);
            break;
        }
    }
}

void expiry_keeper_add_findings(const struct expiry_keeper *keeper, struct finding_list *findings) {
    const struct expiry_survey *survey = &keeper->last;
    check_backlog(keeper, findings);
    check_own_streams(instance_of(keeper)->keyspace, findings);
    if (survey->wrong_type.length) {
        struct wording name = wording_name(key_slice(&survey->wrong_type));
        struct finding finding =
            finding_make(SEVERITY_CRITICAL, "expiry-stream-wrong-type",
                         "A rule names %s as its stream, but that key is of another type. Entries go to the same name "
                         "with " DIVERTED_SUFFIX " after it, until the key is renamed or deleted.",
                         name.text);
        finding_add(findings, &finding);
    } else if (survey->diverted.length) {
        report(findings,
               finding_make(SEVERITY_WARNING, "expiry-stream-diverted",
                            "The stream %s holds entries from a time when the rule's own stream could not be written. "
                            "Have a worker read them.",
                            wording_name(key_slice(&survey->diverted)).text),
               &survey->diverted, "STREAM");
    }
}
