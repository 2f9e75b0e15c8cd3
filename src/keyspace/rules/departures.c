#include "keyspace/rules/departures.h"

#include <stdlib.h>

#include "base/hashing.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/state.h"

void departures_set_sink(struct keyspace *keyspace, struct departure_sink *sink) {
    keyspace->rules.departures.sink = sink;
}

void departures_set_transit(struct keyspace *keyspace, struct departure_transit *transit) {
    keyspace->rules.departures.transit = transit;
}

bool departures_is_in_transit(const struct keyspace *keyspace, uint32_t db, struct slice key) {
    struct departure_transit *transit = keyspace->rules.departures.transit;
    return transit && transit->has_key(transit, db, key);
}

void departures_release(struct keyspace *keyspace, struct slice withheld) {
    keyspace->rules.departures.sink->release(keyspace->rules.departures.sink, withheld);
}

bool departures_are_streamed(const struct keyspace *keyspace, struct slice key, enum departure_reason reason) {
    return departures_wanted(keyspace, key, reason);
}

bool departures_is_stream(const struct keyspace *keyspace, struct slice key) {
    return departures_stream_count(keyspace) && departures_rule_for(&keyspace->rules.departures, key);
}

bool departures_must_wait(const struct keyspace *keyspace) {
    return keyspace->compression.is_loading;
}

static struct prefix *names_of(const struct departures *departures) {
    return (struct prefix *)(void *)departures->names.data;
}

size_t departures_stream_count(const struct keyspace *keyspace) {
    return keyspace->rules.departures.names.length / sizeof(struct prefix);
}

struct slice departures_stream_at(const struct keyspace *keyspace, size_t index) {
    return names_of(&keyspace->rules.departures)[index].bytes;
}

static int compare_names(const void *a, const void *b) {
    return slice_compare(((const struct prefix *)a)->bytes, ((const struct prefix *)b)->bytes);
}

static size_t gather_names(struct departures *departures, const struct keyspace *keyspace) {
    for (size_t i = 0; i < rules_count(keyspace); i++) {
        for (enum departure_reason reason = 0; reason < DEPARTURE_REASON_COUNT; reason++) {
            struct prefix name = {.bytes = rule_stream(&rules_at(keyspace, i)->terms, reason)};
            if (name.bytes.length)
                buffer_append(&departures->names, &name, sizeof name);
        }
    }
    struct prefix *names = names_of(departures);
    size_t count = departures->names.length / sizeof *names, kept = 0;
    if (count)
        qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++) {
        if (!kept || !slice_equal(names[kept - 1].bytes, names[i].bytes))
            names[kept++] = names[i];
    }
    departures->names.length = kept * sizeof *names;
    return kept;
}

bool departures_rebuild(struct departures *departures, struct keyspace *keyspace) {
    departures->settings = &keyspace->settings;
    departures->names.memory = keyspace->memory;
    buffer_free(&departures->names);
    departures->stream_rule.prefix.bytes = SLICE("");
    departures->stream_rule.terms.pin = true;
    departures->stream_rule.tenant = (struct tenant){.quota_bytes = SIZE_MAX, .policy = POLICY_NOEVICTION};
    size_t count = gather_names(departures, keyspace);
    struct prefix *sorted[DEPARTURE_REASON_COUNT * PREFIX_TREE_MAX_COUNT];
    uint64_t before = departures->fingerprint;
    departures->fingerprint = 0;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = &names_of(departures)[i];
        departures->fingerprint = hashing_of(sorted[i]->bytes, departures->fingerprint);
    }
    prefix_tree_build(&departures->tree, keyspace->memory, sorted, count);
    return departures->fingerprint != before;
}

struct rule *departures_rule_for(const struct departures *departures, struct slice key) {
    for (const struct prefix *name = prefix_tree_match(&departures->tree, key); name; name = name->shorter) {
        struct slice rest = {key.data + name->bytes.length, key.length - name->bytes.length};
        if (departures->settings->by_slot && rest.length && rest.data[0] == '{')
            slice_cut(&rest, '}');
        if (!rest.length || slice_equal(rest, SLICE(DIVERTED_SUFFIX)))
            return (struct rule *)&departures->stream_rule;
    }
    return NULL;
}

void departures_note_stream(const struct departures *departures, struct slice key) {
    if (departures->settings->by_slot && departures->sink)
        departures->sink->note_stream(departures->sink, key);
}

struct rule *departures_wanted(const struct keyspace *keyspace, struct slice key, enum departure_reason reason) {
    const struct departures *departures = &keyspace->rules.departures;
    if (LIKELY(!departures->names.length) || !departures->sink || keyspace->time.replaying ||
        keyspace->time.holders & HOLD_FOR_REPLICA)
        return NULL;
    struct rule *rule = rule_for_key(&keyspace->rules, key);
    return rule && rule->terms.streams[reason].length ? rule : NULL;
}

void departures_note(struct keyspace *keyspace, enum departure_reason reason, uint32_t db, const struct object *object,
                     const struct element *element) {
    struct rule *rule = departures_wanted(keyspace, object_key(object), reason);
    if (LIKELY(!rule))
        return;
    const struct departures *departures = &keyspace->rules.departures;
    struct departure departure = {reason, rule, db, object, element, NULL};
    if (UNLIKELY(departures->transit))
        departure.withheld = departures->transit->withhold(departures->transit, &departure);
    departures->sink->note(departures->sink, &departure);
}
