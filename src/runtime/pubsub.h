/* Publish and subscribe, for other modules. */
#pragma once

#include "keyspace/feed.h"
#include "runtime/client.h"

enum subscription_kind {
    SUBSCRIPTION_CHANNEL,
    SUBSCRIPTION_PATTERN,
    SUBSCRIPTION_SHARD,
    SUBSCRIPTION_KIND_COUNT
};

/* Delivers to this server's subscribers of the channel and of patterns that match it. Returns how many got it. */
size_t pubsub_publish(struct pubsub *pubsub, struct slice channel, struct slice message);
/* The same for news of a key, which reaches only those whose user may know of that key. */
void pubsub_announce(struct pubsub *pubsub, const struct change *change, struct slice channel, struct slice message);
size_t pubsub_publish_sharded(struct pubsub *pubsub, struct slice channel, struct slice message);
/* Unsubscribes everyone from the shard channels that are not to stay, and tells them. */
void pubsub_drop_shard_channels(struct pubsub *pubsub, bool (*stays)(void *context, struct slice channel),
                                void *context);
/* Whether pubsub_publish could reach anyone. */
bool pubsub_has_audience(const struct pubsub *pubsub);
/* Runs `watcher` at once whenever that may have changed. */
void pubsub_watch_audience(struct pubsub *pubsub, struct task *watcher);
size_t pubsub_subscription_count(const struct client *client, enum subscription_kind kind);
typedef bool subscription_test(const void *context, enum subscription_kind kind, struct slice name);
/* Whether each of the client's subscriptions passes the test. */
bool pubsub_all_subscriptions(const struct client *client, subscription_test *passes, const void *context);

void pubsub_install(struct instance *instance);
