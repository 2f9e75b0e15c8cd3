#include "replication/replication.h"

#include <inttypes.h>

#include "base/option.h"
#include "keyspace/expiry/timeline.h"
#include "replication/due_keys.h"
#include "replication/history.h"
#include "replication/link.h"
#include "replication/own_keys.h"
#include "replication/replicas.h"
#include "replication/report.h"
#include "replication/role.h"
#include "replication/sync_commands.h"
#include "replication/troubles.h"
#include "replication/waits.h"

static struct replication *replication_of(struct service *service) {
    return CONTAINER_OF(service, struct replication, service);
}

static bool start(struct service *service, struct text *error) {
    (void)error;
    struct replication *replication = replication_of(service);
    history_resume(replication);
    role_start(replication->role);
    return true;
}

static void tick(struct service *service) {
    struct replication *replication = replication_of(service);
    /* Its size follows repl-backlog-size and maxmemory. */
    if (history_is_open(replication))
        history_open(replication);
    link_tick(replication->link);
    replicas_tick(replication->replicas);
    waits_review(replication->waits);
}

static void before_replies(struct service *service) {
    struct replication *replication = replication_of(service);
    waits_before_replies(replication->waits);
    replicas_feed(replication->replicas);
    link_before_replies(replication->link);
    role_advance_handover(replication->role);
}

static void forget_client(struct service *service, struct client *client) {
    link_forget_client(replication_of(service)->link, client);
    replica_forget(client);
}

static bool prepare_shutdown(struct service *service, unsigned flags) {
    if (!(flags & SHUTDOWN_NOW))
        waits_before_shutdown(replication_of(service)->waits);
    return true;
}

static void destroy(struct service *service) {
    struct replication *replication = replication_of(service);
    link_destroy(replication->link);
    role_destroy(replication->role);
    waits_destroy(replication->waits);
    replicas_destroy(replication->replicas);
    history_close(replication);
    persistence_set_position_source(replication->persistence, NULL);
    text_free(&replication->settings.password);
    memory_free(replication->instance->memory, replication);
}

/* The role is set here, since the data is loaded, as a replica's or as a primary's, before this service starts. */
static bool parse_primary(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct replication *replication = owner;
    struct endpoint *primary = &replication->settings.primary;
    if (!count || (count == 1 && !words[0].length) ||
        (count == 2 && slice_is(words[0], "no") && slice_is(words[1], "one")))
        *primary = (struct endpoint){0};
    else if (count != 2 || !endpoint_parse(primary, words[0], words[1]))
        return text_fail(error, "it takes a host and a port, or 'no one'");
    replication->instance->is_replica = primary->host[0];
    timeline_hold(replication->instance->keyspace, HOLD_FOR_REPLICA, replication->instance->is_replica);
    return true;
}

static void show_primary(void *owner, struct text *to) {
    const struct endpoint *primary = &((struct replication *)owner)->settings.primary;
    if (primary->host[0])
        text_printf(to, "%s %" PRId64, primary->host, primary->port);
}

/* A cluster node keeps its primary in nodes.conf. */
static void format_primary(void *owner, struct text *to) {
    const struct replication *replication = owner;
    if (replication->settings.primary.host[0] && !replication->instance->sharding)
        show_primary(owner, to);
    else
        text_printf(to, "no one");
}

static bool parse_password(void *owner, const struct slice *words, size_t count, struct text *error) {
    struct text *password = &((struct replication *)owner)->settings.password;
    (void)count;
    (void)error;
    text_free(password);
    text_append(password, words[0]);
    return true;
}

static void format_password(void *owner, struct text *to) {
    text_append(to, text_slice(&((struct replication *)owner)->settings.password));
}

static bool apply_min_replicas(void *owner, struct text *error) {
    (void)error;
    role_update_gate(((struct replication *)owner)->role);
    return true;
}

#define FIELD(name) .offset = offsetof(struct replication, settings.name)
#define SECONDS(name, at_least) .type = OPTION_INTEGER, FIELD(name), .least = (at_least), .most = INT32_MAX

static const struct option_row option_rows[] = {
    {"replicaof", "slaveof", OPTION_CUSTOM, OPTION_AT_START | OPTION_WORDS, .initial = "no one", .parse = parse_primary,
     .format = format_primary, .show = show_primary,
     .help = "The host and port of the primary to follow; the REPLICAOF command changes it."},
    {"masterauth", "primaryauth", OPTION_CUSTOM, OPTION_SECRET, .initial = "", .parse = parse_password,
     .format = format_password, .help = "The primary's password."},
    {"masteruser", "primaryuser", OPTION_TEXT, FIELD(user), .initial = "",
     .help = "The user as whom to log in to the primary."},
    {"replica-read-only", "slave-read-only", OPTION_BOOL, FIELD(is_read_only), .initial = "yes",
     .help = "Whether a replica refuses its clients' writes."},
    {"replica-serve-stale-data", "slave-serve-stale-data", OPTION_BOOL, FIELD(serves_stale), .initial = "yes",
     .help = "Whether a replica answers from its data while its link is down."},
    {"replica-priority", "slave-priority", OPTION_INTEGER, FIELD(priority), .most = INT32_MAX, .initial = "100",
     .help = "Sentinel promotes the replica with the lowest, and none with 0."},
    {"replica-announced", .type = OPTION_BOOL, FIELD(is_announced), .initial = "yes",
     .help = "Whether Sentinel tells clients of this replica."},
    {"replica-announce-ip", "slave-announce-ip", OPTION_TEXT, FIELD(announced_host), .initial = "",
     .help = "The address that the primary lists for this replica, if not the one that it sees."},
    {"replica-announce-port", "slave-announce-port", OPTION_INTEGER, FIELD(announced_port), .most = UINT16_MAX,
     .initial = "0", .help = "The port that the primary lists for this replica; 0 for `port`."},
    {"repl-backlog-size", .type = OPTION_SIZE, FIELD(backlog_bytes), .least = 1, .most = 64 * GIB, .initial = "1mb",
     .help = "Bytes of changes that a replica may miss and still go on; at most a quarter of maxmemory is used."},
    {"repl-backlog-ttl", SECONDS(backlog_ttl_s, 0), .initial = "3600",
     .help = "Seconds without a replica after which a primary frees its backlog; 0 for never."},
    {"repl-diskless-load", .type = OPTION_CHOICE, FIELD(diskless_load),
     .choices = (const char *const[]){"disabled", "on-empty-db", "swapdb", "flush-before-load", "flushdb", NULL},
     .initial = "disabled",
     .help = "When a replica loads a full sync straight from the socket, with no file in `dir`."},
    {"repl-force-full-sync", .type = OPTION_BOOL, FIELD(forces_full_sync), .initial = "no",
     .help = "Whether Redis or Valkey may get a full sync although rdb-skip-unsupported has left keys out."},
    {"repl-timeout", SECONDS(timeout_s, 1), .initial = "60",
     .help = "Seconds of silence after which either side drops the link."},
    {"repl-ping-replica-period", "repl-ping-slave-period", SECONDS(ping_period_s, 1), .initial = "10",
     .help = "Seconds between a primary's signs of life; keep it below its replicas' repl-timeout."},
    {"min-replicas-to-write", "min-slaves-to-write", OPTION_INTEGER, FIELD(min_replicas), .most = INT32_MAX,
     .initial = "0", .apply = apply_min_replicas, .help = "Writes are refused with fewer good replicas than this."},
    {"min-replicas-max-lag", "min-slaves-max-lag", SECONDS(max_lag_s, 0), .initial = "10", .apply = apply_min_replicas,
     .help = "Seconds since it last confirmed an offset for which a replica counts as good."},
};

struct replication *replication_install(struct instance *instance, struct persistence *persistence) {
    struct replication *replication = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *replication);
    *replication = (struct replication){.service = {.start = start,
                                                    .add_findings = replication_add_findings,
                                                    .why_not_ready = replication_why_not_ready,
                                                    .tick = tick,
                                                    .before_replies = before_replies,
                                                    .forget_client = forget_client,
                                                    .prepare_shutdown = prepare_shutdown,
                                                    .destroy = destroy},
                                        .instance = instance,
                                        .persistence = persistence};
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), replication);
    history_init(replication);
    replication->replicas = replicas_create(replication, waits_review);
    replication->waits = waits_create(replication);
    replication->link = link_create(replication, role_end_handover);
    replication->role = role_create(replication);
    sync_commands_install(replication);
    report_install(replication);
    instance_add_service(instance, &replication->service);
    due_keys_install(instance);
    own_keys_install(replication);
    return replication;
}
