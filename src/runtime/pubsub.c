#include "runtime/pubsub.h"

#include "base/glob.h"
#include "base/metric.h"
#include "runtime/call.h"
#include "runtime/client_lists.h"
#include "runtime/effects.h"
#include "runtime/fan_out.h"
#include "runtime/rights.h"
#include "runtime/sharding.h"

struct pubsub {
    struct service service;
    struct instance *instance;
    struct task *audience_watcher;
    struct client_lists lists_by_kind[SUBSCRIPTION_KIND_COUNT];
    struct fan_out fan_out;
    uint64_t client_count;
};

struct subscriber {
    struct client_list_member member;
    struct client *client;
};

/* A client has this exactly while it is CLIENT_SUBSCRIBED, but for the time of a command that changes that. */
struct subscriptions {
    struct subscriber kinds[SUBSCRIPTION_KIND_COUNT];
};

static const struct {
    const char *subscribe, *unsubscribe, *message;
} words[SUBSCRIPTION_KIND_COUNT] = {
    [SUBSCRIPTION_CHANNEL] = {"subscribe", "unsubscribe", "message"},
    [SUBSCRIPTION_PATTERN] = {"psubscribe", "punsubscribe", "pmessage"},
    [SUBSCRIPTION_SHARD] = {"ssubscribe", "sunsubscribe", "smessage"},
};

size_t pubsub_subscription_count(const struct client *client, enum subscription_kind kind) {
    return client->subscriptions ? client->subscriptions->kinds[kind].member.entry_count : 0;
}

bool pubsub_all_subscriptions(const struct client *client, subscription_test *passes, const void *context) {
    for (int kind = 0; client->subscriptions && kind < SUBSCRIPTION_KIND_COUNT; kind++) {
        CHAIN_EACH (link, &client->subscriptions->kinds[kind].member.entries) {
            const struct client_list *list = CONTAINER_OF(link, struct client_list_entry, member_link)->list;
            if (!passes(context, kind, client_list_name(list)))
                return false;
        }
    }
    return true;
}

bool pubsub_has_audience(const struct pubsub *pubsub) {
    return pubsub->lists_by_kind[SUBSCRIPTION_CHANNEL].list_count ||
           pubsub->lists_by_kind[SUBSCRIPTION_PATTERN].list_count;
}

/* `list` and `about` may be NULL. */
static size_t deliver(struct pubsub *pubsub, const struct client_list *list, enum subscription_kind kind,
                      struct slice channel, struct slice message, const struct change *about) {
    if (!list)
        return 0;
    struct slice strings[PUSH_STRINGS_MAX] = {slice_of(words[kind].message)};
    size_t count = 1;
    if (kind == SUBSCRIPTION_PATTERN)
        strings[count++] = client_list_name(list);
    strings[count++] = channel;
    strings[count++] = message;
    struct push push;
    fan_out_begin(&push, &pubsub->fan_out, list, list->entry_count, strings, count);
    CHAIN_EACH (link, &list->entries) {
        struct client_list_member *member = CONTAINER_OF(link, struct client_list_entry, list_link)->member;
        struct client *client = CONTAINER_OF(member, struct subscriber, member)->client;
        if (!about || rights_allow_key(client, about->db, about->key, RIGHT_ANY))
            fan_out_send(&push, client);
    }
    fan_out_end(&push);
    return list->entry_count;
}

static size_t publish(struct pubsub *pubsub, struct slice channel, struct slice message, const struct change *about) {
    const struct client_list *exact = client_lists_find(&pubsub->lists_by_kind[SUBSCRIPTION_CHANNEL], 0, channel);
    size_t receivers = deliver(pubsub, exact, SUBSCRIPTION_CHANNEL, channel, message, about);
    CHAIN_EACH (link, &pubsub->lists_by_kind[SUBSCRIPTION_PATTERN].lists) {
        const struct client_list *pattern = CONTAINER_OF(link, struct client_list, link);
        if (glob_match(client_list_name(pattern), channel, false))
            receivers += deliver(pubsub, pattern, SUBSCRIPTION_PATTERN, channel, message, about);
    }
    return receivers;
}

size_t pubsub_publish(struct pubsub *pubsub, struct slice channel, struct slice message) {
    return publish(pubsub, channel, message, NULL);
}

void pubsub_announce(struct pubsub *pubsub, const struct change *change, struct slice channel, struct slice message) {
    publish(pubsub, channel, message, change);
}

static struct client_list_member *begin_changes(struct pubsub *pubsub, struct client *client,
                                                enum subscription_kind kind) {
    if (!client->subscriptions) {
        client->subscriptions = memory_allocate(pubsub->instance->memory, MEMORY_FIXED, sizeof *client->subscriptions);
        for (int each = 0; each < SUBSCRIPTION_KIND_COUNT; each++) {
            client_list_member_init(&client->subscriptions->kinds[each].member);
            client->subscriptions->kinds[each].client = client;
        }
        client->flags |= CLIENT_SUBSCRIBED;
        pubsub->client_count++;
    }
    return &client->subscriptions->kinds[kind].member;
}

static void end_changes(struct pubsub *pubsub, struct client *client) {
    if (pubsub->audience_watcher)
        pubsub->audience_watcher->run(pubsub->audience_watcher);
    for (int kind = 0; kind < SUBSCRIPTION_KIND_COUNT; kind++) {
        if (pubsub_subscription_count(client, kind) > 0)
            return;
    }
    memory_free(pubsub->instance->memory, client->subscriptions);
    client->subscriptions = NULL;
    client->flags &= ~(uint32_t)CLIENT_SUBSCRIBED;
    pubsub->client_count--;
}

/* A confirmation is a push, so CLIENT REPLY does not silence it. Follow with confirm_count. `name` may be NULL. */
static void confirm(const struct client *client, const char *word, const struct slice *name) {
    reply_push(client->out, 3);
    reply_bulk_text(client->out, word);
    if (name)
        reply_bulk(client->out, *name);
    else
        reply_null(client->out);
}

/* Shard channels are counted apart from the other two kinds. */
static void confirm_count(const struct client *client, enum subscription_kind kind) {
    size_t count = kind == SUBSCRIPTION_SHARD ? pubsub_subscription_count(client, kind)
                                              : pubsub_subscription_count(client, SUBSCRIPTION_CHANNEL) +
                                                    pubsub_subscription_count(client, SUBSCRIPTION_PATTERN);
    reply_integer(client->out, (int64_t)count);
}

static void subscribe(struct call *call, enum subscription_kind kind) {
    struct pubsub *pubsub = call->module;
    if (!call->client->connection || (call->nested && kind == SUBSCRIPTION_SHARD)) {
        static const char *const names[] = {"SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE"};
        call_error(call, "ERR %s isn't allowed for a DENY BLOCKING client", names[kind]);
        return;
    }
    const struct subscriptions *held = call->client->subscriptions;
    if ((kind == SUBSCRIPTION_PATTERN && !call_check_patterns(call, call->argv + 1, call->argc - 1)) ||
        !call_may_hold(call, held ? held->kinds[kind].member.bytes : 0,
                       client_lists_bytes_for(call->argv + 1, call->argc - 1)))
        return;
    struct client_list_member *member = begin_changes(pubsub, call->client, kind);
    for (size_t i = 1; i < call->argc; i++) {
        client_lists_join(&pubsub->lists_by_kind[kind], member, 0, call->argv[i]);
        confirm(call->client, words[kind].subscribe, &call->argv[i]);
        confirm_count(call->client, kind);
    }
    end_changes(pubsub, call->client);
}

/* `entry` may be NULL, and `name` may be its list's. */
static void unsubscribe_one(struct call *call, enum subscription_kind kind, struct client_list_entry *entry,
                            const struct slice *name) {
    struct pubsub *pubsub = call->module;
    confirm(call->client, words[kind].unsubscribe, name);
    if (entry)
        client_lists_leave(&pubsub->lists_by_kind[kind], entry);
    confirm_count(call->client, kind);
}

static void unsubscribe(struct call *call, enum subscription_kind kind) {
    struct pubsub *pubsub = call->module;
    struct client_list_member *member = begin_changes(pubsub, call->client, kind);
    if (call->argc > 1) {
        for (size_t i = 1; i < call->argc; i++)
            unsubscribe_one(call, kind, client_lists_find_entry(&pubsub->lists_by_kind[kind], member, 0, call->argv[i]),
                            &call->argv[i]);
    } else if (member->entry_count == 0) {
        unsubscribe_one(call, kind, NULL, NULL);
    } else {
        CHAIN_EACH (link, &member->entries) {
            struct client_list_entry *entry = CONTAINER_OF(link, struct client_list_entry, member_link);
            struct slice name = client_list_name(entry->list);
            unsubscribe_one(call, kind, entry, &name);
        }
    }
    end_changes(pubsub, call->client);
}

static void run_subscribe(struct call *call) {
    subscribe(call, SUBSCRIPTION_CHANNEL);
}

static void run_psubscribe(struct call *call) {
    subscribe(call, SUBSCRIPTION_PATTERN);
}

static void run_ssubscribe(struct call *call) {
    subscribe(call, SUBSCRIPTION_SHARD);
}

static void run_unsubscribe(struct call *call) {
    unsubscribe(call, SUBSCRIPTION_CHANNEL);
}

static void run_punsubscribe(struct call *call) {
    unsubscribe(call, SUBSCRIPTION_PATTERN);
}

static void run_sunsubscribe(struct call *call) {
    unsubscribe(call, SUBSCRIPTION_SHARD);
}

/* In a cluster, replicas get it over the bus like every other node. */
static void finish_publishing(struct call *call, size_t receivers) {
    struct sharding *sharding = call->instance->sharding;
    if (sharding) {
        sharding->publish(sharding, call->argv[1], call->argv[2], call->command->row.keys[0].flags & KEY_NOT_KEY);
    } else if (call_has_followers(call)) {
        struct effect effect = {.db = EFFECT_ANY_DB, .argv = call->argv, .argc = call->argc, .transient = true};
        effects_emit(call->instance->effects, &effect);
    }
    reply_integer(call->out, (int64_t)receivers);
}

static void run_publish(struct call *call) {
    finish_publishing(call, pubsub_publish(call->module, call->argv[1], call->argv[2]));
}

static const struct client_lists *client_lists_of(const struct call *call, enum subscription_kind kind) {
    return &((const struct pubsub *)call->module)->lists_by_kind[kind];
}

size_t pubsub_publish_sharded(struct pubsub *pubsub, struct slice channel, struct slice message) {
    const struct client_list *list = client_lists_find(&pubsub->lists_by_kind[SUBSCRIPTION_SHARD], 0, channel);
    return deliver(pubsub, list, SUBSCRIPTION_SHARD, channel, message, NULL);
}

static void run_spublish(struct call *call) {
    finish_publishing(call, pubsub_publish_sharded(call->module, call->argv[1], call->argv[2]));
}

void pubsub_drop_shard_channels(struct pubsub *pubsub, bool (*stays)(void *context, struct slice channel),
                                void *context) {
    struct client_lists *lists = &pubsub->lists_by_kind[SUBSCRIPTION_SHARD];
    CHAIN_EACH (link, &lists->lists) {
        struct client_list *list = CONTAINER_OF(link, struct client_list, link);
        struct slice channel = client_list_name(list);
        /* The list goes with its last entry. */
        for (size_t left = stays(context, channel) ? 0 : list->entry_count; left > 0; left--) {
            struct client_list_entry *entry = CONTAINER_OF(list->entries.next, struct client_list_entry, list_link);
            struct client *client = CONTAINER_OF(entry->member, struct subscriber, member)->client;
            confirm(client, words[SUBSCRIPTION_SHARD].unsubscribe, &channel);
            client_lists_leave(lists, entry);
            confirm_count(client, SUBSCRIPTION_SHARD);
            end_changes(pubsub, client);
            connection_send_soon(client->connection);
        }
    }
}

static void list_channels(struct call *call, enum subscription_kind kind) {
    if (call->argc > 3) {
        call_subcommand_error(call);
        return;
    }
    if (!call_check_patterns(call, call->argv + 2, call->argc - 2))
        return;
    struct output_mark mark = output_leave_mark(call->out);
    size_t count = 0;
    CHAIN_EACH (link, &client_lists_of(call, kind)->lists) {
        struct slice name = client_list_name(CONTAINER_OF(link, struct client_list, link));
        if (call->argc == 2 || glob_match(call->argv[2], name, false)) {
            reply_bulk(call->out, name);
            count++;
        }
    }
    reply_array_at(call->out, mark, count);
}

static void count_subscribers(struct call *call, enum subscription_kind kind) {
    reply_array(call->out, (call->argc - 2) * 2);
    for (size_t i = 2; i < call->argc; i++) {
        const struct client_list *list = client_lists_find(client_lists_of(call, kind), 0, call->argv[i]);
        reply_bulk(call->out, call->argv[i]);
        reply_integer(call->out, list ? (int64_t)list->entry_count : 0);
    }
}

static void run_channels(struct call *call) {
    list_channels(call, SUBSCRIPTION_CHANNEL);
}

static void run_shardchannels(struct call *call) {
    list_channels(call, SUBSCRIPTION_SHARD);
}

static void run_numsub(struct call *call) {
    count_subscribers(call, SUBSCRIPTION_CHANNEL);
}

static void run_shardnumsub(struct call *call) {
    count_subscribers(call, SUBSCRIPTION_SHARD);
}

static void run_numpat(struct call *call) {
    reply_integer(call->out, (int64_t)client_lists_of(call, SUBSCRIPTION_PATTERN)->list_count);
}

enum {
    INSPECTS = COMMAND_PUBSUB | COMMAND_ANY_TIME,
    SUBSCRIBES = INSPECTS | COMMAND_NO_SCRIPT | COMMAND_WHILE_SUBSCRIBED,
    PUBLISHES = INSPECTS | COMMAND_FAST | COMMAND_MAY_REPLICATE,
};

static const struct command_row command_rows[] = {
    {"subscribe", run_subscribe, -2, SUBSCRIBES | CONCERNS(SUBJECT_CHANNELS), NO_KEYS, "channel [channel ...]",
     "Listens to channels."},
    {"psubscribe", run_psubscribe, -2, SUBSCRIBES | CONCERNS(SUBJECT_PATTERNS), NO_KEYS, "pattern [pattern ...]",
     "Listens to channels that match patterns."},
    {"ssubscribe",
     run_ssubscribe,
     -2,
     SUBSCRIBES | CONCERNS(SUBJECT_CHANNELS),
     {KEY_RANGE(1, -1, 1, KEY_NOT_KEY)},
     "shardchannel [shardchannel ...]",
     "Listens to shard channels."},
    {"unsubscribe", run_unsubscribe, -1, SUBSCRIBES, NO_KEYS, "[channel [channel ...]]",
     "Stops listening to channels."},
    {"punsubscribe", run_punsubscribe, -1, SUBSCRIBES, NO_KEYS, "[pattern [pattern ...]]",
     "Stops listening to patterns."},
    {"sunsubscribe",
     run_sunsubscribe,
     -1,
     SUBSCRIBES,
     {KEY_RANGE(1, -1, 1, KEY_NOT_KEY)},
     "[shardchannel [shardchannel ...]]",
     "Stops listening to shard channels."},
    {"publish", run_publish, 3, PUBLISHES | CONCERNS(SUBJECT_FIRST_IS_CHANNEL), NO_KEYS, "channel message",
     "Sends a message to a channel."},
    {"spublish",
     run_spublish,
     3,
     PUBLISHES | CONCERNS(SUBJECT_FIRST_IS_CHANNEL),
     {KEY(1, KEY_NOT_KEY)},
     "shardchannel message",
     "Sends a message to a shard channel."},
    {"pubsub|channels", run_channels, -2, INSPECTS, NO_KEYS, "[pattern]", "Lists the channels that have subscribers."},
    {"pubsub|shardchannels", run_shardchannels, -2, INSPECTS, NO_KEYS, "[pattern]",
     "Lists the shard channels that have subscribers."},
    {"pubsub|numsub", run_numsub, -2, INSPECTS, NO_KEYS, "[channel [channel ...]]",
     "Counts the subscribers of channels."},
    {"pubsub|shardnumsub", run_shardnumsub, -2, INSPECTS, NO_KEYS, "[shardchannel [shardchannel ...]]",
     "Counts the subscribers of shard channels."},
    {"pubsub|numpat", run_numpat, 2, INSPECTS, NO_KEYS, "", "Counts the patterns that have subscribers."},
};

static double read_channels(void *owner) {
    return (double)((const struct pubsub *)owner)->lists_by_kind[SUBSCRIPTION_CHANNEL].list_count;
}

static double read_patterns(void *owner) {
    return (double)((const struct pubsub *)owner)->lists_by_kind[SUBSCRIPTION_PATTERN].list_count;
}

static double read_shard_channels(void *owner) {
    return (double)((const struct pubsub *)owner)->lists_by_kind[SUBSCRIPTION_SHARD].list_count;
}

static const struct metric_row metric_rows[] = {
    {"clients", "pubsub_clients", METRIC_GAUGE, offsetof(struct pubsub, client_count),
     .help = "Clients with a subscription."},
    {"stats", "pubsub_channels", METRIC_GAUGE, .read = read_channels, .help = "Channels with a subscriber."},
    {"stats", "pubsub_patterns", METRIC_GAUGE, .read = read_patterns, .help = "Patterns with a subscriber."},
    {"stats", "pubsubshard_channels", METRIC_GAUGE, .read = read_shard_channels,
     .help = "Shard channels with a subscriber."},
};

static void forget_client(struct service *service, struct client *client) {
    struct pubsub *pubsub = CONTAINER_OF(service, struct pubsub, service);
    if (!client->subscriptions)
        return;
    for (int kind = 0; kind < SUBSCRIPTION_KIND_COUNT; kind++)
        client_lists_leave_all(&pubsub->lists_by_kind[kind], &client->subscriptions->kinds[kind].member);
    end_changes(pubsub, client);
}

static void tick(struct service *service) {
    fan_out_clear(&CONTAINER_OF(service, struct pubsub, service)->fan_out);
}

static void destroy(struct service *service) {
    struct pubsub *pubsub = CONTAINER_OF(service, struct pubsub, service);
    fan_out_clear(&pubsub->fan_out);
    for (int kind = 0; kind < SUBSCRIPTION_KIND_COUNT; kind++)
        client_lists_destroy(&pubsub->lists_by_kind[kind]);
    memory_free(pubsub->instance->memory, pubsub);
}

void pubsub_watch_audience(struct pubsub *pubsub, struct task *watcher) {
    pubsub->audience_watcher = watcher;
}

void pubsub_install(struct instance *instance) {
    struct pubsub *pubsub = memory_allocate(instance->memory, MEMORY_FIXED, sizeof *pubsub);
    *pubsub = (struct pubsub){.service = {.tick = tick, .forget_client = forget_client, .destroy = destroy},
                              .fan_out.memory = instance->memory,
                              .instance = instance};
    for (int kind = 0; kind < SUBSCRIPTION_KIND_COUNT; kind++)
        client_lists_init(&pubsub->lists_by_kind[kind], instance->memory, random_seed());
    instance->pubsub = pubsub;
    instance_add_service(instance, &pubsub->service);
    command_table_add(instance->commands, "pubsub", command_rows, COUNT_OF(command_rows), pubsub);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), pubsub);
}
