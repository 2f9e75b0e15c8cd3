#include "archive.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clocks.h"
#include "comparison.h"
#include "persistence/files.h"
#include "persistence/persistence.h"
#include "persistence/rdb/load.h"
#include "runtime/lifecycle.h"
#include "traffic.h"

enum {
    RECOVERY_TICKS = 1000,
    STEPS_PER_TICK = 100,
    STEPS_ON_FULL_DISK = 100
};

struct cut {
    int64_t number;
    struct model *model;
};

struct archive {
    struct position_source source;
    struct simulation *simulation;
    struct cut saved, saving;
};

/* The file must be whole, and hold either the last save that was seen to succeed or the one after it. */
static void check_snapshot(struct archive *archive) {
    if (access("dump.rdb", F_OK) != 0) {
        REQUIRE(!archive->saved.model, "The snapshot is gone");
        return;
    }
    struct node reader;
    node_open(&reader);
    struct rdb_load load = {.keyspace = reader.keyspace, .keeps_due = true};
    struct text error = {0};
    uint64_t size;
    int fd = files_open_to_read(AT_FDCWD, "dump.rdb", &size, &error);
    REQUIRE(fd >= 0 && rdb_load_file(&load, fd, size, &error), "The snapshot does not load: %s", error.data);
    close(fd);
    if (archive->saving.model && load.position.offset == archive->saving.number) {
        model_destroy(archive->saved.model);
        archive->saved = archive->saving;
        archive->saving.model = NULL;
        archive->simulation->tallies[TALLY_SAVES]++;
    }
    REQUIRE(archive->saved.model && load.position.offset == archive->saved.number, "The snapshot is of another cut");
    compare_all(&(struct comparison){reader.keyspace, archive->saved.model, "the snapshot", 0});
    node_close(&reader);
}

/* Each snapshot is numbered by its offset in the replication stream. */
static void note_cut(struct position_source *source, struct rdb_position *position) {
    struct archive *archive = CONTAINER_OF(source, struct archive, source);
    check_snapshot(archive);
    model_destroy(archive->saving.model);
    archive->saving = (struct cut){archive->saving.number + 1, model_copy(archive->simulation->model)};
    *position = (struct rdb_position){.offset = archive->saving.number};
    memset(position->id, 'a', RDB_REPLICATION_ID_LENGTH);
}

struct archive *archive_create(struct simulation *simulation) {
    static const char *const policies[] = {"everysec", "everysec", "always", "no"};
    struct archive *archive = malloc(sizeof *archive);
    *archive = (struct archive){.source.describe = note_cut, .simulation = simulation};
    struct node *primary = &simulation->primary;
    node_set(primary, "appendfsync", policies[simulation_below(simulation, COUNT_OF(policies))]);
    node_set(primary, "auto-aof-rewrite-min-size", "4mb");
    persistence_set_position_source(primary->persistence, &archive->source);
    node_start(primary);
    return archive;
}

void archive_stir(struct archive *archive) {
    static const char *const commands[] = {"BGSAVE", "BGSAVE", "BGSAVE CANCEL", "BGREWRITEAOF"};
    struct simulation *simulation = archive->simulation;
    if (simulation_one_in(simulation, 3))
        simulation->machine->disk = simulation_one_in(simulation, 3) ? DISK_SYNC_FAILS : DISK_FULL;
    if (simulation_one_in(simulation, 2))
        node_call(&simulation->primary, "%s", commands[simulation_below(simulation, COUNT_OF(commands))]);
}

/* Rewrites replace what earlier failures did to the log, so there is one more just before it is read. */
static void fill_disk(struct simulation *simulation) {
    simulation->machine->disk = DISK_FULL;
    for (size_t i = 0; i < STEPS_ON_FULL_DISK; i++) {
        traffic_send(simulation->traffic);
        node_end_turn(&simulation->primary);
    }
}

void archive_shut_down(struct archive *archive) {
    struct simulation *simulation = archive->simulation;
    struct node *primary = &simulation->primary;
    fill_disk(simulation);
    simulation->machine->disk = DISK_HEALTHY;
    /* Half of the runs stop at once, in whatever state the log is. */
    for (size_t ticks = simulation_one_in(simulation, 2); ticks; ticks++) {
        struct reply reply = node_call(primary, "DEL absent");
        if (slice_equal(reply.rest, SLICE(":0\r\n")))
            break;
        REQUIRE(ticks < RECOVERY_TICKS, "Writes are still refused long after the disk has healed");
        clocks_advance(simulation, 100);
        node_tick(primary);
        for (size_t i = 0; i < STEPS_PER_TICK; i++) {
            node_step(primary);
            node_end_turn(primary);
        }
    }
    REQUIRE(instance_shut_down(primary->instance, SHUTDOWN_NOSAVE), "The log cannot be made durable on a healthy disk");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind;
    return walk->level ? remove(path) : 0;
}

void archive_remove_files(void) {
    CHECK(nftw(".", remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

void archive_restart_and_destroy(struct archive *archive) {
    struct simulation *simulation = archive->simulation;
    check_snapshot(archive);
    struct node restarted;
    node_open(&restarted);
    node_start(&restarted);
    model_expire(simulation->model);
    compare_all(&(struct comparison){restarted.keyspace, simulation->model, "the server restarted from its log", 0});
    node_close(&restarted);
    simulation->tallies[TALLY_RESTARTS]++;
    simulation->tallies[TALLY_DISK_FAILURES] += simulation->machine->disk_failures;
    archive_remove_files();
    model_destroy(archive->saved.model);
    model_destroy(archive->saving.model);
    free(archive);
}
