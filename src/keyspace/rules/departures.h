/*
 * The engine's part in expiry streams: it tells one sink of each key, field or member that goes under a rule with
 * on-expire, on-evict or on-field-expire. The streams that those terms name are ruled as `pin` alone, whatever their
 * prefix, so that none is evicted, is given a TTL or reports on itself.
 */
#pragma once

#include "keyspace/rules/rules.h"
#include "types/collection.h"

/* Ends the name of the stream that is used while the one that a rule names is of another type. */
#define DIVERTED_SUFFIX ":diverted"

struct departure {
    enum departure_reason reason;
    struct rule *rule;
    uint32_t db;
    const struct object *object;   /* as stored, so maybe compressed; of a field's collection only the key is good */
    const struct element *element; /* for DEPARTURE_FIELD_EXPIRED */
    struct buffer *withheld;       /* if set, the entry is only appended to this, for departures_release */
};

/* `note` comes before the feed hears of the removal. None of these may find or change keys. */
struct departure_sink {
    void (*note)(struct departure_sink *sink, const struct departure *departure);
    void (*release)(struct departure_sink *sink, struct slice withheld);
    /* In cluster mode: this key is named as one of the streams. It may be told more than once. */
    void (*note_stream)(struct departure_sink *sink, struct slice key);
};

/* Keys that another server may have taken already. What expires in those is then that server's to report. */
struct departure_transit {
    bool (*has_key)(struct departure_transit *transit, uint32_t db, struct slice key);
    /* Where the entry is to wait until that is known, or NULL if it need not. */
    struct buffer *(*withhold)(struct departure_transit *transit, const struct departure *departure);
};

void departures_set_sink(struct keyspace *keyspace, struct departure_sink *sink);
/* NULL while no key is in transit. */
void departures_set_transit(struct keyspace *keyspace, struct departure_transit *transit);
bool departures_is_in_transit(const struct keyspace *keyspace, uint32_t db, struct slice key);
/* Reports what was withheld after all. Not while expiry is held. */
void departures_release(struct keyspace *keyspace, struct slice withheld);
/* Whether the key's rule has a stream for this reason, and this server is the one to write it. */
bool departures_are_streamed(const struct keyspace *keyspace, struct slice key, enum departure_reason reason);
bool departures_is_stream(const struct keyspace *keyspace, struct slice key);
/* True while data is loaded, as the stream itself may be yet to come. */
bool departures_must_wait(const struct keyspace *keyspace);
/* The streams that rules name, each once. They last until the rules change. */
size_t departures_stream_count(const struct keyspace *keyspace);
struct slice departures_stream_at(const struct keyspace *keyspace, size_t index);

/* The rest is private to keyspace/. */

struct departures {
    struct departure_sink *sink;
    struct departure_transit *transit;
    struct buffer names; /* of struct prefix, in order; they point into the rules */
    struct prefix_tree tree;
    struct rule stream_rule;
    const struct keyspace_settings *settings;
    uint64_t fingerprint; /* of the names */
};

/* Call when the rules have changed. Returns whether the names have. */
bool departures_rebuild(struct departures *departures, struct keyspace *keyspace);
/* `stream_rule` if the key is a named stream, with or without a hash tag and the suffix. Otherwise NULL. */
struct rule *departures_rule_for(const struct departures *departures, struct slice key);
/* For a key under `stream_rule` that has come, or that a change to the rules has put there. */
void departures_note_stream(const struct departures *departures, struct slice key);
/* The key's rule if departures_are_streamed. Otherwise NULL. */
struct rule *departures_wanted(const struct keyspace *keyspace, struct slice key, enum departure_reason reason);
void departures_note(struct keyspace *keyspace, enum departure_reason reason, uint32_t db, const struct object *object,
                     const struct element *element);
