/* The handshake that puts a layer on a socket. The loop waits for the socket; each step runs on the handshaker. */
#pragma once

#include "net/transport.h"

struct network;
struct negotiation;

/* Gets the established transport, or one with no socket and the cause. `peer` is the other side's address. The cause is
   empty for a client that left without a word, as a probe of the port does. */
typedef void negotiation_done(void *context, struct transport transport, const char *peer, const char *cause);

/* Takes over a non-blocking socket. `host` is the name that was dialled, or NULL for a socket that was accepted.
   `done` is called later, from the loop, and ends the negotiation. One that passes the provider's timeout fails. */
struct negotiation *negotiation_start(struct network *network, int fd, const char *host, negotiation_done *done,
                                      void *context);
/* The same with another provider than the network's. */
struct negotiation *negotiation_start_with(struct network *network, struct transport_provider *provider, int fd,
                                           const char *host, negotiation_done *done, void *context);
/* Closes the socket. `done` is not called. */
void negotiation_cancel(struct negotiation *negotiation);
/* How many are under way. */
size_t negotiation_count(const struct network *network);
void negotiation_cancel_all(struct network *network);
