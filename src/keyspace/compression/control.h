/* Compression's state, and its place in the keyspace's life. Private to keyspace/. */
#pragma once

#include "keyspace/compression/compression.h"
#include "keyspace/compression/compressor.h"
#include "keyspace/compression/dictionaries.h"
#include "keyspace/compression/stored.h"
#include "keyspace/compression/views.h"

/* Exists while compression is on, or any value is compressed. */
struct compression_work {
    struct codec *codec;
    struct dictionaries dictionaries;
    struct compressor compressor;
    struct views views;
};

struct compression {
    struct compression_work *work;
    size_t reserve_bytes; /* that eviction keeps free: for values that become hot, or during a load for the C heap */
    struct compression_settings settings;
    bool has_views;
    bool is_short;  /* of memory */
    bool has_news;  /* another pass may find something to do, */
    bool owes_pass; /* and must do so at once if memory is short */
    bool is_loading;
    bool is_editing; /* a value that was compressed */
    /* After a run of random values, only a few writes are looked at. */
    uint32_t random_writes, writes_to_skip;
    uint64_t large_values;
    struct compression_host *host;
    struct {
        uint64_t values, plain_bytes, stored_bytes, dictionaries;
        uint64_t compressions, decompressions, failures, trainings;
    } stats;
};

void compression_default_settings(struct keyspace *keyspace);
bool compression_step(struct keyspace *keyspace);
/* The rules have changed. */
void compression_note_rules(struct keyspace *keyspace, bool exempts_more);
/* Call when all keys have gone. */
void compression_free(struct keyspace *keyspace);
