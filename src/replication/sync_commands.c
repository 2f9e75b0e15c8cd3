#include "replication/sync_commands.h"

#include <inttypes.h>

#include "base/number.h"
#include "keyspace/database.h"
#include "replication/audience.h"
#include "replication/history.h"
#include "replication/link.h"
#include "replication/replicas.h"
#include "replication/role.h"

static bool configure(struct call *call, struct replica *replica, struct slice name, struct slice value) {
    int64_t number;
    if (slice_is(name, "listening-port")) {
        call_integer_between(call, value, 0, UINT16_MAX, &replica->address.port, NULL);
    } else if (slice_is(name, "ip-address") && !host_is_plain(value)) {
        call_error(call, "ERR REPLCONF ip-address provided by replica instance is no host name or address");
    } else if (slice_is(name, "ip-address")) {
        *(char *)mempcpy(replica->address.host, value.data, value.length) = '\0';
    } else if (slice_is(name, "capa")) {
        replica->reads_marks |= slice_is(value, "eof");
        replica->takes_new_id |= slice_is(value, "psync2");
        if (slice_is(value, "ebb"))
            replica->kind = PEER_EBB;
        else if (slice_is(value, "rdb-channel-repl"))
            replica->kind = PEER_REDIS_8;
    } else if (slice_is(name, "version")) {
        /* Redis does not send this. */
        replica->is_valkey = true;
        if (number_parse_integer(slice_cut(&value, '.'), &number) && number >= 9 && replica->kind != PEER_EBB)
            replica->kind = PEER_VALKEY_9;
    } else if (slice_is(name, "rdb-only")) {
        if (call_integer_between(call, value, 0, 1, &number, NULL))
            replica->wants_image_only = number;
    } else {
        call_error(call, "ERR Unrecognized REPLCONF option: %.*s", CALL_SHOWN(name));
    }
    return !call->failed;
}

/* ACK offset [FACK offset] */
static void take_confirmation(struct call *call) {
    int64_t offset, synced_offset;
    if (call->argc < 5 || !slice_is(call->argv[3], "fack") || !number_parse_integer(call->argv[4], &synced_offset))
        synced_offset = -1;
    if (call->client->flags & CLIENT_REPLICA && number_parse_integer(call->argv[2], &offset))
        replica_confirm(call->client->replica, offset, synced_offset);
}

/* ACK and GETACK get no reply. */
static void run_replconf(struct call *call) {
    if (call_is_replayed(call)) {
        ((struct replication *)call->module)->is_asked_for_offset = true;
        return;
    }
    if (call->argc % 2 == 0) {
        call_syntax_error(call);
        return;
    }
    if (call->argc > 1 && slice_is(call->argv[1], "ack")) {
        take_confirmation(call);
        return;
    }
    for (size_t i = 1; i < call->argc; i += 2) {
        if (slice_is(call->argv[i], "getack") || call->client->flags & CLIENT_REPLICA ||
            !configure(call, replica_of(call->module, call->client), call->argv[i], call->argv[i + 1]))
            return;
    }
    reply_ok(call->out);
}

static bool may_sync(struct call *call) {
    const struct replication *replication = call->module;
    if (call->client->flags & CLIENT_REPLICA)
        return false;
    if (!call->client->connection || call->client->flags & (CLIENT_MONITOR | CLIENT_SUBSCRIBED))
        call_error(call, "ERR Only an ordinary connection can become a replica");
    else if (role_is_handing_over(replication->role))
        call_error(call, "NOMASTERLINK Can't SYNC while failing over");
    else if (call->instance->is_replica && link_stage(replication->link) != LINK_UP)
        call_error(call, "NOMASTERLINK Can't SYNC while not connected with my master");
    return !call->failed;
}

static void run_sync(struct call *call) {
    struct replication *replication = call->module;
    if (!may_sync(call))
        return;
    struct replica *replica = replica_of(replication, call->client);
    replica->is_old = true;
    replica->kind = PEER_EBB; /* it only prints or stores what it gets */
    replication->stats.full_syncs++;
    replica_start_over(replica);
}

/* The last step of FAILOVER: this server's primary has stopped taking writes, and asks to follow it. */
static bool take_over(struct call *call, int64_t offset) {
    struct replication *replication = call->module;
    if (!call->instance->is_replica)
        call_error(call, "ERR PSYNC FAILOVER can't be sent to a master.");
    else if (!slice_is(call->argv[1], replication->history.id) || offset < replication_offset(replication))
        call_error(call, "ERR PSYNC FAILOVER replid must match my replid.");
    else
        role_change(replication->role, &(struct endpoint){0});
    return !call->failed;
}

/* It may be the server that the data came from, and the last to have those keys. */
static bool may_replace_data(struct call *call, const struct replica *replica) {
    const struct replication *replication = call->module;
    uint64_t skipped = persistence_skipped_keys(replication->persistence);
    if (skipped && replica->kind != PEER_EBB && !replica->wants_image_only && !replication->settings.forces_full_sync)
        call_error(call,
                   "NOMASTERLINK A full sync would erase from the replica the keys that rdb-skip-unsupported left out "
                   "here (%" PRIu64 "). 'repl-force-full-sync yes' allows it.",
                   skipped);
    return !call->failed;
}

/* It would throw its data away, fail to load the snapshot, and ask for another. */
static bool can_load_snapshot(struct call *call, const struct replica *replica) {
    if (replica->kind & (PEER_EBB | PEER_REDIS_8) || replica->wants_image_only)
        return true;
    for (uint32_t db = 0; db < database_count(call->keyspace) && !call->failed; db++) {
        if (database_size(call->keyspace, db).newer_streams)
            call_error(call,
                       "NOMASTERLINK A stream in database %" PRIu32 " uses XNACK, IDMP or XCFGSET, and only Ebb and "
                       "Redis 8.8 can load it.",
                       db);
    }
    return !call->failed;
}

static void run_psync(struct call *call) {
    struct replication *replication = call->module;
    int64_t next_byte; /* counted from 1 */
    if (call->client->flags & CLIENT_REPLICA || !call_integer(call, call->argv[2], &next_byte, NULL))
        return;
    int64_t offset = MAX(next_byte, 0) - 1;
    if ((call->argc > 3 && slice_is(call->argv[3], "failover") && !take_over(call, offset)) || !may_sync(call))
        return;
    struct replica *replica = replica_of(replication, call->client);
    audience_add(replication, replica);
    if (history_includes(replication, call->argv[1], offset) && audience_may_continue(replication, replica, offset) &&
        replica_continue(replica, offset)) {
        replication->stats.partial_syncs++;
        return;
    }
    if (!may_replace_data(call, replica) || !can_load_snapshot(call, replica))
        return;
    replication->stats.refused_partial_syncs += !slice_is(call->argv[1], "?");
    replication->stats.full_syncs++;
    replica_start_over(replica);
}

enum {
    SYNCS = COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_NO_MULTI
};

static const struct command_row command_rows[] = {
    {"replconf", run_replconf, -1,
     COMMAND_ADMIN | COMMAND_NO_SCRIPT | COMMAND_ANY_TIME | COMMAND_WHILE_BUSY | COMMAND_REPLAYABLE,
     .syntax = "[option value ...]", .summary = "Tells a primary about a replica, and how far it has got."},
    {"psync", run_psync, -3, SYNCS, .syntax = "replicationid offset [FAILOVER]",
     .summary = "Makes the connection a replica's, from that offset if the backlog still has it."},
    {"sync", run_sync, 1, SYNCS, .syntax = "", .summary = "Sends a snapshot, and then every change."},
};

void sync_commands_install(struct replication *replication) {
    command_table_add(replication->instance->commands, "server", command_rows, COUNT_OF(command_rows), replication);
}
