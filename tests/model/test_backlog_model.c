/* Readers of any pace get the stream's very bytes, through the ring, memory and the disk. */
#include <stdio.h>
#include <unistd.h>

#include "keyspace/room.h"
#include "memory/blob.h"
#include "persistence/disk.h"
#include "replication/backlog.h"
#include "runtime/lifecycle.h"
#include "support/testing.h"

enum {
    READERS = 3,
    OPERATIONS = 3000,
    PIECE_MAX_BYTES = 100 * KIB
};

struct follower {
    struct backlog_reader reader;
    int64_t taken;
};

struct world {
    struct instance *instance;
    struct disk *disk;
    struct random random;
    struct backlog backlog;
    struct follower followers[READERS];
    uint64_t transfers;
};

static char byte_at(int64_t offset) {
    return (char)((uint64_t)offset * 0x9e3779b97f4a7c15U >> 56);
}

static void count_transfer(void *context) {
    ((struct world *)context)->transfers++;
}

static void append(struct world *world) {
    struct memory *memory = world->instance->memory;
    size_t size = 1 + random_below(&world->random, random_below(&world->random, 8) ? 3000 : PIECE_MAX_BYTES);
    char *bytes = memory_allocate(memory, MEMORY_FIXED, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(backlog_offset(&world->backlog) + (int64_t)i);
    struct blob *blob = size >= BLOB_MIN_BYTES ? blob_from(memory, (struct slice){bytes, size}) : NULL;
    output_append(&world->backlog.fresh, blob ? blob_slice(blob) : (struct slice){bytes, size});
    backlog_note_fresh(&world->backlog);
    if (blob)
        blob_release(memory, blob);
    memory_free(memory, bytes);
}

static void take(struct world *world, struct follower *follower, size_t most_bytes) {
    struct iovec vectors[4];
    size_t size = 0, count = backlog_peek(&world->backlog, &follower->reader, vectors, COUNT_OF(vectors));
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < vectors[i].iov_len && size < most_bytes; at++, size++)
            CHECK(((char *)vectors[i].iov_base)[at] == byte_at(follower->taken++));
    }
    if (size)
        backlog_consume(&follower->reader, size);
    assert_int_equal(follower->taken + (int64_t)spool_size(follower->reader.spool), follower->reader.offset);
}

static void leave(struct follower *follower) {
    chain_remove(&follower->reader.link);
    spool_destroy(follower->reader.spool);
}

static void join(struct world *world, struct follower *follower) {
    struct backlog *backlog = &world->backlog;
    backlog_settle(backlog);
    follower->reader.spool = spool_create(world->instance, world->disk, count_transfer, world);
    follower->taken =
        backlog->start + (int64_t)random_below(&world->random, (uint64_t)(backlog->end - backlog->start) + 1);
    assert_false(backlog_attach(backlog, &follower->reader, backlog->start - 1));
    assert_false(backlog_attach(backlog, &follower->reader, backlog->end + 1));
    assert_true(backlog_attach(backlog, &follower->reader, follower->taken));
}

static void operate(struct world *world) {
    size_t which = random_below(&world->random, READERS);
    struct follower *follower = &world->followers[which];
    uint64_t roll = random_below(&world->random, 1000);
    if (roll < 400) {
        append(world);
    } else if (roll < 970) {
        take(world, follower, 1 + random_below(&world->random, (size_t)(8 * KIB) << 2 * which));
    } else if (roll < 994) {
        disk_finish_all(world->disk);
    } else if (roll < 997) {
        backlog_set_capacity(&world->backlog, 16 * KIB + random_below(&world->random, 200 * KIB));
    } else {
        leave(follower);
        join(world, follower);
    }
}

static void run_with(uint64_t seed) {
    struct world world = {.instance = instance_create(seed), .random = {seed}};
    world.disk = disk_create(world.instance->memory, world.instance->loop);
    room_set_limit(world.instance->keyspace, 1);
    backlog_init(&world.backlog, world.instance->memory);
    backlog_set_capacity(&world.backlog, 50000);
    for (size_t i = 0; i < READERS; i++)
        join(&world, &world.followers[i]);
    for (int i = 0; i < OPERATIONS; i++)
        operate(&world);
    for (struct follower *follower = world.followers; follower < world.followers + READERS; follower++) {
        while (follower->taken < backlog_offset(&world.backlog)) {
            disk_finish_all(world.disk);
            assert_int_equal(spool_error(follower->reader.spool), 0);
            take(&world, follower, SIZE_MAX);
        }
        leave(follower);
    }
    assert_true(world.transfers > 0);
    backlog_set_capacity(&world.backlog, 0);
    disk_destroy(world.disk);
    instance_destroy(world.instance);
}

static void test_readers_get_the_stream(void **state) {
    (void)state;
    assert_int_equal(chdir(P_tmpdir), 0);
    for (uint64_t seed = 1; seed <= 4; seed++)
        run_with(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_readers_get_the_stream)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
