/*
 * Which of a running server's keys Ebb could hold, and in how much memory.
 *
 * Every key is asked for its type and size. Some of each type and order of size are also fetched with DUMP and given to
 * Ebb's decoder, which shows whether it reads that type, and how its size there compares. SCAN's order is that of a
 * hash, so the first few are a fair sample.
 */
#include <stdio.h>
#include <stdlib.h>

#include "audit/wording.h"
#include "keyspace/expiry/timeline.h"
#include "persistence/rdb/decode.h"
#include "persistence/rdb/format.h"
#include "tool/check/sources.h"
#include "tool/progress.h"
#include "tool/queries.h"
#include "types/value.h"

enum {
    GROUP_KEYS = 200,
    TYPES_MAX = TYPE_COUNT + 1,
    SIZE_CLASSES = 64,
    SAMPLES_PER_CLASS = 200,
    SAMPLED_BYTES_PER_CLASS = 16 * MIB,
    /* DUMP holds up the server for as long as the key is large. */
    DUMPED_KEY_MAX_BYTES = 16 * MIB,
};

struct sampled_sizes {
    uint64_t bytes; /* of all its keys, on the server */
    uint64_t samples, sampled_bytes, sampled_ebb_bytes;
};

struct type_tally {
    char name[AUDIT_WORD_SIZE];
    bool is_foreign;
    struct sampled_sizes classes[SIZE_CLASSES];
};

struct data_check {
    struct move_review *review;
    struct remote *remote;
    enum lookup lookup;
    uint32_t db;
    uint64_t keys, expected_keys;
    bool is_unsampled;
    struct progress progress;
    size_t type_count;
    struct type_tally types[TYPES_MAX];
};

static bool is_own_type(const char *name) {
    for (enum object_type type = 0; type < TYPE_COUNT; type++) {
        if (strcmp(name, value_type_name(type)) == 0)
            return true;
    }
    return false;
}

/* Only those that Ebb has keep a place. */
static struct type_tally *find_type(struct data_check *check, const char *name) {
    struct type_tally *type = check->types;
    while (type < check->types + check->type_count && strcmp(type->name, name) != 0)
        type++;
    if (type == check->types + check->type_count && !(type->is_foreign = !is_own_type(name)))
        (void)snprintf(check->types[check->type_count++].name, sizeof type->name, "%.*s", (int)sizeof type->name - 1,
                       name);
    return type;
}

/* NULL when Ebb cannot read it. */
static struct object *decode(struct instance *server, struct slice key, struct slice payload, bool has_ttl) {
    struct slice body;
    unsigned version;
    if (!rdb_payload_open(payload, false, &body, &version) || !rdb_version_is_known(version))
        return NULL;
    struct text error = {0};
    struct rdb_decoder decoder = {.input = {.memory = server->memory, .host = &(struct rdb_host){0}, .error = &error},
                                  .keyspace = server->keyspace,
                                  .is_valkey = version >= RDB_VERSION_VALKEY,
                                  .due_before_ms = INT64_MIN};
    rdb_input_open_bytes(&decoder.input, body);
    struct object *object = rdb_decode_payload(&decoder, key, has_ttl ? timeline_now(server->keyspace) : NO_DEADLINE);
    rdb_decoder_close(&decoder);
    text_free(&error);
    return object;
}

static void sample(struct data_check *check, struct slice key, const struct key_facts *facts,
                   struct sampled_sizes *class) {
    struct instance *server = check->review->server;
    remote_send(check->remote, "DUMP %b", key.data, key.length);
    const redisReply *reply = remote_read(check->remote);
    check->is_unsampled |= reply && reply->type == REDIS_REPLY_ERROR;
    if (!reply || reply->type != REDIS_REPLY_STRING)
        return;
    struct object *object = decode(server, key, remote_slice(reply), facts->deadline_ms >= 0);
    class->samples++;
    if (!object) {
        review_add_key(check->review, "a value in this server's encoding", check->db, key);
        return;
    }
    class->sampled_bytes += facts->bytes;
    class->sampled_ebb_bytes += review_measure(check->review, object);
    keyspace_discard(server->keyspace, object);
    while (keyspace_upkeep_step(server->keyspace)) {
    }
}

static void check_key(struct data_check *check, struct slice key, const struct key_facts *facts) {
    struct type_tally *type = find_type(check, facts->type);
    if (type->is_foreign) {
        struct text what = {0};
        text_printf(&what, "keys of the type %s", wording_name(slice_of(facts->type)).text);
        review_add_key(check->review, what.data, check->db, key);
        text_free(&what);
        return;
    }
    struct sampled_sizes *class = &type->classes[SIZE_CLASSES - 1 - __builtin_clzll(facts->bytes | 1)];
    class->bytes += facts->bytes;
    check->keys++;
    if (!check->is_unsampled && class->samples < SAMPLES_PER_CLASS && class->sampled_bytes < SAMPLED_BYTES_PER_CLASS &&
        facts->bytes && facts->bytes <= DUMPED_KEY_MAX_BYTES)
        sample(check, key, facts, class);
}

static void check_group(void *context, struct key_group group) {
    struct data_check *check = context;
    struct key_facts facts[GROUP_KEYS];
    query_facts(check->remote, check->lookup, group, facts);
    for (size_t i = 0; i < group.count && remote_is_ok(check->remote); i++) {
        if (facts[i].deadline_ms == DEADLINE_KEY_GONE || strcmp(facts[i].type, "none") == 0)
            continue;
        if (facts[i].type[0])
            check_key(check, remote_slice(group.keys[i]), &facts[i]);
        else
            remote_fail(check->remote, "the server refuses TYPE, so its keys cannot be checked");
    }
    progress_update(&check->progress, (double)check->keys / (double)MAX(check->expected_keys, 1), check->keys);
}

/* A class without a sample is taken to be like the nearest smaller one. */
static uint64_t estimate_bytes(const struct data_check *check) {
    double bytes = 0;
    for (const struct type_tally *type = check->types; type < check->types + check->type_count; type++) {
        double ratio = 1;
        for (const struct sampled_sizes *class = type->classes; class < type->classes + SIZE_CLASSES; class ++) {
            ratio = class->sampled_bytes ? (double)class->sampled_ebb_bytes / (double)class->sampled_bytes : ratio;
            bytes += ratio * (double)class->bytes;
        }
    }
    return (uint64_t)bytes;
}

void check_server_data(struct move_review *review, struct node *node) {
    struct data_check *check = calloc(1, sizeof *check);
    CHECK(check);
    check->review = review;
    check->remote = &node->remote;
    check->lookup = query_choose_lookup(check->remote, &node->info);
    check->expected_keys = info_key_count(&node->info, AUDIT_ALL_DATABASES);
    check->progress = progress_start("Scanning", "keys");
    uint64_t keys, source_bytes = info_number(&node->info, "used_memory");
    for (struct slice rest = text_slice(&node->info);
         info_next_database(&rest, AUDIT_ALL_DATABASES, &check->db, &keys);) {
        review->last_db = MAX(review->last_db, check->db);
        if (query_select(check->remote, check->db))
            query_scan(check->remote, SLICE("*"), GROUP_KEYS, check_group, check);
    }
    progress_clear(&check->progress);
    uint64_t bytes = estimate_bytes(check);
    if (check->is_unsampled || (check->keys && !bytes)) {
        review_add(review, AREA_DATA, false, "The server refuses DUMP or MEMORY USAGE, so Ebb's memory is a guess");
        bytes = source_bytes;
    }
    if (bytes >= review->data_bytes) {
        review->has_data = true;
        review->keys = check->keys;
        review->data_bytes = bytes;
        review->source_bytes = source_bytes;
    }
    free(check);
}
