/*
 * A transfer goes in rounds. It logs in and selects the database, sends a RESTORE for each key, reads the replies, and
 * deletes the keys that were taken. Writes that name a key wait meanwhile, but it can still change: it may expire, be
 * flushed, or be written by a script that did not declare it. Such a key is sent again in another round, or deleted on
 * the other side, so that no acknowledged write is lost and nothing comes back.
 *
 * An Ebb target reports to its own expiry streams whatever is due in a key that it takes. So what expires here once the
 * key has been sent is withheld from ours, and reported only if the key turns out to stay.
 */
#include "cluster/transfers.h"

#include "base/number.h"
#include "cluster/request_keys.h"
#include "cluster/restore_writer.h"
#include "cluster/targets.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/rules/departures.h"
#include "memory/name_map.h"
#include "replication/control.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"

enum {
    QUEUE_BYTES = 128 * KIB,
    STEP_BYTES = 16 * KIB,
    KEYS_PER_STEP = 32,
    ROUNDS_MAX = 8,
    REPLY_MAX_BYTES = 64 * KIB,
    SHOWN_REPLY_BYTES = 256,
};

#define WHOLESALE_CHANGES (CHANGE_FLUSHING | CHANGE_SWAPPING | CHANGE_DROPPING)

struct moved_key {
    struct key_transfer *transfer;
    struct slice name;
    struct name_entry *hold;
    unsigned awaited_replies;
    bool is_wanted;      /* in this round */
    bool is_there;       /* the target has taken some version of it */
    bool is_taken;       /* it has taken that of this round */
    bool was_sent;       /* it existed when its turn came */
    bool target_reports; /* what expires in it, if it takes the key */
    bool has_changed;
    unsigned expiry_events; /* how many of its next events only tell of an expiry that the target has too */
    struct buffer withheld; /* entries for expiry streams */
};

struct key_transfer {
    struct chain link;
    struct transfers *transfers;
    struct transfer_order order;
    struct client *client; /* NULL once it has gone */
    struct call *call;     /* if the server waits */
    struct command *command;
    struct request *request;
    struct suspension suspension;
    struct timer timer;
    struct migration_target *target;
    struct restore_writer writer;
    uint32_t db;
    bool was_replica, is_silent, needs_kind, needs_round, has_connected, has_heard, has_ended;
    unsigned round, opening_replies;
    struct text error;
    size_t next_to_send, next_to_hear, next_to_settle, key_count;
    struct moved_key keys[];
};

struct transfers {
    struct instance *instance;
    struct replication *replication;
    struct chain running, idle_targets;
    struct name_map held; /* keys of any database, to their struct moved_key */
    struct gate gate;
    struct feed_listener listener;
    struct departure_transit transit;
    bool has_postponed;
};

static struct moved_key *find_held(const struct transfers *transfers, uint32_t db, struct slice key) {
    const struct name_entry *entry = transfers->held.count ? name_map_find(&transfers->held, key) : NULL;
    struct moved_key *moved = entry ? entry->value : NULL;
    return moved && moved->transfer->db == db ? moved : NULL;
}

bool transfers_hold_key(const struct transfers *transfers, uint32_t db, struct slice key) {
    return find_held(transfers, db, key);
}

static bool may_use(void *context, struct slice key, unsigned flags) {
    const struct name_entry *entry = name_map_find(context, key);
    if (!entry)
        return true;
    /* Reads too can change a key, if it has a sliding TTL. */
    return !(flags & KEY_ANY_WRITE) && ((const struct moved_key *)entry->value)->transfer->round < 2;
}

static enum verdict check(struct gate *gate, struct call *call) {
    struct transfers *transfers = CONTAINER_OF(gate, struct transfers, gate);
    if (request_keys_each(call, may_use, &transfers->held))
        return VERDICT_PASS;
    transfers->has_postponed = true;
    return VERDICT_POSTPONE;
}

static void notify(struct feed_listener *listener, const struct change *change) {
    struct transfers *transfers = CONTAINER_OF(listener, struct transfers, listener);
    if (change->class & WHOLESALE_CHANGES) {
        for (struct name_entry *entry = NULL; (entry = name_map_next(&transfers->held, entry));)
            ((struct moved_key *)entry->value)->has_changed = true;
        return;
    }
    struct moved_key *key = find_held(transfers, change->db, change->key);
    if (!key)
        return;
    /* Elements expire on the other side by themselves. An event of their type follows, and "del" after the last. */
    if (change->class == CHANGE_FIELD_EXPIRED)
        key->expiry_events = change->field.data ? 1 : 2;
    else if (key->expiry_events)
        key->expiry_events--;
    else
        key->has_changed = true;
}

static bool has_key(struct departure_transit *transit, uint32_t db, struct slice key) {
    return find_held(CONTAINER_OF(transit, struct transfers, transit), db, key);
}

static struct buffer *withhold(struct departure_transit *transit, const struct departure *departure) {
    struct transfers *transfers = CONTAINER_OF(transit, struct transfers, transit);
    struct moved_key *key = find_held(transfers, departure->db, object_key(departure->object));
    /* A script can expire a key ahead of its deadline, of which the target knows nothing. */
    bool is_due = departure->reason == DEPARTURE_EXPIRED &&
                  object_deadline(departure->object) < timeline_due_before(transfers->instance->keyspace);
    if (!key || !key->target_reports || key->has_changed || !(is_due || departure->element))
        return NULL;
    if (is_due)
        key->expiry_events = 1;
    return &key->withheld;
}

static void update_hooks(struct transfers *transfers) {
    const unsigned classes = CHANGE_ANY_WRITE | CHANGE_FIELD_EXPIRED | WHOLESALE_CHANGES;
    feed_listen(transfers->instance->keyspace, &transfers->listener, transfers->held.count ? classes : 0);
    departures_set_transit(transfers->instance->keyspace, transfers->held.count ? &transfers->transit : NULL);
    if (transfers->held.count) {
        admission_add_gate(transfers->instance, &transfers->gate);
    } else {
        admission_remove_gate(&transfers->gate);
        name_map_clear(&transfers->held);
    }
}

static void release(struct moved_key *key) {
    if (key->hold)
        name_map_remove(&key->transfer->transfers->held, key->hold);
    key->hold = NULL;
    key->is_wanted = false;
    buffer_free(&key->withheld);
}

/* The first error is the one that the client gets. */
static void PRINTF_LIKE(2) note_error(struct key_transfer *transfer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!transfer->error.length)
        text_vprintf(&transfer->error, format, arguments);
    va_end(arguments);
}

static void answer(struct key_transfer *transfer) {
    struct call own, *call = transfer->call ? transfer->call : &own;
    if (!transfer->call) {
        dispatch_prepare(call, transfer->client, transfer->command, transfer->request->argv, transfer->request->argc);
        transfer->command->failed_calls += transfer->error.length > 0;
        connection_send_soon(transfer->client->connection);
        client_resume(transfer->client);
    }
    if (transfer->is_silent)
        return;
    if (transfer->error.length)
        call_error(call, "%s", transfer->error.data);
    else
        reply_ok(call->out);
}

static void free_transfer(struct key_transfer *transfer) {
    struct transfers *transfers = transfer->transfers;
    struct instance *instance = transfers->instance;
    for (size_t i = 0; i < transfer->key_count; i++)
        release(&transfer->keys[i]);
    update_hooks(transfers);
    if (transfers->has_postponed)
        client_retry_postponed(instance);
    transfers->has_postponed = false;
    restore_writer_abandon(&transfer->writer);
    if (transfer->target)
        target_close(transfer->target);
    loop_stop_timer(instance->loop, &transfer->timer);
    chain_remove(&transfer->link);
    text_free(&transfer->error);
    request_free(instance->memory, transfer->request);
    memory_free(instance->memory, transfer);
}

/* What has been taken so far is still settled, by the next steps. */
static void hang_up(struct key_transfer *transfer) {
    restore_writer_abandon(&transfer->writer);
    if (transfer->target)
        target_close(transfer->target);
    transfer->target = NULL;
    transfer->opening_replies = 0;
    transfer->next_to_send = transfer->next_to_hear = transfer->key_count;
}

static void fail_on_network(struct key_transfer *transfer, bool has_connected) {
    if (!has_connected)
        note_error(transfer, "IOERR error or timeout connecting to the client");
    else
        note_error(transfer, "IOERR error or timeout %s to target instance",
                   transfer->next_to_send < transfer->key_count && !transfer->opening_replies ? "writing" : "reading");
    hang_up(transfer);
}

static void time_out(struct timer *timer) {
    struct key_transfer *transfer = CONTAINER_OF(timer, struct key_transfer, timer);
    if (transfer->target)
        fail_on_network(transfer, peer_socket_is_open(&transfer->target->socket));
}

static void note_progress(struct key_transfer *transfer) {
    loop_start_timer(transfer->transfers->instance->loop, &transfer->timer, transfer->order.timeout_ms);
}

static void write_words(struct output *to, struct slice first, const struct slice *rest, size_t count) {
    reply_array(to, 1 + count);
    reply_bulk(to, first);
    for (size_t i = 0; i < count; i++)
        reply_bulk(to, rest[i]);
}

/* No key goes before these have been answered, or a failed SELECT would put it in the wrong database. */
static void write_opening(struct key_transfer *transfer) {
    const struct transfer_order *order = &transfer->order;
    struct migration_target *target = transfer->target;
    struct output *to = &target->socket.output;
    char digits[NUMBER_INTEGER_SIZE];
    struct slice db = number_format_integer(digits, order->target_db);
    bool selects = target->db != order->target_db;
    transfer->needs_kind &= target->kind == TARGET_UNASKED;
    if (order->credential_count)
        write_words(to, SLICE("AUTH"), transfer->request->argv + order->first_credential, order->credential_count);
    if (selects)
        write_words(to, SLICE("SELECT"), &db, 1);
    if (transfer->needs_kind)
        write_words(to, SLICE("INFO"), &SLICE("server"), 1);
    transfer->opening_replies = (unsigned)(order->credential_count > 0) + selects + transfer->needs_kind;
    target->has_logged_in |= order->credential_count > 0;
    target->db = order->target_db;
    peer_socket_flush(&target->socket);
}

static void hear_reply(struct key_transfer *transfer, struct slice line, struct slice bulk) {
    bool is_error = line.data[0] != '+' && line.data[0] != ':';
    if (transfer->opening_replies == 1 && transfer->needs_kind) {
        transfer->target->kind = target_kind_of(bulk);
        transfer->opening_replies = 0;
        return;
    }
    if (is_error)
        note_error(transfer, "ERR Target instance replied with error: %.*s",
                   (int)MIN(line.length - 1, SHOWN_REPLY_BYTES), line.data + 1);
    if (transfer->opening_replies) {
        transfer->opening_replies--;
        if (is_error)
            hang_up(transfer);
        return;
    }
    struct moved_key *key = &transfer->keys[transfer->next_to_hear];
    key->is_taken = --key->awaited_replies == 0 && !is_error;
    key->is_there |= key->is_taken;
}

static bool awaits_reply(struct key_transfer *transfer) {
    while (transfer->next_to_hear < transfer->next_to_send && !transfer->keys[transfer->next_to_hear].awaited_replies)
        transfer->next_to_hear++;
    return transfer->opening_replies || transfer->next_to_hear < transfer->next_to_send;
}

/* The size of the reply at the start of `input`, or 0 if it is not whole. */
static size_t parse_reply(struct slice input, struct slice *line, struct slice *bulk) {
    const char *end = memmem(input.data, input.length, "\r\n", 2);
    if (!end || end == input.data)
        return 0;
    int64_t length;
    *line = (struct slice){input.data, (size_t)(end - input.data)};
    *bulk = SLICE("");
    if (input.data[0] != '$' || !number_parse_integer((struct slice){line->data + 1, line->length - 1}, &length) ||
        length < 0)
        return line->length + 2;
    *bulk = (struct slice){end + 2, (size_t)length};
    return bulk->length < input.length && line->length + bulk->length + 4 <= input.length
               ? line->length + bulk->length + 4
               : 0;
}

static void progressed(struct peer_socket *socket) {
    struct key_transfer *transfer = CONTAINER_OF(socket, struct migration_target, socket)->user;
    struct slice rest = buffer_slice(&socket->input), line, bulk;
    transfer->has_connected = true;
    transfer->has_heard |= rest.length > 0;
    note_progress(transfer);
    for (size_t size; transfer->target && awaits_reply(transfer) && (size = parse_reply(rest, &line, &bulk));) {
        rest = (struct slice){rest.data + size, rest.length - size};
        hear_reply(transfer, line, bulk);
    }
    if (transfer->target && rest.length > REPLY_MAX_BYTES)
        fail_on_network(transfer, true);
    else if (transfer->target)
        peer_socket_consume(socket, socket->input.length - rest.length);
}

static void connect_target(struct key_transfer *transfer);

/* The other side may have closed a connection while it was kept. */
static void failed(struct peer_socket *socket, const char *cause) {
    (void)cause;
    struct key_transfer *transfer = CONTAINER_OF(socket, struct migration_target, socket)->user;
    if (!transfer->target->is_reused || transfer->has_heard) {
        fail_on_network(transfer, transfer->has_connected);
        return;
    }
    hang_up(transfer);
    transfer->next_to_send = transfer->next_to_hear = 0;
    connect_target(transfer);
}

static void connect_target(struct key_transfer *transfer) {
    struct instance *instance = transfer->transfers->instance;
    const struct transfer_order *order = &transfer->order;
    struct migration_target *target =
        target_take(instance, &transfer->transfers->idle_targets, &order->target, order->credential_count);
    transfer->target = target;
    transfer->has_connected = target->is_reused;
    target->user = transfer;
    target->socket.progressed = progressed;
    target->socket.failed = failed;
    note_progress(transfer);
    if (!target->is_reused && !transfer->call) {
        peer_socket_dial(&target->socket, &order->target, instance->tls.for_cluster);
    } else if (!target->is_reused && !peer_socket_dial_now(&target->socket, &order->target, instance->tls.for_cluster,
                                                           (int)order->timeout_ms)) {
        fail_on_network(transfer, false);
        return;
    }
    write_opening(transfer);
}

/* What a hash's fields can have everywhere, other elements can have only here. */
static bool suits_target(struct key_transfer *transfer, const struct object *object) {
    if (!object_has_timed_fields(object) || object_type(object) == TYPE_HASH || transfer->target->kind == TARGET_EBB)
        return true;
    note_error(transfer, "ERR Key '%.*s' has members with a TTL, which only Ebb can hold: it stays where it is",
               CALL_SHOWN(object_key(object)));
    return false;
}

static void send_key(struct key_transfer *transfer, struct moved_key *key) {
    struct instance *instance = transfer->transfers->instance;
    struct output *to = &transfer->target->socket.output;
    struct entry entry;
    bool exists = keyspace_find(instance->keyspace, transfer->db, key->name, FIND_QUIETLY, &entry);
    key->has_changed = key->is_taken = key->target_reports = false;
    key->was_sent = exists;
    key->awaited_replies = 0;
    if (exists && suits_target(transfer, entry.object)) {
        struct restore_request request = {.command = instance->sharding ? SLICE("RESTORE-ASKING") : SLICE("RESTORE"),
                                          .replaces = transfer->order.replaces || key->is_there,
                                          .dialect = transfer->target->kind == TARGET_VALKEY ? RDB_DIALECT_VALKEY
                                                                                             : RDB_DIALECT_REDIS,
                                          .deadline_ms = object_deadline(entry.object)};
        restore_writer_begin(&transfer->writer, instance->keyspace, entry.object, request, to);
        key->awaited_replies = 1;
        key->target_reports = transfer->target->kind == TARGET_EBB && !key->withheld.length;
    } else if (!exists && key->is_there) {
        if (instance->sharding)
            write_words(to, SLICE("ASKING"), NULL, 0);
        write_words(to, SLICE("DEL"), &key->name, 1);
        key->awaited_replies = instance->sharding ? 2 : 1;
    }
}

static bool can_send(const struct key_transfer *transfer) {
    return transfer->target && peer_socket_is_open(&transfer->target->socket) && !transfer->opening_replies &&
           (transfer->writer.view || transfer->next_to_send < transfer->key_count) &&
           output_size(&transfer->target->socket.output) < QUEUE_BYTES;
}

static void send_some(struct key_transfer *transfer) {
    struct peer_socket *socket = &transfer->target->socket;
    size_t enough_bytes = output_size(&socket->output) + STEP_BYTES;
    if (transfer->writer.view)
        restore_writer_continue(&transfer->writer, &socket->output);
    for (size_t i = 0; i < KEYS_PER_STEP && !transfer->writer.view && !transfer->writer.is_torn &&
                       transfer->next_to_send < transfer->key_count && output_size(&socket->output) < enough_bytes;
         i++) {
        struct moved_key *key = &transfer->keys[transfer->next_to_send++];
        if (key->is_wanted)
            send_key(transfer, key);
    }
    note_progress(transfer);
    if (transfer->writer.is_torn)
        fail_on_network(transfer, true);
    else if (!can_send(transfer) || output_size(&socket->output) >= QUEUE_BYTES / 2)
        peer_socket_flush(socket);
}

static void delete_key(struct key_transfer *transfer, struct entry *entry) {
    struct instance *instance = transfer->transfers->instance;
    struct slice argv[] = {SLICE("DEL"), entry->key};
    keyspace_delete(instance->keyspace, entry);
    instance->stats.changes++;
    feed_announce(instance->keyspace, CHANGE_GENERIC, "del", transfer->db, entry->key);
    effects_emit(instance->effects, &(struct effect){.db = transfer->db, .argv = argv, .argc = COUNT_OF(argv)});
    if (transfer->client && !transfer->call)
        replication_note_write(transfer->transfers->replication, transfer->client);
}

static void settle_key(struct key_transfer *transfer, struct moved_key *key) {
    struct instance *instance = transfer->transfers->instance;
    struct entry entry;
    bool is_reported_there = key->is_taken && key->target_reports;
    if (key->withheld.length && !is_reported_there && !instance->is_replica)
        departures_release(instance->keyspace, buffer_slice(&key->withheld));
    if (!key->is_wanted || !key->is_taken || transfer->order.copies || instance->is_replica != transfer->was_replica) {
        release(key);
        return;
    }
    bool exists = keyspace_find(instance->keyspace, transfer->db, key->name, FIND_QUIETLY, &entry);
    /* A DEL could reach the target just before the deadline, by its clock, and then nobody would report the key. */
    bool is_left_to_expire = !exists && is_reported_there && key->withheld.length && !key->has_changed;
    buffer_free(&key->withheld);
    if (is_left_to_expire || (exists == key->was_sent && !(exists && key->has_changed))) {
        release(key);
        if (exists)
            delete_key(transfer, &entry);
    } else if (transfer->target && transfer->round < ROUNDS_MAX) {
        transfer->needs_round = true;
        key->is_taken = key->target_reports = false;
    } else if (exists) {
        note_error(transfer, "ERR Key '%.*s' kept changing in transit: it stays where it is", CALL_SHOWN(key->name));
    }
}

static void end_round(struct key_transfer *transfer) {
    struct transfers *transfers = transfer->transfers;
    if (transfer->needs_round && transfer->target) {
        transfer->round++;
        transfer->needs_round = false;
        transfer->next_to_send = transfer->next_to_hear = transfer->next_to_settle = 0;
        return;
    }
    if (transfers->instance->is_replica != transfer->was_replica || transfer->needs_round)
        note_error(transfer, "UNBLOCKED the keys stay where they are, as the server has changed its role");
    if (transfer->target && !transfer->target->socket.input.length) {
        target_keep(transfers->instance, &transfers->idle_targets, transfer->target);
        transfer->target = NULL;
    }
    if (transfer->client)
        answer(transfer);
    transfer->has_ended = true;
}

/* Returns whether there is more to do without waiting. */
static bool advance(struct key_transfer *transfer) {
    struct instance *instance = transfer->transfers->instance;
    if (can_send(transfer)) {
        send_some(transfer);
        return true;
    }
    if (transfer->writer.view || transfer->next_to_send < transfer->key_count || awaits_reply(transfer))
        return false;
    loop_stop_timer(instance->loop, &transfer->timer);
    /* The data stands still during a pause. */
    if (timeline_is_held(instance->keyspace) && !instance->is_replica && !transfer->call)
        return false;
    for (size_t i = 0; i < KEYS_PER_STEP && transfer->next_to_settle < transfer->key_count; i++)
        settle_key(transfer, &transfer->keys[transfer->next_to_settle++]);
    if (transfer->next_to_settle == transfer->key_count)
        end_round(transfer);
    return !transfer->has_ended;
}

bool transfers_step(struct transfers *transfers) {
    bool has_more = false;
    CHAIN_EACH (link, &transfers->running) {
        struct key_transfer *transfer = CONTAINER_OF(link, struct key_transfer, link);
        has_more |= advance(transfer);
        if (transfer->has_ended)
            free_transfer(transfer);
    }
    return has_more;
}

/* Keys that the target may have taken must be settled, so the transfer goes on without its client. */
static void interrupt(struct suspension *suspension, enum wake_reason reason) {
    struct key_transfer *transfer = CONTAINER_OF(suspension, struct key_transfer, suspension);
    if (reason != WAKE_GONE && !transfer->is_silent)
        reply_error(transfer->client->out,
                    SLICE("UNBLOCKED client unblocked via CLIENT UNBLOCK; the keys go on moving"));
    client_resume(transfer->client);
    transfer->client = NULL;
}

/* Takes the keys that exist. False after replying. */
static bool gather_keys(struct key_transfer *transfer, struct call *call) {
    struct transfers *transfers = transfer->transfers;
    for (size_t i = 0; i < transfer->order.key_count; i++) {
        struct slice name = transfer->request->argv[transfer->order.first_key + i];
        struct entry entry;
        if (!keyspace_find(call->keyspace, transfer->db, name, FIND_AS_STORED, &entry))
            continue;
        struct name_entry *hold = transfer->order.copies ? NULL : name_map_add(&transfers->held, name);
        if (hold && hold->value && ((struct moved_key *)hold->value)->transfer == transfer)
            continue;
        if (hold && hold->value) {
            call_error(call, "TRYAGAIN Key '%.*s' is being migrated already", CALL_SHOWN(name));
            return false;
        }
        struct moved_key *key = &transfer->keys[transfer->key_count++];
        *key = (struct moved_key){transfer, name, hold, .is_wanted = true,
                                  .withheld = {.memory = call->memory, .kind = MEMORY_BUFFER}};
        if (hold)
            hold->value = key;
        transfer->needs_kind |=
            object_has_timed_fields(entry.object) || departures_are_streamed(call->keyspace, name, DEPARTURE_EXPIRED);
    }
    if (!transfer->key_count)
        reply_status(call->out, SLICE("NOKEY"));
    return transfer->key_count;
}

static void run_to_end(struct key_transfer *transfer) {
    while (!transfer->has_ended) {
        if (!advance(transfer) && !transfer->has_ended &&
            !peer_socket_wait(&transfer->target->socket, (int)transfer->order.timeout_ms))
            fail_on_network(transfer, true);
    }
    free_transfer(transfer);
}

void transfers_begin(struct transfers *transfers, struct call *call, const struct transfer_order *order) {
    size_t size = sizeof(struct key_transfer) + order->key_count * sizeof(struct moved_key);
    if (!call_may_hold(call, 0, 2 * size))
        return;
    struct key_transfer *transfer = memory_allocate(call->memory, MEMORY_BUFFER, size);
    *transfer = (struct key_transfer){.transfers = transfers,
                                      .order = *order,
                                      .client = call->client,
                                      .call = call->nested || !call->client->connection ? call : NULL,
                                      .command = call->command,
                                      .request = request_copy_as(call->memory, MEMORY_BUFFER, call->argv, call->argc),
                                      .suspension.interrupt = interrupt,
                                      .timer.fire = time_out,
                                      .db = call->client->db,
                                      .was_replica = call->instance->is_replica,
                                      .is_silent = !call->nested && call->out != call->client->out,
                                      .round = 1};
    if (!gather_keys(transfer, call)) {
        free_transfer(transfer);
        return;
    }
    update_hooks(transfers);
    connect_target(transfer);
    if (transfer->call) {
        run_to_end(transfer);
        return;
    }
    chain_append(&transfers->running, &transfer->link);
    client_suspend(call->client, &transfer->suspension);
}

void transfers_tick(struct transfers *transfers) {
    targets_tick(transfers->instance, &transfers->idle_targets);
}

struct transfers *transfers_create(struct instance *instance, struct replication *replication) {
    struct transfers *transfers = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *transfers);
    *transfers = (struct transfers){.instance = instance,
                                    .replication = replication,
                                    .gate = {.place = GATE_PAUSE, .check = check},
                                    .listener.notify = notify,
                                    .transit = {has_key, withhold}};
    chain_init(&transfers->running);
    chain_init(&transfers->idle_targets);
    name_map_init(&transfers->held, instance->memory, random_seed());
    return transfers;
}

void transfers_destroy(struct transfers *transfers) {
    struct instance *instance = transfers->instance;
    CHAIN_EACH (link, &transfers->running)
        free_transfer(CONTAINER_OF(link, struct key_transfer, link));
    CHAIN_EACH (link, &transfers->idle_targets)
        target_close(CONTAINER_OF(link, struct migration_target, link));
    memory_free(instance->memory, transfers);
}
