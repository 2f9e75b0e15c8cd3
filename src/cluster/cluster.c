#include "cluster/cluster.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/number.h"
#include "base/option.h"
#include "cluster/bus/bus.h"
#include "cluster/bus/nodes.h"
#include "cluster/bus/nodes_file.h"
#include "cluster/bus/sending.h"
#include "cluster/commands.h"
#include "cluster/duties.h"
#include "cluster/links.h"
#include "cluster/options.h"
#include "cluster/routing.h"
#include "cluster/transfers.h"
#include "cluster/troubles.h"
#include "keyspace/slots.h"
#include "replication/control.h"
#include "runtime/pubsub.h"

enum {
    FILE_MAX_BYTES = 16 * MIB
};

static struct cluster *cluster_of_host(struct bus_host *host) {
    return CONTAINER_OF(host, struct cluster, host);
}

/* cluster-config-file may be a path. */
static const char *file_name_of(const struct cluster *cluster) {
    const char *slash = strrchr(cluster->settings.file_name, '/');
    return slash ? slash + 1 : cluster->settings.file_name;
}

static bool save(struct bus_host *host, struct slice contents) {
    struct cluster *cluster = cluster_of_host(host);
    struct text error = {0};
    bool is_saved = files_replace(cluster->directory, file_name_of(cluster), contents, &error);
    if (!is_saved && !cluster->bus->cannot_save)
        log_write(cluster->instance->log, LOG_LEVEL_WARNING,
                  "%s. Until that works, this node acts on no change of epochs or slots", error.data);
    text_free(&error);
    return is_saved;
}

static struct replication_progress progress(struct bus_host *host) {
    return duties_progress(cluster_of_host(host));
}

static void deliver(struct bus_host *host, struct slice channel, struct slice payload, bool is_sharded) {
    struct pubsub *pubsub = cluster_of_host(host)->instance->pubsub;
    if (is_sharded)
        pubsub_publish_sharded(pubsub, channel, payload);
    else
        pubsub_publish(pubsub, channel, payload);
}

static void write_log(struct bus_host *host, enum log_level level, const char *line) {
    log_write(cluster_of_host(host)->instance->log, level, "%s", line);
}

static void publish(struct sharding *sharding, struct slice channel, struct slice message, bool is_sharded) {
    broadcast_publication(CONTAINER_OF(sharding, struct cluster, sharding)->bus, channel, message, is_sharded);
}

static bool is_settled(const struct sharding *sharding, unsigned slot) {
    const struct bus *bus = CONTAINER_OF(sharding, struct cluster, sharding)->bus;
    return slot_set_has(&bus->myself->slots, slot) && !slot_set_has(&bus->moving, slot);
}

/* The tools move a node's lowest slots first. */
static unsigned last_settled(const struct sharding *sharding) {
    unsigned last = HASH_SLOT_COUNT;
    EACH_HASH_SLOT (slot, &CONTAINER_OF(sharding, struct cluster, sharding)->bus->myself->slots)
        last = is_settled(sharding, slot) ? slot : last;
    return last;
}

static int64_t read_port(const struct cluster *cluster, const char *option) {
    struct text value = {0};
    int64_t port = 0;
    if (options_get(cluster->instance->options, slice_of(option), &value))
        number_parse_integer(text_slice(&value), &port);
    text_free(&value);
    return port;
}

static void announce(struct cluster *cluster, int64_t tcp_port, int64_t tls_port, int64_t bus_port) {
    const struct cluster_settings *settings = &cluster->settings;
    struct bus *bus = cluster->bus;
    struct node_address address = bus->myself->address;
    if (*settings->announced_ip || bus->settings.announces_ip)
        snprintf(address.ip, sizeof address.ip, "%s", settings->announced_ip);
    address.tcp_port = (uint16_t)(settings->announced_port ? settings->announced_port : tcp_port);
    address.tls_port = (uint16_t)(settings->announced_tls_port ? settings->announced_tls_port : tls_port);
    /* As in Redis, where cluster-announce-port is older than TLS. */
    if (settings->bus.uses_tls && settings->announced_port && !settings->announced_tls_port && !tcp_port) {
        address.tls_port = address.tcp_port;
        address.tcp_port = 0;
    }
    address.bus_port = (uint16_t)(settings->announced_bus_port ? settings->announced_bus_port : bus_port);
    node_set_address(bus, bus->myself, &address);
    node_set_name(bus, bus->myself->hostname, slice_of(settings->hostname));
    node_set_name(bus, bus->myself->nodename, slice_of(settings->nodename));
    bus->version += bus->settings.needs_full_coverage != settings->bus.needs_full_coverage;
    bus->settings = settings->bus;
    bus->settings.announces_ip = *settings->announced_ip;
}

/* Takes up the settings, and those of other modules that say where the server listens. */
static bool configure(struct cluster *cluster, struct text *error) {
    struct cluster_settings *settings = &cluster->settings;
    settings->bus.uses_tls = cluster->instance->tls.for_cluster;
    int64_t tcp_port = read_port(cluster, "port"), tls_port = cluster->instance->tls.port;
    int64_t client_port = settings->bus.uses_tls ? tls_port : tcp_port;
    int64_t bus_port = settings->bus_port ? settings->bus_port : client_port + BUS_PORT_OFFSET;
    if (!client_port)
        return text_fail(error, "A cluster node needs %s",
                         settings->bus.uses_tls ? "a tls-port, with tls-cluster" : "a port, or else tls-cluster");
    if (bus_port > UINT16_MAX)
        return text_fail(error, "The cluster bus cannot use port %" PRId64 ": set cluster-port, or a port up to 55535",
                         bus_port);
    announce(cluster, tcp_port, tls_port, bus_port);
    struct text addresses = {0};
    options_get(cluster->instance->options, SLICE("bind"), &addresses);
    bool is_listening = links_listen(cluster->links, text_slice(&addresses).data, (int)bus_port, error);
    text_free(&addresses);
    return is_listening;
}

static bool reconfigure(struct cluster *cluster, struct text *error) {
    if (!cluster->bus)
        return true;
    uint64_t version = cluster->bus->version;
    bool is_done = configure(cluster, error);
    if (cluster->bus->version != version) {
        broadcast_pong(cluster->bus, AUDIENCE_ALL);
        bus_settle(cluster->bus);
        duties_apply(cluster);
    }
    return is_done;
}

static bool read_file(struct cluster *cluster, struct buffer *contents, struct text *error) {
    const char *name = file_name_of(cluster);
    if (!files_exists(cluster->directory, name))
        return true;
    uint64_t size;
    int fd = files_open_to_read(cluster->directory, name, &size, error);
    if (fd < 0)
        return false;
    bool is_read = size <= FILE_MAX_BYTES || text_fail(error, "%s is too large to be a cluster's configuration", name);
    if (is_read && size && read(fd, buffer_extend(contents, size), size) != (ssize_t)size)
        is_read = files_fail(error, "read", name);
    close(fd);
    return is_read;
}

static bool load(struct cluster *cluster, struct text *error) {
    const char *path = cluster->settings.file_name, *name = file_name_of(cluster);
    struct text directory = {0}, cause = {0};
    text_printf(&directory, "%.*s.", (int)(name - path), path);
    cluster->directory = files_open_directory(directory.data, false, error);
    text_free(&directory);
    struct buffer contents = {.memory = cluster->instance->memory};
    bool is_loaded =
        cluster->directory >= 0 && files_check_name(slice_of(name), error) &&
        file_lock_take(&cluster->lock, cluster->directory, name, cluster->instance->log, error) &&
        read_file(cluster, &contents, error) &&
        (bus_load(cluster->bus, buffer_slice(&contents), &cause) || text_fail(error, "%s: %s", path, cause.data));
    buffer_free(&contents);
    text_free(&cause);
    return is_loaded;
}

static bool start(struct service *service, struct text *error) {
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, service);
    struct instance *instance = cluster->instance;
    if (!cluster->settings.is_enabled)
        return true;
    if (!cluster_options_check(cluster, error))
        return false;
    if (instance->is_replica)
        return text_fail(error, "replicaof is not allowed in cluster mode: use CLUSTER REPLICATE");
    cluster->bus = bus_create(instance->memory, &cluster->host, random_seed());
    cluster->settings.bus.uses_tls = instance->tls.for_cluster;
    cluster->bus->settings = cluster->settings.bus;
    bus_set_time(cluster->bus, instance->monotonic_us / 1000, instance->wall_us / 1000);
    cluster->links = links_create(cluster, duties_apply);
    if (!load(cluster, error) || !configure(cluster, error))
        return false;
    if (!bus_settle(cluster->bus))
        return text_fail(error, "Cannot write %s", cluster->settings.file_name);
    log_write(instance->log, LOG_LEVEL_NOTICE, "This is cluster node %s", cluster->bus->myself->id);
    instance->sharding = &cluster->sharding;
    keyspace_index_by_slot(instance->keyspace);
    routing_start(cluster);
    struct endpoint primary = duties_primary(cluster);
    replication_start_as_replica(cluster->replication, &primary);
    return true;
}

/* Keys are never dropped for being in the wrong place: their slot is taken, or left open for the tools to fix. */
static void account_for_keys(struct cluster *cluster) {
    struct bus *bus = cluster->bus;
    size_t taken = 0, opened = 0;
    for (unsigned slot = 0; slot < HASH_SLOT_COUNT && node_is_primary(bus->myself); slot++) {
        if (!keyspace_slot_size(cluster->instance->keyspace, slot) || bus->owners[slot] == bus->myself ||
            bus->partners[slot] || slot_set_has(&bus->lost, slot))
            continue;
        *(bus->owners[slot] ? &opened : &taken) += 1;
        if (bus->owners[slot])
            slot_set_partner(bus, slot, bus->owners[slot]);
        else
            slot_set_owner(bus, slot, bus->myself);
    }
    if (taken || opened)
        log_write(cluster->instance->log, LOG_LEVEL_WARNING,
                  "There are keys in slots that were not this node's: it takes %zu slots that had no owner, and marks "
                  "%zu of others as importing",
                  taken, opened);
}

static bool start_late(struct service *service, struct text *error) {
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, late_service);
    const struct keyspace *keyspace = cluster->instance->keyspace;
    if (!cluster->bus)
        return true;
    for (uint32_t db = 1; db < database_count(keyspace); db++) {
        if (database_size(keyspace, db).keys)
            return text_fail(error, "There are keys in database %" PRIu32 ", and a cluster has only database 0", db);
    }
    account_for_keys(cluster);
    cluster->is_running = true;
    bus_settle(cluster->bus);
    duties_apply(cluster);
    return true;
}

static void tick(struct service *service) {
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, service);
    struct instance *instance = cluster->instance;
    transfers_tick(cluster->transfers);
    if (!cluster->is_running)
        return;
    bus_set_time(cluster->bus, instance->monotonic_us / 1000, instance->wall_us / 1000);
    /* CONFIG SET tells only an option's owner, so this is how a new `port` or `bind` is noticed. */
    if (instance->monotonic_us >= cluster->next_configuring_us) {
        struct text error = {0};
        if (!reconfigure(cluster, &error))
            log_write(instance->log, LOG_LEVEL_WARNING, "%s", error.data);
        text_free(&error);
        cluster->next_configuring_us = instance->monotonic_us + 1000000;
    }
    duties_progress(cluster);
    bus_tick(cluster->bus);
    links_tick(cluster->links);
    cluster->trusted_until_us = instance->monotonic_us + 2000 * (int64_t)BUS_TICK_MS;
    duties_apply(cluster);
}

static bool step(struct service *service) {
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, service);
    bool has_more = transfers_step(cluster->transfers);
    return (cluster->is_running && duties_purge_step(cluster)) || has_more;
}

static void before_replies(struct service *service) {
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, service);
    if (!cluster->bus)
        return;
    /* Clients wait for a manual failover, so it goes on as soon as writes are held, and as soon as the stream has
     * caught up. */
    if (cluster->bus->handover.end_ms && !cluster->bus->handover.is_ready) {
        bus_advance(cluster->bus);
        duties_apply(cluster);
    }
    links_flush(cluster->links);
}

static void forget_client(struct service *service, struct client *client) {
    routing_forget_client(CONTAINER_OF(service, struct cluster, service), client);
}

static void destroy(struct service *service) {
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, service);
    transfers_destroy(cluster->transfers);
    admission_remove_gate(&cluster->routing_gate);
    admission_remove_gate(&cluster->holding_gate);
    chain_remove(&cluster->applying.link);
    cluster->instance->sharding = NULL;
    if (cluster->bus) {
        bus_destroy(cluster->bus);
        links_destroy(cluster->links);
    }
    file_lock_release(&cluster->lock);
    if (cluster->directory >= 0)
        close(cluster->directory);
    memory_free(cluster->instance->memory, cluster);
}

static bool prepare_shutdown(struct service *service, unsigned flags) {
    (void)flags;
    struct cluster *cluster = CONTAINER_OF(service, struct cluster, service);
    if (cluster->is_running)
        nodes_file_save(cluster->bus, SAVE_SOON);
    return true;
}

struct cluster *cluster_install(struct instance *instance) {
    struct cluster *cluster = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *cluster);
    *cluster =
        (struct cluster){.instance = instance,
                         .service = {.start = start,
                                     .tick = tick,
                                     .step = step,
                                     .before_replies = before_replies,
                                     .forget_client = forget_client,
                                     .prepare_shutdown = prepare_shutdown,
                                     .destroy = destroy,
                                     .add_findings = cluster_add_findings,
                                     .why_not_ready = cluster_why_not_ready,
                                     .write_tables = cluster_write_tables},
                         .late_service.start = start_late,
                         .sharding = {.publish = publish, .is_settled = is_settled, .last_settled = last_settled},
                         .host = {.save = save, .progress = progress, .deliver = deliver, .log = write_log},
                         .reconfigure = reconfigure,
                         .directory = -1};
    instance_add_service(instance, &cluster->service);
    cluster_options_declare(cluster);
    duties_init(cluster);
    routing_install(cluster);
    view_commands_install(cluster);
    node_commands_install(cluster);
    slot_commands_install(cluster);
    return cluster;
}

void cluster_attach(struct cluster *cluster, struct persistence *persistence, struct replication *replication) {
    cluster->persistence = persistence;
    cluster->replication = replication;
    cluster->transfers = transfers_create(cluster->instance, replication);
    migrate_install(cluster);
    instance_add_service(cluster->instance, &cluster->late_service);
}
