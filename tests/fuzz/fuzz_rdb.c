/* An RDB image, or else a payload of RESTORE, without its checksum. What loads must survive DUMP and RESTORE. */
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/support/target.h"
#include "keyspace/database.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "persistence/files.h"
#include "persistence/rdb/decode.h"
#include "persistence/rdb/encode.h"
#include "persistence/rdb/format.h"
#include "persistence/rdb/load.h"
#include "server/digest.h"

#define NOW_MS INT64_C(1800000000000)

enum {
    LIMIT_BYTES = 16 * MIB
};

static bool is_affordable(struct rdb_host *host, size_t bytes) {
    (void)host;
    return bytes < LIMIT_BYTES;
}

static struct object *restore(struct keyspace *keyspace, struct slice payload, bool verify) {
    struct slice body;
    unsigned version;
    if (!rdb_payload_open(payload, verify, &body, &version))
        return NULL;
    struct text error = {0};
    struct rdb_host host = {.make_room = is_affordable};
    struct rdb_decoder decoder = {.input = {.memory = keyspace_memory(keyspace), .host = &host, .error = &error},
                                  .keyspace = keyspace,
                                  .is_valkey = version >= RDB_VERSION_VALKEY,
                                  .due_before_ms = INT64_MIN};
    rdb_input_open_bytes(&decoder.input, body);
    struct object *object = rdb_decode_payload(&decoder, SLICE("key"), NO_DEADLINE);
    rdb_decoder_close(&decoder);
    text_free(&error);
    return object;
}

static void check_round_trip(void *keyspace, const struct object *object) {
    for (int dialect = RDB_DIALECT_REDIS; dialect <= RDB_DIALECT_VALKEY; dialect++) {
        struct rdb_encoder encoder = {.keyspace = keyspace, .dialect = dialect, .compress = dialect};
        struct buffer payload = {.memory = keyspace_memory(keyspace)};
        rdb_encode_payload(&encoder, &payload, object);
        struct object *copy = restore(keyspace, buffer_slice(&payload), true);
        CHECK(copy);
        struct digest before = digest_of_value(keyspace, object), after = digest_of_value(keyspace, copy);
        /* A payload holds no deadline of the key. */
        CHECK(object_deadline(object) != NO_DEADLINE || memcmp(&before, &after, sizeof before) == 0);
        keyspace_discard(keyspace, copy);
        buffer_free(&payload);
    }
}

static void load_image(struct keyspace *keyspace, struct slice image) {
    struct text error = {0};
    struct rdb_load load = {.keyspace = keyspace,
                            .keeps_due = image.length % 2,
                            .keeps_limit = true,
                            .skips_foreign = image.length % 5,
                            .ignores_checksum = true};
    int fd = memfd_create("image", MFD_CLOEXEC);
    CHECK(fd >= 0 && files_write(fd, image));
    CHECK(rdb_load_file(&load, fd, image.length, &error) || error.length);
    close(fd);
    text_free(&error);
}

static void load_payload(struct keyspace *keyspace, struct slice payload) {
    struct object *object = restore(keyspace, payload, false);
    struct entry entry;
    keyspace_find(keyspace, 0, SLICE("key"), FIND_QUIETLY, &entry);
    if (object)
        keyspace_store(keyspace, &entry, object);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct memory *memory;
    memory = memory ? memory : memory_create();
    struct keyspace *keyspace = keyspace_create(memory, 1);
    timeline_set(keyspace, NOW_MS, 0);
    room_set_limit(keyspace, LIMIT_BYTES);
    struct slice input = target_input(data, size);
    (rdb_has_magic(input) ? load_image : load_payload)(keyspace, input);
    for (uint64_t cursor = 0; (cursor = database_scan(keyspace, 0, cursor, check_round_trip, keyspace));)
        continue;
    while (keyspace_upkeep_step(keyspace))
        continue;
    keyspace_destroy(keyspace);
    for (size_t kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        CHECK(memory_usage(memory)->block_bytes[kind] == 0);
    return 0;
}
