#include "persistence/rdb/load.h"

#include <inttypes.h>

#include "base/log.h"
#include "keyspace/database.h"
#include "keyspace/eviction/use.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/prefetch.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "keyspace/settings.h"
#include "persistence/rdb/decode.h"
#include "persistence/rdb/foreign.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/sections.h"
#include "types/value.h"

enum {
    SHOWN_KEY_BYTES = 200,
    FOREIGN_KEYS_NAMED = 10,
    INDEX_BYTES_PER_KEY = 11,
    ALLOWANCE_SHARE = 32,
    WAITING_OBJECT_MAX_BYTES = KIB
};

/* What the opcodes before a key say of it. */
struct attributes {
    int64_t deadline_ms, idle_ms;
    int frequency;
};

#define NO_ATTRIBUTES ((struct attributes){NO_DEADLINE, -1, -1})

/* Small keys wait, so that their places in the index are fetched together. */
struct waiting_key {
    struct object *object;
    struct attributes attributes;
};

struct loader {
    struct rdb_host host;
    struct rdb_load *load;
    struct keyspace *keyspace;
    struct rdb_decoder decoder;
    struct rdb_string key;
    struct attributes attributes;
    struct waiting_key waiting[PREFETCH_KEYS_MAX];
    size_t waiting_count;
    unsigned version;
    uint32_t db;
    int64_t due_before_ms;
    /* Not 0 once the data is known not to fit. The rest is then only measured, for the message. */
    uint64_t needed_bytes;
    uint64_t foreign_keys; /* that may not be skipped */
    struct text foreign_names;
};

size_t rdb_load_allowance(size_t limit_bytes) {
    return limit_bytes + limit_bytes / ALLOWANCE_SHARE;
}

bool rdb_load_refuse(struct keyspace *keyspace, uint64_t needed_bytes, struct text *error) {
    return text_fail(error,
                     "the data needs a maxmemory of about %" PRIu64
                     "mb, not %zumb, and maxmemory-policy %s cannot trim "
                     "it to fit",
                     rdb_load_allowance(needed_bytes) / MIB + 1, room_limit(keyspace) / MIB,
                     eviction_policy_names[keyspace_settings(keyspace)->policy]);
}

static void store_waiting(struct loader *loader);

/* For a load that keeps every key. A collection that grows leaves holes of a quarter of its size behind. */
static bool recover_room(struct rdb_host *host, size_t bytes) {
    struct loader *loader = CONTAINER_OF(host, struct loader, host);
    if (room_free_bytes(loader->keyspace) < bytes) {
        store_waiting(loader);
        room_recover(loader->keyspace, bytes);
    }
    return true;
}

static bool make_room(struct rdb_host *host, size_t bytes) {
    struct loader *loader = CONTAINER_OF(host, struct loader, host);
    struct keyspace *keyspace = loader->keyspace;
    const struct keyspace_stats *stats = keyspace_stats(keyspace);
    uint64_t evicted_before = stats->evicted_keys, expired_before = stats->expired_keys;
    uint64_t fields_before = stats->expired_fields;
    /* Compaction cannot move the objects that wait. */
    if (room_free_bytes(keyspace) < bytes)
        store_waiting(loader);
    timeline_hold(keyspace, HOLD_FOR_LOADING, false);
    bool fits = room_make(keyspace, bytes);
    timeline_hold(keyspace, HOLD_FOR_LOADING, true);
    loader->load->trimmed_keys += stats->evicted_keys - evicted_before;
    loader->load->due_keys += stats->expired_keys - expired_before;
    loader->decoder.due_fields += stats->expired_fields - fields_before;
    return fits || memory_used(keyspace_memory(keyspace)) + bytes <= rdb_load_allowance(room_limit(keyspace));
}

static bool report_progress(struct rdb_host *host, uint64_t offset) {
    struct rdb_load *load = CONTAINER_OF(host, struct loader, host)->load;
    return !load->progress || load->progress(load->context, offset);
}

static size_t magic_word_length(struct slice start) {
    if (start.length >= 5 && memcmp(start.data, "REDIS", 5) == 0)
        return 5;
    return start.length >= 6 && memcmp(start.data, "VALKEY", 6) == 0 ? 6 : 0;
}

bool rdb_has_magic(struct slice start) {
    return magic_word_length(start) > 0;
}

static void read_magic(struct loader *loader) {
    struct rdb_input *input = &loader->decoder.input;
    struct slice magic = {(const char *)rdb_read_bytes(input, RDB_MAGIC_BYTES), RDB_MAGIC_BYTES};
    size_t at = magic_word_length(magic);
    loader->decoder.is_valkey = at == 6;
    for (; at && at < magic.length && magic.data[at] >= '0' && magic.data[at] <= '9'; at++)
        loader->version = loader->version * 10 + (unsigned)(magic.data[at] - '0');
    bool is_known =
        rdb_version_is_known(loader->version) && loader->decoder.is_valkey == (loader->version == RDB_VERSION_VALKEY);
    loader->load->is_refused = at == magic.length && !is_known;
    if (at < magic.length)
        rdb_input_fail(input, "this is not an RDB file");
    else if (!is_known && !loader->load->tries_any_version)
        rdb_input_fail(input, "the version %.9s is unknown; 'rdb-version-check relaxed' tries it anyway", magic.data);
}

static void read_header_field(struct loader *loader) {
    struct rdb_position *position = &loader->load->position;
    struct slice name = rdb_read_kept_string(&loader->decoder.input, &loader->key);
    struct slice value = rdb_read_string(&loader->decoder.input, &loader->decoder.value);
    int64_t number;
    if (slice_is(name, "repl-id") && value.length == RDB_REPLICATION_ID_LENGTH)
        memcpy(position->id, value.data, value.length);
    else if (slice_is(name, "ebb-skipped-keys") && number_parse_integer(value, &number))
        loader->load->skipped_earlier = (uint64_t)MAX(number, 0);
    else if (slice_is(name, "repl-offset") && number_parse_integer(value, &number))
        position->offset = number;
    else if (slice_is(name, "repl-stream-db") && number_parse_integer(value, &number))
        position->stream_db = number >= 0 && number < database_count(loader->keyspace) ? number : 0;
}

static void describe_key(const struct loader *loader, struct slice key, struct text *to) {
    text_printf(to, "the key ");
    text_append_quoted(to, (struct slice){key.data, MIN(key.length, SHOWN_KEY_BYTES)});
    text_printf(to, " of database %" PRIu32, loader->db);
}

static void store(struct loader *loader, struct slice key, const struct waiting_key *waiting) {
    struct entry entry;
    if (keyspace_find(loader->keyspace, loader->db, key, FIND_QUIETLY, &entry) && !loader->load->merges) {
        struct text which = {0};
        describe_key(loader, key, &which);
        rdb_input_fail(&loader->decoder.input, "a key comes twice before this point: %s", which.data);
        text_free(&which);
        keyspace_discard(loader->keyspace, waiting->object);
        return;
    }
    keyspace_store(loader->keyspace, &entry, waiting->object);
    use_restore(loader->keyspace, entry.object, waiting->attributes.idle_ms, waiting->attributes.frequency);
    loader->load->loaded_keys++;
}

static void store_waiting(struct loader *loader) {
    if (!loader->waiting_count)
        return;
    struct coming_key keys[PREFETCH_KEYS_MAX];
    for (size_t i = 0; i < loader->waiting_count; i++)
        keys[i] = (struct coming_key){.key = object_key(loader->waiting[i].object), .to_write = true};
    prefetch_coming(loader->keyspace, loader->db, keys, loader->waiting_count);
    for (size_t i = 0; i < loader->waiting_count; i++)
        store(loader, keys[i].key, &loader->waiting[i]);
    loader->waiting_count = 0;
}

static void store_soon(struct loader *loader, struct object *object) {
    loader->waiting[loader->waiting_count++] = (struct waiting_key){object, loader->attributes};
    if (loader->waiting_count == PREFETCH_KEYS_MAX ||
        value_bytes(loader->decoder.input.memory, object) > WAITING_OBJECT_MAX_BYTES)
        store_waiting(loader);
}

static void read_select(struct loader *loader) {
    store_waiting(loader);
    uint64_t db = rdb_read_length(&loader->decoder.input);
    loader->load->is_refused |= db >= database_count(loader->keyspace);
    if (db < (loader->load->survey ? UINT32_MAX : database_count(loader->keyspace)))
        loader->db = (uint32_t)db;
    else
        rdb_input_fail(&loader->decoder.input, "there is a database %" PRIu64 ", but 'databases' is %" PRIu32, db,
                       database_count(loader->keyspace));
}

static void read_deadline(struct loader *loader, size_t size, int64_t unit_ms) {
    int64_t unix_ms = rdb_read_signed(&loader->decoder.input, size) * unit_ms;
    loader->attributes.deadline_ms = timeline_from_unix(loader->keyspace, MIN(unix_ms, NO_DEADLINE - 1));
}

/* The load goes on either way, so that a failure can name them all. */
static void meet_foreign(struct loader *loader, const char *what) {
    struct rdb_load *load = loader->load;
    if (load->log)
        log_write(load->log, LOG_LEVEL_WARNING, "%s: %s, which Ebb cannot hold",
                  load->skips_foreign ? "Skipped" : "Found", what);
    if (load->skips_foreign)
        load->skipped++;
    else if (loader->foreign_keys++ < FOREIGN_KEYS_NAMED)
        text_printf(&loader->foreign_names, "%s%s", loader->foreign_names.length ? "; " : "", what);
}

static void refuse_foreign(struct loader *loader) {
    loader->load->is_refused = true;
    rdb_input_fail(&loader->decoder.input,
                   "there %s %" PRIu64 " key%s which Ebb cannot hold (%s%s); 'rdb-skip-unsupported yes' loads the rest",
                   loader->foreign_keys > 1 ? "are" : "is", loader->foreign_keys, loader->foreign_keys > 1 ? "s" : "",
                   loader->foreign_names.data,
                   loader->foreign_keys > FOREIGN_KEYS_NAMED ? "; the log names the others" : "");
}

static void read_foreign_key(struct loader *loader, unsigned type) {
    struct rdb_input *input = &loader->decoder.input;
    const char *name = rdb_foreign_name(type, loader->decoder.is_valkey);
    if (!name) {
        rdb_input_fail(input, "a record has the unknown type %u", type);
        return;
    }
    struct text what = {0};
    struct slice key = rdb_read_string(input, &loader->key);
    describe_key(loader, key, &what);
    text_printf(&what, " is %s", name);
    if (loader->load->survey)
        loader->load->survey->see_foreign_key(loader->load->survey, loader->db, key, name);
    else
        meet_foreign(loader, what.data);
    text_free(&what);
    rdb_skip_foreign(input, type);
}

static bool is_evictable(struct loader *loader, struct slice key) {
    const struct rule *rule = rules_match(loader->keyspace, key);
    enum eviction_policy policy = (enum eviction_policy)keyspace_settings(loader->keyspace)->policy;
    if (rule)
        policy = (enum eviction_policy)rule->tenant.policy;
    return policy != POLICY_NOEVICTION &&
           (!policy_is_volatile(policy) || loader->attributes.deadline_ms != NO_DEADLINE);
}

static void note_no_room(struct loader *loader, struct slice key, uint64_t bytes) {
    struct keyspace *keyspace = loader->keyspace;
    if (is_evictable(loader, key)) {
        loader->load->trimmed_keys++;
        return;
    }
    if (!loader->needed_bytes) {
        store_waiting(loader);
        loader->needed_bytes = memory_used(keyspace_memory(keyspace)) - room_pending_bytes(keyspace);
        for (uint32_t db = 0; db < database_count(keyspace); db++)
            database_flush(keyspace, db);
    }
    loader->needed_bytes += bytes + INDEX_BYTES_PER_KEY;
}

/* What an expiry stream is to hear of is loaded although it is due, and then expires in the usual way. */
static int64_t kept_from_ms(const struct loader *loader, struct slice key) {
    const struct rule *rule = rules_match(loader->keyspace, key);
    bool is_reported = rule && (rule_stream(&rule->terms, DEPARTURE_EXPIRED).length ||
                                rule_stream(&rule->terms, DEPARTURE_FIELD_EXPIRED).length);
    return is_reported ? INT64_MIN : loader->due_before_ms;
}

static void read_key(struct loader *loader, unsigned type) {
    struct rdb_input *input = &loader->decoder.input;
    struct slice key = rdb_read_kept_string(input, &loader->key);
    if (input->failed)
        return;
    loader->decoder.due_before_ms = kept_from_ms(loader, key);
    struct object *object = rdb_decode(&loader->decoder, type, key, loader->attributes.deadline_ms);
    if (input->failed) {
        text_printf(input->error, ", in ");
        describe_key(loader, key, input->error);
    } else if (loader->attributes.deadline_ms < loader->decoder.due_before_ms) {
        loader->load->due_keys++;
    } else if (UNLIKELY(loader->load->survey) && object) {
        loader->load->survey->see_key(loader->load->survey, loader->db, object);
    } else if (UNLIKELY(input->refused_bytes || loader->needed_bytes)) {
        note_no_room(loader, key, object ? value_bytes(input->memory, object) : input->refused_bytes);
    } else if (object) {
        store_soon(loader, object);
        object = NULL;
    }
    if (object)
        keyspace_discard(loader->keyspace, object);
}

/* False when the byte is no opcode, and so a key's type. */
static bool read_opcode(struct loader *loader, unsigned opcode) {
    struct rdb_input *input = &loader->decoder.input;
    switch (opcode) {
    case RDB_OPCODE_DEADLINE_MS:
        read_deadline(loader, 8, 1);
        break;
    case RDB_OPCODE_DEADLINE_SECONDS:
        read_deadline(loader, 4, 1000);
        break;
    case RDB_OPCODE_IDLE: {
        uint64_t seconds = rdb_read_length(input);
        loader->attributes.idle_ms = (int64_t)MIN(seconds, UINT32_MAX) * 1000;
        break;
    }
    case RDB_OPCODE_FREQUENCY:
        loader->attributes.frequency = (int)rdb_read_byte(input);
        break;
    case RDB_OPCODE_SELECT:
        read_select(loader);
        break;
    case RDB_OPCODE_FIELD:
        read_header_field(loader);
        break;
    case RDB_OPCODE_DB_SIZES:
    case RDB_OPCODE_SLOT_SIZES:
        for (int left = opcode == RDB_OPCODE_DB_SIZES ? 2 : 3; left; left--)
            rdb_read_length(input);
        break;
    case RDB_OPCODE_FUNCTION:
        rdb_read_record(input, rdb_find_section(loader->load->sections, opcode), loader->load->merges);
        break;
    case RDB_OPCODE_MODULE_DATA:
        /* Redis's bundled modules write this even when they are unused. Their keys are met one by one. */
        if (loader->load->log)
            log_write(loader->load->log, LOG_LEVEL_WARNING, "Skipped: a module's own state");
        rdb_skip_module_data(input);
        break;
    default:
        return false;
    }
    return true;
}

static void read_checksum(struct loader *loader) {
    struct rdb_input *input = &loader->decoder.input;
    uint64_t computed = rdb_input_checksum(input), stored = (uint64_t)rdb_read_signed(input, RDB_CHECKSUM_BYTES);
    /* Zero is what 'rdbchecksum no' makes Redis write. */
    if (stored && stored != computed && !loader->load->ignores_checksum)
        rdb_input_fail(input, "the checksum is wrong (%016" PRIx64 ", but the data gives %016" PRIx64 ")", stored,
                       computed);
}

static void read_image(struct loader *loader) {
    struct rdb_input *input = &loader->decoder.input;
    read_magic(loader);
    for (unsigned type; (type = rdb_read_byte(input)) != RDB_OPCODE_END && !input->failed;) {
        if (read_opcode(loader, type))
            continue;
        if (LIKELY(rdb_can_decode(&loader->decoder, type)))
            read_key(loader, type);
        else
            read_foreign_key(loader, type);
        loader->attributes = NO_ATTRIBUTES;
        input->refused_bytes = 0;
    }
    store_waiting(loader);
    if (loader->version >= RDB_VERSION_CHECKSUMS)
        read_checksum(loader);
}

static void start(struct loader *loader, struct rdb_load *load, struct text *error) {
    struct keyspace *keyspace = load->keyspace;
    *loader = (struct loader){
        .host = {load->keeps_limit ? make_room : recover_room, report_progress},
        .load = load,
        .keyspace = keyspace,
        .decoder = {.input = {.memory = keyspace_memory(keyspace), .host = &loader->host, .error = error},
                    .keyspace = keyspace},
        .due_before_ms = load->keeps_due ? INT64_MIN : timeline_now(keyspace),
        .attributes = NO_ATTRIBUTES,
    };
}

static bool run(struct loader *loader) {
    struct rdb_input *input = &loader->decoder.input;
    timeline_hold(loader->keyspace, HOLD_FOR_LOADING, true);
    read_image(loader);
    timeline_hold(loader->keyspace, HOLD_FOR_LOADING, false);
    if (loader->foreign_keys && !input->failed)
        refuse_foreign(loader);
    text_free(&loader->foreign_names);
    loader->load->size_bytes = rdb_input_offset(input);
    loader->load->due_fields = loader->decoder.due_fields;
    rdb_string_free(input, &loader->key);
    rdb_decoder_close(&loader->decoder);
    if (!input->failed && loader->needed_bytes)
        return rdb_load_refuse(loader->keyspace, loader->needed_bytes, input->error);
    return !input->failed;
}

bool rdb_load_file(struct rdb_load *load, int fd, uint64_t size, struct text *error) {
    struct loader loader;
    start(&loader, load, error);
    if (load->feed)
        rdb_input_open_feed(&loader.decoder.input, load->feed);
    else
        rdb_input_open_file(&loader.decoder.input, fd, 0, size);
    return run(&loader) && (!load->feed || load->feed->end(load->feed, load->size_bytes, error));
}

bool rdb_load_bytes(struct rdb_load *load, struct slice bytes, struct text *error) {
    struct loader loader;
    start(&loader, load, error);
    rdb_input_open_bytes(&loader.decoder.input, bytes);
    return run(&loader);
}
