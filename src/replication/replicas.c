#include "replication/replicas.h"

#include <inttypes.h>

#include "base/log.h"
#include "keyspace/database.h"
#include "persistence/disk.h"
#include "persistence/storage.h"
#include "replication/history.h"
#include "runtime/admission.h"

enum {
    SEND_VECTORS_MAX = 64,
    /* In one turn, so that a replica which catches up takes turns with clients. */
    FEED_MAX_BYTES = 2 * MIB,
    LEFT_WITH_CONNECTION_BYTES = 512,
};

static struct images *images_of(const struct replica *replica) {
    return persistence_images(replica->replication->persistence);
}

static void note(const struct replica *replica, enum log_level level, const char *what, const char *detail) {
    log_write(replica->client->instance->log, level, "Replica %s:%" PRId64 " %s%s", replica->address.host,
              replica->address.port, what, detail);
}

static void say(struct replica *replica, const char *format, ...) PRINTF_LIKE(2);
static void say(struct replica *replica, const char *format, ...) {
    struct text line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&line, format, arguments);
    va_end(arguments);
    output_append(replica->client->out, text_slice(&line));
    connection_send_soon(replica->client->connection);
    text_free(&line);
}

static void release(struct replica *replica) {
    images_cancel(images_of(replica), &replica->sink);
    chain_remove(&replica->link);
    chain_remove(&replica->reader.link);
    spool_destroy(replica->image);
    spool_destroy(replica->reader.spool);
    replica->image = replica->reader.spool = NULL;
    replica->client->spooled_bytes = 0;
    replica->stage = REPLICA_DROPPED;
}

static void drop(struct replica *replica, const char *reason) {
    note(replica, LOG_LEVEL_WARNING, "is dropped: ", reason);
    release(replica);
    connection_close(replica->client->connection);
}

struct replica *replica_of(struct replication *replication, struct client *client) {
    if (!client->replica) {
        client->replica = memory_allocate(client->instance->memory, MEMORY_FIXED, sizeof *client->replica);
        *client->replica = (struct replica){.replication = replication,
                                            .client = client,
                                            .kind = PEER_REDIS_7,
                                            .confirmed_offset = -1,
                                            .synced_offset = -1};
    }
    return client->replica;
}

void replica_forget(struct client *client) {
    struct replica *replica = client->replica;
    if (!replica)
        return;
    if (chain_is_linked(&replica->link))
        note(replica, LOG_LEVEL_NOTICE, "has gone", "");
    release(replica);
    memory_free(client->instance->memory, replica);
    client->replica = NULL;
}

static size_t peek(struct replica *replica, struct iovec vectors[SEND_VECTORS_MAX]) {
    if (replica->stage == REPLICA_GETS_IMAGE && (replica->reads_marks || replica->is_image_whole))
        return spool_peek(replica->image, vectors, SEND_VECTORS_MAX);
    if (replica->stage == REPLICA_ONLINE && !replica->lacked_command)
        return backlog_peek(&replica->replication->history.backlog, &replica->reader, vectors, SEND_VECTORS_MAX);
    return 0;
}

static void go_online(struct replica *replica) {
    replica->stage = REPLICA_ONLINE;
    note(replica, LOG_LEVEL_NOTICE, "is in sync", "");
}

static void end_transfer(struct replica *replica) {
    spool_destroy(replica->image);
    replica->image = NULL;
    replica->heard_us = replica->client->instance->monotonic_us;
    if (replica->wants_image_only) {
        release(replica);
        connection_close_after_replies(replica->client->connection);
    } else if (replica->reads_marks) {
        replica->stage = REPLICA_LOADS;
    } else {
        go_online(replica);
    }
}

static void consume(struct replica *replica, size_t size) {
    replica->replication->stats.output_bytes += size;
    replica->sent_us = replica->client->instance->monotonic_us;
    if (replica->stage == REPLICA_ONLINE) {
        backlog_consume(&replica->reader, size);
        return;
    }
    spool_consume(replica->image, size);
    if (!replica->is_image_whole)
        images_wake(images_of(replica));
    else if (!spool_size(replica->image))
        end_transfer(replica);
}

/* Bytes go from where they lie to the socket. When it is full, or the turn is used up, a few are left with the
   connection, which calls again once it has sent them. */
static void feed(void *context) {
    struct replica *replica = context;
    struct client *client = replica->client;
    struct iovec vectors[SEND_VECTORS_MAX];
    for (size_t left_bytes = FEED_MAX_BYTES, count;
         !output_size(client->out) && !connection_is_closing(client->connection) && (count = peek(replica, vectors));) {
        size_t size = left_bytes ? connection_write(client->connection, vectors, count, left_bytes) : 0;
        left_bytes -= size;
        if (!size) {
            size = MIN(vectors[0].iov_len, LEFT_WITH_CONNECTION_BYTES);
            output_append(client->out, (struct slice){vectors[0].iov_base, size});
            connection_send_soon(client->connection);
        }
        consume(replica, size);
    }
}

static void note_spooled(void *context) {
    struct replica *replica = context;
    if (replica->image)
        images_wake(images_of(replica));
}

static struct spool *create_spool(struct replica *replica) {
    return spool_create(replica->client->instance, replica->replication->replicas->disk, note_spooled, replica);
}

static void enlist(struct replica *replica, enum replica_stage stage) {
    struct client *client = replica->client;
    if (!replica->address.host[0]) {
        char address[CONNECTION_ADDRESS_SIZE];
        connection_peer_address(client->connection, address);
        const char *host = address + (address[0] == '[');
        memcpy(replica->address.host, host, (size_t)(strrchr(address, ':') - host) - (address[0] == '['));
    }
    replica->stage = stage;
    replica->heard_us = replica->sent_us = client->instance->monotonic_us;
    replica->reader.spool = create_spool(replica);
    client->flags |= CLIENT_REPLICA | CLIENT_REPLY_OFF;
    connection_make_stream(client->connection, feed, replica);
    chain_append(&replica->replication->replicas->list, &replica->link);
}

bool replica_continue(struct replica *replica, int64_t offset) {
    struct history *history = &replica->replication->history;
    if (!backlog_attach(&history->backlog, &replica->reader, offset))
        return false;
    enlist(replica, REPLICA_ONLINE);
    say(replica, "+CONTINUE%s%s\r\n", replica->takes_new_id ? " " : "", replica->takes_new_id ? history->id : "");
    note(replica, LOG_LEVEL_NOTICE, "goes on from the backlog", "");
    return true;
}

static struct replica *replica_of_sink(struct image_sink *sink) {
    return CONTAINER_OF(sink, struct replica, sink);
}

/* A client that only fetches a snapshot is sent no removals, so it gets the TTLs, be they in Ebb's own format. */
static bool omits_member_ttls(const struct replica *replica) {
    const struct keyspace *keyspace = replica->client->instance->keyspace;
    for (uint32_t db = 0; db < database_count(keyspace) && replica->kind != PEER_EBB && !replica->wants_image_only;
         db++) {
        if (database_has_timed_members(keyspace, db)) {
            note(replica, LOG_LEVEL_WARNING, "knows no TTLs of members: ",
                 "it gets the removals, and would keep those members for good if it became the primary");
            return true;
        }
    }
    return false;
}

static void begin_image(struct image_sink *sink, struct rdb_header *header) {
    struct replica *replica = replica_of_sink(sink);
    struct replication *replication = replica->replication;
    struct history *history = &replication->history;
    if (!replica->wants_image_only)
        CHECK(backlog_attach(&history->backlog, &replica->reader, replication_offset(replication)));
    if (!replication->instance->is_replica)
        history->db = EFFECT_ANY_DB;
    history_describe(replication, &header->position);
    header->omits_member_ttls = omits_member_ttls(replica);
    for (uint32_t db = 0; db < database_count(replication->instance->keyspace); db++)
        replica->got_field_ttls |= database_size(replication->instance->keyspace, db).hashes_with_deadlines > 0;
    if (!replica->is_old) {
        header->dialect = replica->is_valkey ? RDB_DIALECT_VALKEY : RDB_DIALECT_REDIS;
        say(replica, "+FULLRESYNC %s %" PRId64 "\r\n", history->id, replication_offset(replication));
    }
    if (replica->reads_marks) {
        history_draw_id(replica->mark);
        say(replica, "$EOF:%s\r\n", replica->mark);
    }
    replica->image = create_spool(replica);
    replica->stage = REPLICA_GETS_IMAGE;
    replica->sent_us = replication->instance->monotonic_us;
}

static void write_image(struct image_sink *sink, struct slice bytes) {
    struct replica *replica = replica_of_sink(sink);
    spool_append(replica->image, bytes);
    feed(replica);
}

/* The image goes at the replica's pace, and to the disk only if it has to: because the replica must be told its length
   first, or because clients would be kept waiting. */
static bool is_full(struct image_sink *sink) {
    struct replica *replica = replica_of_sink(sink);
    if (spool_has_room_in_memory(replica->image))
        return false;
    return (replica->reads_marks && !images_hold_writes(images_of(replica))) || spool_is_congested(replica->image);
}

static void end_image(struct image_sink *sink) {
    struct replica *replica = replica_of_sink(sink);
    replica->is_image_whole = true;
    replica->sent_us = replica->client->instance->monotonic_us;
    if (replica->reads_marks)
        spool_append(replica->image, slice_of(replica->mark));
    else
        say(replica, "$%" PRIu64 "\r\n", spool_size(replica->image));
}

static void fail_image(struct image_sink *sink, const char *cause) {
    struct replica *replica = replica_of_sink(sink);
    note(replica, LOG_LEVEL_WARNING, "is dropped, as its full sync failed: ", cause);
    connection_close(replica->client->connection);
}

void replica_start_over(struct replica *replica) {
    if (!replica->wants_image_only)
        history_open(replica->replication);
    enlist(replica, REPLICA_AWAITS_CUT);
    replica->sink = (struct image_sink){
        .begin = begin_image, .write = write_image, .is_full = is_full, .end = end_image, .fail = fail_image};
    note(replica, LOG_LEVEL_NOTICE, "gets a full sync", "");
    images_request(images_of(replica), &replica->sink);
}

void replica_confirm(struct replica *replica, int64_t offset, int64_t synced_offset) {
    if (replica->stage == REPLICA_LOADS)
        go_online(replica);
    if (replica->stage != REPLICA_ONLINE)
        return;
    replica->confirmed_offset = MAX(replica->confirmed_offset, offset);
    replica->synced_offset = synced_offset;
    replica->heard_us = replica->client->instance->monotonic_us;
    replica->replication->replicas->confirmed(replica->replication->waits);
}

bool replicas_are_congested(const struct replicas *replicas) {
    CHAIN_EACH (link, &replicas->list) {
        if (spool_is_congested(replica_at(link)->reader.spool))
            return true;
    }
    return false;
}

static enum verdict check_call(struct gate *gate, struct call *call) {
    struct replicas *replicas = CONTAINER_OF(gate, struct replicas, gate);
    if (!storage_call_may_write(call) || !replicas_are_congested(replicas))
        return VERDICT_PASS;
    replicas->has_postponed = true;
    return VERDICT_POSTPONE;
}

/* The gate stands while any replica is behind the ring, and costs nothing otherwise. */
static void update_gate(struct replicas *replicas, bool is_any_spooled) {
    struct instance *instance = replicas->replication->instance;
    if (replicas->has_postponed && !replicas_are_congested(replicas)) {
        replicas->has_postponed = false;
        client_retry_postponed(instance);
    }
    if (!is_any_spooled)
        admission_remove_gate(&replicas->gate);
    else if (!chain_is_linked(&replicas->gate.link))
        admission_add_gate(instance, &replicas->gate);
}

static bool survives_failure_of(struct replica *replica, const struct spool *spool) {
    if (LIKELY(!spool || !spool_error(spool)))
        return true;
    if (!spool_is_broken(spool) &&
        (spool_has_room_in_memory(spool) || instance_spare_buffer_bytes(replica->client->instance)))
        return true;
    struct text reason = {0};
    text_printf(&reason, "what waits for it fits neither in memory nor on disk: %s", strerror(spool_error(spool)));
    drop(replica, reason.data);
    text_free(&reason);
    return false;
}

static void drop_for_lack(struct replica *replica) {
    struct text reason = {0};
    text_printf(&reason, "it does not know '%s' as it was used, so it needs a full sync", replica->lacked_command);
    drop(replica, reason.data);
    text_free(&reason);
}

void replicas_feed(struct replicas *replicas) {
    bool is_any_spooled = false;
    CHAIN_EACH (link, &replicas->list) {
        struct replica *replica = replica_at(link);
        if (UNLIKELY(replica->lacked_command))
            drop_for_lack(replica);
        else
            feed(replica);
        if (replica->stage == REPLICA_DROPPED || !survives_failure_of(replica, replica->reader.spool) ||
            !survives_failure_of(replica, replica->image))
            continue;
        replica->client->spooled_bytes = spool_size(replica->reader.spool);
        is_any_spooled |= replica->client->spooled_bytes > 0;
    }
    update_gate(replicas, is_any_spooled);
}

static void attend(struct replica *replica) {
    const struct replication *replication = replica->replication;
    int64_t timeout_s = replication->settings.timeout_s, now_us = replication->instance->monotonic_us;
    bool awaits_image = replica->stage == REPLICA_AWAITS_CUT ||
                        (replica->stage == REPLICA_GETS_IMAGE && !replica->reads_marks && !replica->is_image_whole);
    if (replica->client->spooled_bytes)
        connection_report_backlog(replica->client->connection);
    /* One that loads sends bare newlines, which are no requests. */
    if (replica->stage == REPLICA_LOADS || replica->confirmed_offset < 0)
        replica->heard_us = MAX(replica->heard_us, now_us - connection_silence_ms(replica->client->connection) * 1000);
    if (awaits_image) {
        if (seconds_since(replication, replica->sent_us) >= 1) {
            say(replica, "\n");
            replica->sent_us = now_us;
        }
    } else if (replica->stage == REPLICA_GETS_IMAGE) {
        if (output_size(replica->client->out) && seconds_since(replication, replica->sent_us) > timeout_s)
            drop(replica, "it has read nothing of its image for repl-timeout");
    } else if (!replica->is_old && seconds_since(replication, replica->heard_us) > timeout_s) {
        drop(replica, "it has been silent for repl-timeout");
    }
}

void replicas_tick(struct replicas *replicas) {
    struct replication *replication = replicas->replication;
    const struct replication_settings *settings = &replication->settings;
    int64_t now_us = replication->instance->monotonic_us;
    CHAIN_EACH (link, &replicas->list)
        attend(replica_at(link));
    if (!chain_is_empty(&replicas->list) || replication->instance->is_replica || !history_is_open(replication))
        replicas->attended_us = now_us;
    if (settings->backlog_ttl_s && seconds_since(replication, replicas->attended_us) > settings->backlog_ttl_s)
        history_close(replication);
    if (seconds_since(replication, replicas->pinged_us) < settings->ping_period_s)
        return;
    replicas->pinged_us = now_us;
    if (!replication->instance->is_replica && !chain_is_empty(&replication->history.backlog.readers))
        history_signal(replication, &SLICE("PING"), 1);
}

void replicas_drop_all(struct replicas *replicas, const char *reason) {
    CHAIN_EACH (link, &replicas->list)
        drop(replica_at(link), reason);
}

size_t replicas_count(const struct replicas *replicas) {
    size_t count = 0;
    CHAIN_EACH (link, &replicas->list)
        count++;
    return count;
}

int64_t replicas_count_reached(const struct replicas *replicas, int64_t offset) {
    int64_t count = 0;
    CHAIN_EACH (link, &replicas->list)
        count += replica_at(link)->stage == REPLICA_ONLINE && replica_at(link)->confirmed_offset >= offset;
    return count;
}

int64_t replicas_count_synced(const struct replicas *replicas, int64_t offset) {
    int64_t count = 0;
    CHAIN_EACH (link, &replicas->list)
        count += replica_at(link)->synced_offset >= offset;
    return count;
}

int64_t replicas_count_good(const struct replicas *replicas) {
    const struct replication *replication = replicas->replication;
    int64_t count = 0;
    CHAIN_EACH (link, &replicas->list) {
        const struct replica *replica = replica_at(link);
        count += replica->stage == REPLICA_ONLINE &&
                 seconds_since(replication, replica->heard_us) <= replication->settings.max_lag_s;
    }
    return count;
}

struct replicas *replicas_create(struct replication *replication, void (*confirmed)(struct waits *waits)) {
    struct instance *instance = replication->instance;
    struct replicas *replicas = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *replicas);
    *replicas = (struct replicas){.replication = replication,
                                  .confirmed = confirmed,
                                  .disk = disk_create(instance->memory, instance->loop),
                                  .gate = {.place = GATE_REPLICAS, .check = check_call},
                                  .pinged_us = instance->monotonic_us,
                                  .attended_us = instance->monotonic_us};
    chain_init(&replicas->list);
    return replicas;
}

void replicas_destroy(struct replicas *replicas) {
    admission_remove_gate(&replicas->gate);
    disk_destroy(replicas->disk);
    memory_free(replicas->replication->instance->memory, replicas);
}
