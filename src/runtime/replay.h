/*
 * Applies effects that come from the log or from a primary. They take the same path as a client's requests, but no gate
 * refuses them, nothing is due for them, and no key is evicted for them: their source has decided all that.
 */
#pragma once

#include "runtime/client.h"

struct replay {
    struct client *client;
    struct output replies; /* dropped, but for the cause of a failure */
    struct observer observer;
    struct text failure; /* "cannot apply COMMAND KEY: cause" after replay_apply has failed */
};

/* The replay speaks for `client` until it is closed. */
void replay_open(struct replay *replay, struct client *client);
void replay_close(struct replay *replay);
/* `command` is what the request resolves to, or NULL. False when it, or a command of the transaction that it ends, has
   failed or is none that a log or a primary may send; and when it has to wait. */
bool replay_apply(struct replay *replay, const struct command *command, const struct request *request);

/* Whether the last request is being prepared in the background (preparation.h). Apply it again once that has ended. */
static inline bool replay_is_waiting(const struct replay *replay) {
    return chain_is_linked(&replay->client->postponed_link);
}

static inline bool replay_is_in_transaction(const struct replay *replay) {
    return replay->client->flags & CLIENT_IN_MULTI;
}
