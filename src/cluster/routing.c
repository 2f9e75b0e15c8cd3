#include "cluster/routing.h"

#include "cluster/bus/failures.h"
#include "cluster/bus/nodes_file.h"
#include "cluster/request_keys.h"
#include "cluster/transfers.h"
#include "keyspace/slots.h"

enum route {
    ROUTE_HERE,
    ROUTE_MOVED,
    ROUTE_ASK,
    ROUTE_CROSS_SLOT,
    ROUTE_TRY_AGAIN,
    ROUTE_UNSERVED,
    ROUTE_DOWN,
    ROUTE_READS_ONLY,
};

struct route_survey {
    struct cluster *cluster;
    struct call *call;
    unsigned slot; /* HASH_SLOT_COUNT while no key has been seen */
    struct slice first_key;
    bool has_keys, has_several; /* as against shard channels */
    bool has_present, has_missing;
};

static bool differs(void *context, struct slice key, unsigned flags) {
    (void)flags;
    return !slice_equal(*(const struct slice *)context, key);
}

/* A key that a script has declared was here when it began, even if it has deleted it since. */
static bool is_present(const struct route_survey *survey, struct slice key) {
    const struct call *call = survey->call;
    struct entry entry;
    return transfers_hold_key(survey->cluster->transfers, 0, key) ||
           keyspace_find(call->keyspace, 0, key, FIND_QUIETLY, &entry) ||
           (call->client->flags & CLIENT_SCRIPT && !request_keys_each(call->instance->execution->call, differs, &key));
}

static bool survey_key(void *context, struct slice key, unsigned flags) {
    struct route_survey *survey = context;
    unsigned slot = keyspace_slot_of(survey->call->keyspace, key);
    if (survey->slot == HASH_SLOT_COUNT)
        survey->first_key = key;
    else if (slot != survey->slot)
        return false;
    survey->slot = slot;
    survey->has_keys |= !(flags & KEY_NOT_KEY);
    if (slot_set_has(&survey->cluster->bus->moving, slot) && !(flags & KEY_NOT_KEY)) {
        survey->has_several |= !slice_equal(key, survey->first_key);
        *(is_present(survey, key) ? &survey->has_present : &survey->has_missing) = true;
    }
    return true;
}

/* After standing still for the node timeout, this node may have been replaced. */
static bool is_ok(struct cluster *cluster) {
    struct bus *bus = cluster->bus;
    if (cluster->instance->monotonic_us > cluster->trusted_until_us) {
        bus->now_ms = cluster->instance->monotonic_us / 1000;
        failures_judge_cluster(bus);
    }
    return bus->is_ok;
}

static enum route route_while_down(const struct route_survey *survey) {
    const struct cluster_settings *settings = &survey->cluster->settings;
    if (!survey->has_keys)
        return settings->publishes_when_down ? ROUTE_HERE : ROUTE_DOWN;
    if (!settings->reads_when_down)
        return ROUTE_DOWN;
    return survey->call->flags & COMMAND_WRITE ? ROUTE_READS_ONLY : ROUTE_HERE;
}

static enum route route_in_slot(const struct route_survey *survey) {
    const struct call *call = survey->call;
    const struct bus *bus = survey->cluster->bus;
    const struct cluster_node *owner = bus->owners[survey->slot];
    uint32_t client_flags = call_caller(call)->flags;
    bool is_moving = slot_set_has(&bus->moving, survey->slot);
    if (is_moving && call->flags & COMMAND_MIGRATES)
        return ROUTE_HERE;
    if (owner == bus->myself)
        return !survey->has_missing ? ROUTE_HERE : survey->has_present ? ROUTE_TRY_AGAIN : ROUTE_ASK;
    if (is_moving && (client_flags & CLIENT_ASKING || call->flags & COMMAND_ASKS))
        return survey->has_several && survey->has_missing ? ROUTE_TRY_AGAIN : ROUTE_HERE;
    bool may_read = !survey->has_keys || (client_flags & CLIENT_READONLY && !(call->flags & COMMAND_WRITE));
    return owner == bus->myself->primary && may_read ? ROUTE_HERE : ROUTE_MOVED;
}

static enum route find_route(struct route_survey *survey) {
    const struct call *call = survey->call;
    if (!request_keys_each(call, survey_key, survey))
        return ROUTE_CROSS_SLOT;
    if (survey->slot == HASH_SLOT_COUNT)
        return ROUTE_HERE;
    if (!survey->cluster->bus->owners[survey->slot])
        return ROUTE_UNSERVED;
    /* A script that has written cannot be stopped half way. */
    bool must_go_on = call->client->flags & CLIENT_SCRIPT && call->instance->execution->has_written;
    enum route route = must_go_on || is_ok(survey->cluster) ? ROUTE_HERE : route_while_down(survey);
    return route == ROUTE_HERE ? route_in_slot(survey) : route;
}

static void refuse_client(const struct route_survey *survey, enum route route) {
    static const char *const errors[] = {[ROUTE_CROSS_SLOT] = "CROSSSLOT Keys in request don't hash to the same slot",
                                         [ROUTE_TRY_AGAIN] = "TRYAGAIN Multiple keys request during rehashing of slot",
                                         [ROUTE_UNSERVED] = "CLUSTERDOWN Hash slot not served",
                                         [ROUTE_DOWN] = "CLUSTERDOWN The cluster is down",
                                         [ROUTE_READS_ONLY] =
                                             "CLUSTERDOWN The cluster is down and only accepts read commands"};
    struct call *call = survey->call;
    const struct bus *bus = survey->cluster->bus;
    /* Clients have to see the redirection of an EXEC, not an EXECABORT. */
    bool aborts_queue = call->aborts_queue;
    call->aborts_queue = false;
    if (route == ROUTE_MOVED || route == ROUTE_ASK) {
        const struct cluster_node *node = route == ROUTE_ASK ? bus->partners[survey->slot] : bus->owners[survey->slot];
        call_error(call, "%s %u %s:%u", route == ROUTE_ASK ? "ASK" : "MOVED", survey->slot,
                   cluster_endpoint(survey->cluster, node), node_client_port(node, client_uses_tls(call->client)));
    } else {
        call_error(call, "%s", errors[route]);
    }
    call->aborts_queue = aborts_queue;
}

static void refuse_script(struct call *call, enum route route) {
    if (route == ROUTE_READS_ONLY)
        call_error(call, "ERR Script attempted to execute a write command while the cluster is down and readonly");
    else if (route == ROUTE_DOWN)
        call_error(call, "ERR Script attempted to access a key while the cluster is down");
    else if (route == ROUTE_CROSS_SLOT)
        call_error(call, "ERR Command '%s' in script attempted to access keys that don't hash to the same slot",
                   call->command->row.name);
    else if (route == ROUTE_TRY_AGAIN)
        call_error(call,
                   "ERR Unable to execute multiple keys command '%s' in script because undeclared keys were "
                   "accessed during rehashing of the slot",
                   call->command->row.name);
    else if (route == ROUTE_UNSERVED)
        call_error(call, "ERR Script attempted to access a slot not served");
    else
        call_error(call, "ERR Script attempted to access a non local key in a cluster node");
}

static void route_for_script(struct route_survey *survey) {
    struct execution *execution = survey->call->instance->execution;
    enum route route = find_route(survey);
    if (route != ROUTE_HERE)
        refuse_script(survey->call, route);
    else if (survey->slot == HASH_SLOT_COUNT || !execution->keeps_to_slot)
        return;
    else if (execution->script_slot && execution->script_slot != survey->slot + 1)
        call_error(survey->call, "ERR Script attempted to access keys that do not hash to the same slot");
    else
        execution->script_slot = survey->slot + 1;
}

static void end_asking(struct cluster *cluster, struct client *client) {
    if (!(client->flags & CLIENT_ASKING))
        return;
    client->flags &= ~(uint32_t)CLIENT_ASKING;
    if (--cluster->asking_clients == 0)
        chain_remove(&cluster->asking_observer.link);
}

__attribute__((noinline)) static enum verdict route_fully(struct cluster *cluster, struct call *call) {
    struct route_survey survey = {cluster, call, .slot = HASH_SLOT_COUNT};
    struct execution *execution = call->instance->execution;
    if (call->client->flags & CLIENT_SCRIPT) {
        route_for_script(&survey);
        return call->failed ? VERDICT_REFUSE : VERDICT_PASS;
    }
    enum route route = find_route(&survey);
    /* A script's own request passes once more, when its flags are known. */
    if (execution && execution->caller == call->client && survey.slot < HASH_SLOT_COUNT)
        execution->script_slot = survey.slot + 1;
    /* EXEC has been routed as a whole. */
    if (route == ROUTE_HERE || call->nested)
        return VERDICT_PASS;
    refuse_client(&survey, route);
    if (!(call->client->flags & CLIENT_IN_MULTI) || call->flags & COMMAND_RUNS_QUEUE)
        end_asking(cluster, call->client);
    return VERDICT_REFUSE;
}

static enum verdict check(struct gate *gate, struct call *call) {
    struct cluster *cluster = CONTAINER_OF(gate, struct cluster, routing_gate);
    const struct bus *bus = cluster->bus;
    const struct instance *instance = call->instance;
    const struct command *command = call->command;
    if (LIKELY(command->first_key && !command->row.keys[0].last && !command->row.keys[1].flags && bus->is_ok &&
               !instance->execution && instance->monotonic_us <= cluster->trusted_until_us)) {
        unsigned slot = keyspace_slot_of(call->keyspace, call->argv[command->first_key]);
        if (LIKELY(slot_set_has(&bus->myself->slots, slot) && !slot_set_has(&bus->moving, slot)))
            return VERDICT_PASS;
    }
    return command->row.keys[0].flags || call->flags & COMMAND_RUNS_QUEUE ? route_fully(cluster, call) : VERDICT_PASS;
}

static void run_asking(struct call *call) {
    struct cluster *cluster = call->module;
    struct client *client = call_caller(call);
    if (!cluster_bus(call))
        return;
    if (!(client->flags & CLIENT_ASKING) && cluster->asking_clients++ == 0)
        chain_append(&call->instance->observers, &cluster->asking_observer.link);
    client->flags |= CLIENT_ASKING;
    reply_ok(call->out);
}

/* ASKING lasts for one command, or one transaction. */
static void note_command(struct observer *observer, const struct call *call) {
    if (!call->nested && !call->awaits_room && call->command->row.run != run_asking &&
        !(call->client->flags & CLIENT_IN_MULTI))
        end_asking(CONTAINER_OF(observer, struct cluster, asking_observer), call->client);
}

void routing_forget_client(struct cluster *cluster, struct client *client) {
    end_asking(cluster, client);
}

static const struct command_row command_rows[] = {
    {"asking", run_asking, 1, COMMAND_FAST | ALSO_IN(CATEGORY_CONNECTION), NO_KEYS, "",
     "Lets the next command use a slot that is being imported, after an ASK."},
};

void routing_install(struct cluster *cluster) {
    cluster->routing_gate = (struct gate){.place = GATE_CLUSTER, .check = check};
    cluster->asking_observer.ran = note_command;
    command_table_add(cluster->instance->commands, "cluster", command_rows, COUNT_OF(command_rows), cluster);
}

void routing_start(struct cluster *cluster) {
    admission_add_gate(cluster->instance, &cluster->routing_gate);
}
