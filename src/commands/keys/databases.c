/* The commands that list, count, empty and swap databases. */
#include "commands/common/scanning.h"
#include "commands/installers.h"
#include "commands/keys/key_names.h"
#include "commands/keys/keys.h"
#include "keyspace/database.h"
#include "runtime/rights.h"
#include "types/value.h"

enum {
    /* Bounds the work of one SCAN where most keys are due. */
    SCAN_STEPS_PER_KEY = 10,
    /* The cursors of the index are multiples of this. Without that factor they fit the 14 digits that Lua prints. */
    CURSOR_UNIT = 4,
    /* How many keys RANDOMKEY draws for a user who may see only some. */
    RANDOM_KEY_DRAWS = 1000,
};

static void run_keys(struct call *call) {
    if (call_check_patterns(call, call->argv + 1, 1))
        key_names_reply(call, call->argv[1]);
}

struct scan_page {
    struct scan scan;
    size_t visited;
};

static bool may_see(const struct call *call, const struct object *object) {
    return rights_allow_key(call->client, call->client->db, object_key(object), RIGHT_ANY);
}

static bool is_wanted(void *context, const struct object *object) {
    const struct scan *scan = &((struct scan_page *)context)->scan;
    return (!scan->type.data || slice_is(scan->type, value_type_name(object_type(object)))) &&
           scan_matches(scan, object_key(object)) && may_see(scan->call, object);
}

static void add_if_wanted(void *context, const struct object *object) {
    struct scan_page *keys = context;
    keys->visited++;
    if (is_wanted(keys, object))
        scan_add(&keys->scan, object_key(object));
}

/* Tools go through all of Redis's types, so "stream" is known, and matches nothing. */
static bool check_type(struct call *call, struct slice name) {
    bool is_known = !name.data || slice_is(name, "stream");
    for (enum object_type type = 0; type < TYPE_COUNT; type++)
        is_known = is_known || slice_is(name, value_type_name(type));
    if (!is_known)
        call_error(call, "ERR unknown type name '%.*s'", CALL_SHOWN(name));
    return is_known;
}

static void run_scan(struct call *call) {
    struct scan_page keys = {0};
    struct scan *scan = &keys.scan;
    if (!scan_parse_cursor(call, call->argv[1], scan) || !scan_parse_options(scan, 2, SCAN_ALLOWS_TYPE) ||
        !check_type(call, scan->type))
        return;
    scan_begin(scan);
    uint64_t cursor = MIN(scan->cursor, UINT64_MAX / CURSOR_UNIT) * CURSOR_UNIT;
    size_t steps_left = scan->count * SCAN_STEPS_PER_KEY;
    do
        cursor = database_scan_and_expire(call->keyspace, call->client->db, cursor, add_if_wanted, is_wanted, &keys);
    while (cursor && keys.visited < scan->count && --steps_left);
    scan_end(scan, cursor / CURSOR_UNIT);
}

static void run_randomkey(struct call *call) {
    const struct object *object = database_random_key(call->keyspace, call->client->db);
    for (int draws = 1; object && !may_see(call, object); draws++)
        object = draws < RANDOM_KEY_DRAWS ? database_random_key(call->keyspace, call->client->db) : NULL;
    if (object)
        reply_bulk(call->out, object_key(object));
    else
        reply_null(call->out);
}

static void run_dbsize(struct call *call) {
    reply_integer(call->out, (int64_t)database_size(call->keyspace, call->client->db).keys);
}

static void flush(struct call *call, uint32_t first_db, uint32_t count, bool is_all) {
    if (call->argc > 2 || (call->argc == 2 && !slice_is(call->argv[1], "sync") && !slice_is(call->argv[1], "async"))) {
        call_syntax_error(call);
        return;
    }
    call->instance->execution->has_flushed_all |= is_all;
    for (uint32_t db = first_db; db < first_db + count; db++) {
        call_count_changes(call, database_size(call->keyspace, db).keys);
        database_flush(call->keyspace, db);
    }
    /* Even if nothing was here, a writable replica may have keys of its own. */
    call->changed = true;
    reply_ok(call->out);
}

static void run_flushdb(struct call *call) {
    flush(call, call->client->db, 1, false);
}

static void run_flushall(struct call *call) {
    flush(call, 0, database_count(call->keyspace), true);
}

static void run_swapdb(struct call *call) {
    int64_t number;
    uint32_t first, second;
    if (call_refuse_in_cluster(call, "SWAPDB is") ||
        !call_integer_between(call, call->argv[1], INT32_MIN, INT32_MAX, &number, "ERR invalid first DB index") ||
        !call_integer_between(call, call->argv[2], INT32_MIN, INT32_MAX, &number, "ERR invalid second DB index") ||
        !call_database(call, call->argv[1], &first) || !call_database(call, call->argv[2], &second))
        return;
    if (first != second)
        database_swap(call->keyspace, first, second);
    call_count_changes(call, 1);
    reply_ok(call->out);
}

static const struct command_row listing_rows[] = {
    {"keys", run_keys, 2, COMMAND_READONLY | ALSO_IN(CATEGORY_DANGEROUS), NO_KEYS, "pattern",
     "Returns all keys that match a pattern, in one go."},
    {"scan", run_scan, -2, COMMAND_READONLY, NO_KEYS, "cursor [MATCH pattern] [COUNT count] [TYPE type]",
     "Returns some keys, and the cursor for the next ones."},
    {"randomkey", run_randomkey, 1, COMMAND_READONLY, NO_KEYS, "", "Returns a random key."},
};

static const struct command_row database_rows[] = {
    {"dbsize", run_dbsize, 1, COMMAND_READONLY | COMMAND_FAST | ALSO_IN(CATEGORY_KEYSPACE), NO_KEYS, "",
     "Counts the keys in the database."},
    {"flushdb", run_flushdb, -1, COMMAND_WRITE | ALSO_IN(CATEGORY_KEYSPACE | CATEGORY_DANGEROUS), NO_KEYS,
     "[ASYNC|SYNC]", "Empties the database. Its memory is freed in the background."},
    {"flushall", run_flushall, -1,
     COMMAND_WRITE | CONCERNS(SUBJECT_EVERY_DATABASE) | ALSO_IN(CATEGORY_KEYSPACE | CATEGORY_DANGEROUS), NO_KEYS,
     "[ASYNC|SYNC]", "Empties all databases. Their memory is freed in the background."},
    {"swapdb", run_swapdb, 3,
     COMMAND_WRITE | CONCERNS(SUBJECT_TWO_DATABASES) | COMMAND_FAST | ALSO_IN(CATEGORY_KEYSPACE | CATEGORY_DANGEROUS),
     NO_KEYS, "index1 index2", "Swaps two databases."},
};

void keys_install_databases(struct instance *instance) {
    command_table_add(instance->commands, "generic", listing_rows, COUNT_OF(listing_rows), NULL);
    command_table_add(instance->commands, "server", database_rows, COUNT_OF(database_rows), NULL);
}
