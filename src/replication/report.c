#include "replication/report.h"

#include <inttypes.h>

#include "base/metric.h"
#include "replication/history.h"
#include "replication/link.h"
#include "replication/replicas.h"
#include "replication/role.h"

static void write_role(void *owner, struct text *to) {
    const struct replication *replication = owner;
    text_printf(to, "%s", replication->instance->is_replica ? "slave" : "master");
}

/* Sentinel promotes no replica of priority 0. */
static int64_t priority(const struct replication *replication) {
    bool is_unfit = link_has_lost_data(replication->link) || link_stage(replication->link) == LINK_STOPPED;
    return is_unfit ? 0 : replication->settings.priority;
}

static void write_link(void *owner, struct text *to) {
    const struct replication *replication = owner;
    const struct replication_settings *settings = &replication->settings;
    int64_t offset = replication_offset(replication);
    if (!replication->instance->is_replica)
        return;
    text_printf(to, "master_host:%s\r\nmaster_port:%" PRId64 "\r\n", settings->primary.host, settings->primary.port);
    link_report(replication->link, to);
    text_printf(to, "slave_read_repl_offset:%" PRId64 "\r\nslave_repl_offset:%" PRId64 "\r\n", offset, offset);
    text_printf(to, "slave_priority:%" PRId64 "\r\nslave_read_only:%d\r\nreplica_announced:%d\r\n",
                priority(replication), settings->is_read_only, settings->is_announced);
}

static void write_replicas(void *owner, struct text *to) {
    static const char *const states[] = {[REPLICA_AWAITS_CUT] = "wait_bgsave",
                                         [REPLICA_GETS_IMAGE] = "send_bulk",
                                         [REPLICA_LOADS] = "send_bulk",
                                         [REPLICA_ONLINE] = "online"};
    const struct replication *replication = owner;
    if (replication->settings.min_replicas && replication->settings.max_lag_s)
        text_printf(to, "min_slaves_good_slaves:%" PRId64 "\r\n", replicas_count_good(replication->replicas));
    size_t index = 0;
    CHAIN_EACH (link, &replication->replicas->list) {
        const struct replica *replica = replica_at(link);
        text_printf(to, "slave%zu:ip=%s,port=%" PRId64 ",state=%s,offset=%" PRId64 ",lag=%" PRId64 "\r\n", index++,
                    replica->address.host, replica->address.port, states[replica->stage],
                    MAX(replica->confirmed_offset, 0),
                    replica->stage == REPLICA_ONLINE ? seconds_since(replication, replica->heard_us) : 0);
    }
}

static void write_history(void *owner, struct text *to) {
    const struct replication *replication = owner;
    const struct history *history = &replication->history;
    text_printf(to, "master_failover_state:%s\r\n", role_handover_name(replication->role));
    text_printf(to, "master_replid:%s\r\nmaster_replid2:%s\r\nsecond_repl_offset:%" PRId64 "\r\n", history->id,
                history->parent_id, history->parent_end < 0 ? -1 : history->parent_end + 1);
}

static double read_replicas(void *owner) {
    return (double)replicas_count(((struct replication *)owner)->replicas);
}

static double read_offset(void *owner) {
    return (double)replication_offset(owner);
}

static double read_is_up(void *owner) {
    return link_stage(((struct replication *)owner)->link) == LINK_UP;
}

static const struct backlog *settled_backlog(struct replication *replication) {
    backlog_settle(&replication->history.backlog);
    return &replication->history.backlog;
}

static double read_backlog_is_open(void *owner) {
    return history_is_open(owner);
}

static double read_backlog_size(void *owner) {
    const struct replication *replication = owner;
    return history_is_open(owner) ? (double)replication->history.backlog.capacity
                                  : (double)replication->settings.backlog_bytes;
}

static double read_first_byte(void *owner) {
    return history_is_open(owner) ? (double)settled_backlog(owner)->start + 1 : 0;
}

static double read_backlog_length(void *owner) {
    const struct backlog *backlog = settled_backlog(owner);
    return (double)(backlog->end - backlog->start);
}

static double read_backlog_memory(void *owner) {
    return (double)((struct replication *)owner)->history.backlog.capacity;
}

static double read_spool_memory(void *owner) {
    size_t bytes = 0;
    CHAIN_EACH (link, &((struct replication *)owner)->replicas->list) {
        const struct replica *replica = replica_at(link);
        bytes += spool_memory_bytes(replica->reader.spool) + (replica->image ? spool_memory_bytes(replica->image) : 0);
    }
    return (double)bytes;
}

static double read_spooled(void *owner) {
    uint64_t bytes = 0;
    CHAIN_EACH (link, &((struct replication *)owner)->replicas->list)
        bytes += spool_size(replica_at(link)->reader.spool);
    return (double)bytes;
}

#define GAUGE(name, reader) "replication", name, METRIC_GAUGE, .read = (reader)
#define COUNTER(name, field) "stats", name, METRIC_COUNTER, offsetof(struct replication, stats.field)

static const struct metric_row metric_rows[] = {
    {"replication", "role", METRIC_TEXT, .write = write_role, .help = "Whether the server follows another."},
    {"replication", "master_link", METRIC_LINES, .write = write_link, .help = "A replica's link to its primary."},
    {GAUGE("master_link_up", read_is_up), .help = "Whether the server is a replica whose link is up."},
    {GAUGE("connected_slaves", read_replicas), .help = "Replicas of this server."},
    {"replication", "slave", METRIC_LINES, .write = write_replicas, .help = "Each replica's address and progress."},
    {"replication", "master_replid", METRIC_LINES, .write = write_history, .help = "The stream's ids."},
    {GAUGE("master_repl_offset", read_offset), .help = "Bytes of the replication stream so far."},
    {GAUGE("repl_backlog_active", read_backlog_is_open), .help = "Whether there is a backlog."},
    {GAUGE("repl_backlog_size", read_backlog_size), .help = "Bytes that the backlog can hold."},
    {GAUGE("repl_backlog_first_byte_offset", read_first_byte), .help = "The first byte that it holds, from 1."},
    {GAUGE("repl_backlog_histlen", read_backlog_length), .help = "Bytes that it holds."},
    {GAUGE("repl_spooled_bytes", read_spooled), .help = "Bytes by which replicas are behind the backlog."},
    {"memory", "mem_replication_backlog", METRIC_GAUGE, .read = read_backlog_memory, .help = "Bytes of the backlog."},
    {"memory", "mem_clients_slaves", METRIC_GAUGE, .read = read_spool_memory,
     .help = "Bytes in memory that wait for replicas, beyond the backlog."},
    {COUNTER("sync_full", full_syncs), .help = "Full syncs that replicas have asked for."},
    {COUNTER("sync_partial_ok", partial_syncs), .help = "Replicas that went on from the backlog."},
    {COUNTER("sync_partial_err", refused_partial_syncs), .help = "Replicas that asked to, and could not."},
    {COUNTER("total_net_repl_input_bytes", input_bytes), .help = "Bytes read from a primary."},
    {COUNTER("total_net_repl_output_bytes", output_bytes), .help = "Bytes sent to replicas."},
};

static void reply_as_replica(const struct replication *replication, struct output *out) {
    static const char *const states[] = {
        [LINK_RESTING] = "connect",   [LINK_DIALING] = "connecting", [LINK_GREETING] = "handshake",
        [LINK_AWAITS_IMAGE] = "sync", [LINK_DOWNLOADING] = "sync",   [LINK_LOADING] = "sync",
        [LINK_UP] = "connected",      [LINK_STOPPED] = "none",       [LINK_NONE] = "none"};
    enum link_stage stage = link_stage(replication->link);
    reply_array(out, 5);
    reply_bulk_text(out, "slave");
    reply_bulk_text(out, replication->settings.primary.host);
    reply_integer(out, replication->settings.primary.port);
    reply_bulk_text(out, states[stage]);
    reply_integer(out, stage == LINK_UP ? replication_offset(replication) : -1);
}

static void reply_as_primary(const struct replication *replication, struct output *out) {
    reply_array(out, 3);
    reply_bulk_text(out, "master");
    reply_integer(out, replication_offset(replication));
    reply_array(out, (size_t)replicas_count_reached(replication->replicas, -1));
    CHAIN_EACH (link, &replication->replicas->list) {
        const struct replica *replica = replica_at(link);
        if (replica->stage != REPLICA_ONLINE)
            continue;
        reply_array(out, 3);
        reply_bulk_text(out, replica->address.host);
        reply_bulk_integer(out, replica->address.port);
        reply_bulk_integer(out, MAX(replica->confirmed_offset, 0));
    }
}

static void run_role(struct call *call) {
    if (call->instance->is_replica)
        reply_as_replica(call->module, call->out);
    else
        reply_as_primary(call->module, call->out);
}

static const struct command_row command_rows[] = {
    {"role", run_role, 1,
     COMMAND_NO_SCRIPT | COMMAND_ANY_TIME | COMMAND_FAST | ALSO_IN(CATEGORY_ADMIN | CATEGORY_DANGEROUS), .syntax = "",
     .summary = "Whether the server is a primary or a replica, and of whom."},
};

void report_install(struct replication *replication) {
    metrics_declare(replication->instance->metrics, metric_rows, COUNT_OF(metric_rows), replication);
    command_table_add(replication->instance->commands, "server", command_rows, COUNT_OF(command_rows), replication);
}
