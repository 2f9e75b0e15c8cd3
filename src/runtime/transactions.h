/* What other modules may ask about a client's transaction. watches.h has its watched keys. */
#pragma once

#include "runtime/client.h"

/* The commands that are queued, and the memory that they hold. */
size_t transaction_length(const struct client *client);
size_t transaction_bytes(const struct client *client);
/* One of those commands; `index` is below the length. */
const struct request *transaction_request(const struct client *client, size_t index, const struct command **command);
const struct command *transaction_command_at(const struct client *client, size_t index, const struct request **request);

void transactions_install(struct instance *instance);
