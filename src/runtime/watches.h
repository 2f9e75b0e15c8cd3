/* The keys that clients watch for their transactions. */
#pragma once

#include "runtime/client.h"

/* Declares its metrics. */
struct watchers *watchers_create(struct instance *instance);
void watchers_destroy(struct watchers *watchers);

/* A key of the client's database. From now on a change to it sets CLIENT_WATCH_FAILED. */
void watches_add(struct watchers *watchers, struct client *client, struct slice key);
/* Whether no watched key has changed or come due. */
bool watches_hold(struct client *client);
void watches_clear(struct watchers *watchers, struct client *client);
size_t watches_count(const struct client *client);
size_t watches_bytes(const struct client *client);
