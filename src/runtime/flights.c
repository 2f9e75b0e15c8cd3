#include "runtime/flights.h"

#include "base/metric.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "keyspace/rules/rules.h"
#include "runtime/client_lists.h"
#include "runtime/module.h"
#include "runtime/rights.h"
#include "runtime/watches.h"

enum {
    TABLE_MAX_BYTES = 8 * MIB,
    TABLE_SHARE = 100,
    TABLE_MIN_BYTES = 64 * KIB,
    KEY_MAX_BYTES = 4 * KIB,
    /* A key that so many leaders in a row have not written is one that nobody caches: nobody waits for it a while. */
    LEADERS_MAX = 4,
    OPEN_PERIODS = 10,
    WAIT_CHAIN_MAX = 32,
};

struct flights {
    struct module module;
    struct feed_listener listener;
    struct client_lists keys;
    struct name_map roles; /* by client */
    struct chain all;      /* the oldest first */
    size_t bytes;
    uint64_t unprotected;
};

struct flight {
    struct flights *flights;
    struct client_list_member member;
    struct client_list *key;
    uint32_t db;
    struct chain link, leader_link;
    struct chain waiters;  /* clients, by their `postponed_link` */
    struct client *leader; /* NULL while nobody waits for it */
    struct timer timer;
    int64_t period_ms;    /* that each leader gets */
    int64_t refreshed_ms; /* the deadline ahead of which its leader was chosen, or NO_DEADLINE */
    int64_t written_ms;   /* when the key was last written since then, or 0 */
    unsigned failed_leaders;
};

/* A client's part. */
struct flight_roles {
    struct chain led;
    struct flight *awaited;
};

static struct instance *instance_of(const struct flight *flight) {
    return flight->flights->module.instance;
}

static struct flight *find(const struct flights *flights, uint32_t db, struct slice key) {
    const struct client_list *list = client_lists_find(&flights->keys, db, key);
    if (!list)
        return NULL;
    return CONTAINER_OF(CONTAINER_OF(list->entries.next, struct client_list_entry, list_link)->member, struct flight,
                        member);
}

static struct slice name_of(const struct client *client) {
    return (struct slice){(const char *)&client->id, sizeof client->id};
}

static struct flight_roles *roles_of(const struct client *client) {
    struct name_entry *entry = name_map_add(&client->instance->flights->roles, name_of(client));
    if (!entry->value) {
        struct flight_roles *roles = entry->value = memory_allocate_zeroed(client->instance->memory, sizeof *roles);
        chain_init(&roles->led);
    }
    return entry->value;
}

/* NULL when none is left. */
static struct client *wake_one(struct flight *flight) {
    struct chain *link = chain_pop(&flight->waiters);
    if (!link)
        return NULL;
    struct client *client = CONTAINER_OF(link, struct client, postponed_link);
    roles_of(client)->awaited = NULL;
    connection_resume(client->connection);
    return client;
}

static void set_leader(struct flight *flight, struct client *leader) {
    chain_remove(&flight->leader_link);
    flight->leader = leader;
    if (leader)
        chain_append(&roles_of(leader)->led, &flight->leader_link);
    else
        while (wake_one(flight))
            continue;
}

static void end(struct flight *flight) {
    struct flights *flights = flight->flights;
    struct instance *instance = instance_of(flight);
    set_leader(flight, NULL);
    loop_stop_timer(instance->loop, &flight->timer);
    chain_remove(&flight->link);
    flights->bytes -= sizeof *flight + flight->member.bytes;
    client_lists_leave_all(&flights->keys, &flight->member);
    memory_free(instance->memory, flight);
    if (chain_is_empty(&flights->all))
        feed_listen(instance->keyspace, &flights->listener, 0);
}

static void replace_leader(struct flight *flight) {
    struct client *next = wake_one(flight);
    if (!next) {
        end(flight);
        return;
    }
    set_leader(flight, next);
    loop_start_timer(instance_of(flight)->loop, &flight->timer, flight->period_ms);
    struct rule *rule = rules_find(instance_of(flight)->keyspace, client_list_name(flight->key));
    if (rule)
        rule->counts.flights++;
}

/* A key whose TTL is no longer than refresh-ahead would be rebuilt without end. So a refreshed one is left alone for
   half of its TTL, and its flight stays that long to remember it. False when it need not. */
static bool rests(struct flight *flight, const struct rule *rule, const struct object *object) {
    int64_t deadline_ms = object ? object_deadline(object) : NO_DEADLINE;
    if (!flight->written_ms || deadline_ms == NO_DEADLINE || deadline_ms == flight->refreshed_ms)
        return false;
    int64_t half_ms = (deadline_ms - flight->written_ms) / 2;
    int64_t left_ms = flight->written_ms + half_ms - timeline_now(instance_of(flight)->keyspace);
    if (half_ms >= rule->terms.refresh_ahead_ms || left_ms <= 0)
        return false;
    loop_start_timer(instance_of(flight)->loop, &flight->timer, left_ms);
    return true;
}

static void time_out(struct timer *timer) {
    struct flight *flight = CONTAINER_OF(timer, struct flight, timer);
    struct keyspace *keyspace = instance_of(flight)->keyspace;
    struct slice key = client_list_name(flight->key);
    struct rule *rule = rules_find(keyspace, key);
    if (rule && flight->written_ms && !instance_of(flight)->execution) {
        struct entry entry;
        keyspace_find(keyspace, flight->db, key, FIND_AS_STORED, &entry);
        if (rests(flight, rule, entry.object))
            return;
    }
    if (rule && !chain_is_empty(&flight->waiters))
        rule->counts.flight_timeouts++;
    if (chain_is_empty(&flight->waiters) || ++flight->failed_leaders < LEADERS_MAX) {
        replace_leader(flight);
        return;
    }
    set_leader(flight, NULL);
    flight->refreshed_ms = NO_DEADLINE;
    loop_start_timer(instance_of(flight)->loop, timer, MIN(flight->period_ms, INT32_MAX) * OPEN_PERIODS);
}

static void note_write(struct feed_listener *listener, const struct change *change) {
    struct flight *flight = find(CONTAINER_OF(listener, struct flights, listener), change->db, change->key);
    if (!flight)
        return;
    /* A write that keeps the deadline, such as the HSET before an EXPIRE, must not get a second reader chosen. */
    if (flight->refreshed_ms == NO_DEADLINE) {
        end(flight);
        return;
    }
    set_leader(flight, NULL);
    flight->written_ms = timeline_now(instance_of(flight)->keyspace);
}

/* The oldest flights go, unless someone waits for them. */
static bool make_space(struct flights *flights, size_t bytes) {
    size_t limit_bytes = room_limit(flights->module.instance->keyspace);
    size_t most_bytes =
        limit_bytes ? MIN(MAX(limit_bytes / TABLE_SHARE, TABLE_MIN_BYTES), TABLE_MAX_BYTES) : TABLE_MAX_BYTES;
    while (flights->bytes + bytes > most_bytes) {
        struct flight *oldest = CONTAINER_OF(flights->all.next, struct flight, link);
        flights->unprotected++;
        if (chain_is_empty(&oldest->waiters)) {
            end(oldest);
            continue;
        }
        chain_remove(&oldest->link);
        chain_append(&flights->all, &oldest->link);
        return false;
    }
    return true;
}

/* NULL when the table has no place for it. */
static struct flight *begin(struct flights *flights, struct client *leader, struct slice key, int64_t period_ms) {
    struct instance *instance = leader->instance;
    if (key.length > KEY_MAX_BYTES || !make_space(flights, sizeof(struct flight) + client_lists_bytes_for(&key, 1)))
        return NULL;
    struct flight *flight = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *flight);
    *flight = (struct flight){.flights = flights,
                              .timer.fire = time_out,
                              .period_ms = period_ms,
                              .refreshed_ms = NO_DEADLINE,
                              .db = leader->db};
    chain_init(&flight->waiters);
    client_list_member_init(&flight->member);
    flight->key = client_lists_join(&flights->keys, &flight->member, leader->db, key)->list;
    flights->bytes += sizeof *flight + flight->member.bytes;
    if (chain_is_empty(&flights->all))
        feed_listen(instance->keyspace, &flights->listener, CHANGE_ANY_WRITE & ~(CHANGE_EXPIRED | CHANGE_EVICTED));
    chain_append(&flights->all, &flight->link);
    set_leader(flight, leader);
    loop_start_timer(instance->loop, &flight->timer, period_ms);
    return flight;
}

static bool may_wait_for(const struct client *client, const struct flight *flight) {
    for (int hops = 0; hops < WAIT_CHAIN_MAX && flight->leader && flight->leader != client; hops++) {
        flight = roles_of(flight->leader)->awaited;
        if (!flight)
            return true;
    }
    return false;
}

/* A key of the request that has such a rule. */
struct ruled_key {
    struct rule *rule;
    struct entry entry;
    struct flight *flight;
};

static bool look_up(struct flights *flights, struct call *call, struct slice key, struct ruled_key *found) {
    found->rule = rules_find(call->keyspace, key);
    if (!found->rule || !rule_has_flights(found->rule))
        return false;
    keyspace_find(call->keyspace, call->client->db, key, FIND_AS_STORED, &found->entry);
    found->flight = find(flights, call->client->db, key);
    return true;
}

static bool waits(struct flights *flights, struct call *call, struct slice key) {
    struct ruled_key found;
    if (!look_up(flights, call, key, &found) || found.entry.object || !found.rule->terms.single_flight_ms ||
        !found.flight || !may_wait_for(call->client, found.flight))
        return false;
    found.rule->counts.waited++;
    roles_of(call->client)->awaited = found.flight;
    chain_remove(&call->client->postponed_link);
    chain_append(&found.flight->waiters, &call->client->postponed_link);
    return true;
}

static void lead_after_miss(struct flights *flights, struct call *call, const struct ruled_key *found) {
    struct flight *flight = found->flight;
    if (!found->rule->terms.single_flight_ms || (flight && (flight->leader || flight->refreshed_ms == NO_DEADLINE)))
        return;
    if (flight)
        end(flight);
    found->rule->counts.flights +=
        begin(flights, call->client, found->entry.key, found->rule->terms.single_flight_ms) != NULL;
}

static void lead_ahead(struct flights *flights, struct call *call, const struct ruled_key *found) {
    const struct rule_terms *terms = &found->rule->terms;
    int64_t deadline_ms = object_deadline(found->entry.object);
    if (!terms->refresh_ahead_ms || call->hidden_key ||
        deadline_ms - timeline_now(call->keyspace) > terms->refresh_ahead_ms || deadline_ms == NO_DEADLINE ||
        (found->flight &&
         (found->flight->refreshed_ms == deadline_ms || rests(found->flight, found->rule, found->entry.object))))
        return;
    if (found->flight)
        end(found->flight);
    /* Half of the time is left for a second try. */
    int64_t period_ms = MAX(terms->refresh_ahead_ms / 2, 1);
    if (terms->single_flight_ms)
        period_ms = MIN(period_ms, terms->single_flight_ms);
    struct flight *flight = begin(flights, call->client, found->entry.key, period_ms);
    if (!flight)
        return;
    flight->refreshed_ms = deadline_ms;
    found->rule->counts.refreshed++;
    call->hidden_key = found->entry.key.data;
}

bool flights_admit(struct flights *flights, struct call *call) {
    struct client *client = call->client;
    /* What is read under WATCH belongs to a transaction, and a client whose replies are off rebuilds nothing. */
    if (!client->connection || call->instance->is_replica || call->instance->execution ||
        client->flags & CLIENT_IN_MULTI || watches_count(client) || call->out != client->out)
        return true;
    struct key_list keys;
    call_find_keys(call, &keys);
    const struct key_run *run = keys.runs;
    for (size_t i = 0; i < run->count; i++) {
        if (waits(flights, call, key_run_at(run, call->argv, i)))
            return false;
    }
    for (size_t i = 0; i < run->count; i++) {
        struct ruled_key found;
        struct slice key = key_run_at(run, call->argv, i);
        /* Nobody must wait for a user that cannot write the key. */
        if (look_up(flights, call, key, &found) && rights_allow_key(client, client->db, key, RIGHT_WRITE))
            (found.entry.object ? lead_ahead : lead_after_miss)(flights, call, &found);
    }
    return true;
}

bool flights_is_refreshing(const struct call *call, struct slice key) {
    const struct flight *flight =
        rules_have_flights(call->keyspace) ? find(call->instance->flights, call->client->db, key) : NULL;
    return flight && flight->leader == call->client && flight->refreshed_ms != NO_DEADLINE;
}

static void forget_client(struct service *service, struct client *client) {
    struct flights *flights = module_of(service);
    struct name_entry *entry = flights->roles.count ? name_map_find(&flights->roles, name_of(client)) : NULL;
    if (!entry)
        return;
    struct flight_roles *roles = entry->value;
    if (roles->awaited)
        chain_remove(&client->postponed_link);
    while (!chain_is_empty(&roles->led))
        replace_leader(CONTAINER_OF(roles->led.next, struct flight, leader_link));
    memory_free(client->instance->memory, roles);
    name_map_remove(&flights->roles, entry);
}

static void destroy(struct service *service) {
    struct flights *flights = module_of(service);
    while (!chain_is_empty(&flights->all))
        end(CONTAINER_OF(flights->all.next, struct flight, link));
    client_lists_destroy(&flights->keys);
    name_map_clear(&flights->roles);
    module_free(service);
}

static double read_count(void *owner) {
    return (double)((const struct flights *)owner)->keys.list_count;
}

static const struct metric_row metric_rows[] = {
    {"stats", "flights_open", METRIC_GAUGE, .read = read_count,
     .help = "Keys that a client is expected to rebuild, under single-flight or refresh-ahead."},
    {"stats", "flights_dropped", METRIC_COUNTER, offsetof(struct flights, unprotected),
     .help = "Keys that lost that protection, or did not get it, as the table of flights was full."},
};

void flights_install(struct instance *instance) {
    struct flights *flights = instance->flights =
        module_create(instance, sizeof *flights, (struct service){.forget_client = forget_client, .destroy = destroy});
    flights->listener.notify = note_write;
    client_lists_init(&flights->keys, instance->memory, random_seed());
    name_map_init(&flights->roles, instance->memory, random_seed());
    chain_init(&flights->all);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), flights);
}
