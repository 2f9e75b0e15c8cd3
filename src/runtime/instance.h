/*
 * One running server, as its modules see it: the shared parts, and the hooks by which a module joins in.
 *
 * A module's `_install` declares its commands, options and metrics and adds its hooks. The configuration is read after
 * all are installed; then each service is started, in the same order. A hook is a struct inside the module's own, which
 * CONTAINER_OF finds again.
 */
#pragma once

#include "base/chain.h"
#include "base/text.h"
#include "keyspace/keyspace.h"
#include "net/connection.h"
#include "runtime/command.h"
#include "runtime/step_meter.h"

struct client;
struct call;
struct finding_list;
struct json;

enum shutdown_flag {
    SHUTDOWN_SAVE = 1 << 0,
    SHUTDOWN_NOSAVE = 1 << 1,
    SHUTDOWN_NOW = 1 << 2,
    SHUTDOWN_FORCE = 1 << 3
};

/* Every callback is optional. Set them before instance_add_service. */
struct service {
    struct chain link, step_link, replies_link;
    bool (*start)(struct service *service, struct text *error);
    /* Ten times a second. */
    void (*tick)(struct service *service);
    /* Some tens of microseconds of background work, at least once a turn. Returns whether more is waiting. */
    bool (*step)(struct service *service);
    const char *work; /* what `step` does, as the cause of a long step */
    /* Once a turn, before held replies are sent. */
    void (*before_replies)(struct service *service);
    /* On RESET, and when the client goes: drop what the module keeps for it. */
    void (*forget_client)(struct service *service, struct client *client);
    /* What is wrong now, for the audit, the page and /metrics: see audit/finding.h. Also called while a script is busy.
     */
    void (*add_findings)(struct service *service, struct finding_list *findings);
    /* A word or two on why a read could not be answered correctly now, or NULL; for /readyz and EBB READY. */
    const char *(*why_not_ready)(struct service *service);
    /* Tables of its own on the page: see health.h. */
    void (*write_tables)(struct service *service, struct json *json);
    /* False keeps the server running. */
    bool (*prepare_shutdown)(struct service *service, unsigned flags);
    /* In reverse order, after all clients have gone, whether or not it was started. Text options are freed by then. */
    void (*destroy)(struct service *service);
};

static inline struct service *service_of(struct chain *link) {
    return CONTAINER_OF(link, struct service, link);
}

/* Sees each command after it has run, nested ones too. Append it to `observers` only while it is needed. */
struct observer {
    struct chain link;
    void (*ran)(struct observer *observer, const struct call *call);
};

/* Work for when the present command, transaction or script has ended. */
struct task {
    struct chain link;
    void (*run)(struct task *task);
};

struct instance_stats {
    uint64_t commands, errors, connections;
    uint64_t changes; /* to the data, ever; never reset */
};

/* What the tls-* options ask for. Pass the flags to dialer_start. */
struct tls_use {
    int64_t port;
    bool for_replication, for_cluster, for_http; /* MIGRATE follows the cluster's */
};

struct instance {
    struct memory *memory;
    struct keyspace *keyspace;
    struct loop *loop;
    struct network *network;
    struct log *log;
    struct options *options;
    struct metrics *metrics;
    struct command_table *commands;
    struct effects *effects;
    struct error_counts *error_counts;
    /* Set by these modules when they are installed. */
    struct access *access;
    struct pubsub *pubsub;
    struct blocking *blocking;
    struct due_members *due_members;
    struct flights *flights;
    struct sharding *sharding; /* in cluster mode only */

    struct chain services, gates, observers, tasks;
    struct chain stepping, before_replies; /* the services with those hooks, which each turn goes through */
    struct chain clients;
    struct chain postponed, room_queue; /* of clients, by their `postponed_link` */
    uint64_t turns, room_granted_turn;
    struct {
        const struct client *client;
        uint64_t turn, start_ticks;
    } pipeline;         /* the one that ran last */
    size_t empty_bytes; /* what the server takes without any key */
    size_t client_count;
    uint64_t last_client_id;
    struct execution *execution; /* the one that is running, or NULL */
    /* Hears of each command that took `slow_us` or longer, unless that is negative. */
    struct observer *slow_observer;
    int64_t slow_us;
    /* Hears of the command that takes the count to 0, and then sets it again. */
    struct observer *sampler;
    uint64_t commands_until_sample;
    /* Keeps a command that arrives inside MULTI. */
    void (*queue)(struct call *call);
    /* Drops the transaction of an EXEC that was refused. */
    void (*abandon_queue)(struct call *call);

    bool needs_login; /* the default user has a password, or is disabled */
    struct tls_use tls;
    bool is_replica;
    bool stopping;
    int64_t shutdown_timeout_s; /* for a script to end, and for replicas to catch up */
    bool is_data_torn; /* an execution was aborted: the data is in a state that no client may see, and no file get */
    struct instance_stats stats;
    struct output dropped_replies; /* see client_reply_output */

    /* As of the last instance_read_clock. */
    int64_t wall_us, monotonic_us;
    uint64_t clock_ticks;
    double us_per_tick;
    uint64_t fresh_ticks; /* how long a reading stays good */
    int64_t started_us, next_tick_us;
    uint64_t next_giving_way_ticks;
    uint64_t started_ticks;
    bool has_background_work;
    struct step_meter steps;
    int64_t next_http_warning_us;
};

void instance_add_service(struct instance *instance, struct service *service);

void instance_calibrate_clock(struct instance *instance);
/* Also sets the keyspace's time, unless a command is running. */
void instance_read_clock(struct instance *instance);
/* The same, but only if the last reading is stale by `ticks`, a recent clock_ticks. */
static inline void instance_refresh_clock(struct instance *instance, uint64_t ticks) {
    if (UNLIKELY(ticks - instance->clock_ticks > instance->fresh_ticks))
        instance_read_clock(instance);
}
/* How far clients' buffers may still grow before memory counts as short. */
size_t instance_spare_buffer_bytes(const struct instance *instance);
/* Does nothing to a task that is waiting already. */
void instance_defer(struct instance *instance, struct task *task);
/* Runs the deferred tasks, unless a command is running. */
void instance_run_tasks(struct instance *instance);
