/*
 * The handshake that puts the network's TLS layer on a socket. A step of one can take a millisecond of CPU time, so
 * they queue, and take turns with the clients that are already connected.
 */
#pragma once

#include "net/transport.h"

struct network;
struct negotiation;

/* Gets the established transport, or one with no socket and the cause. `peer` is the other side's address. */
typedef void negotiation_done(void *context, struct transport transport, const char *peer, const char *cause);

/* Takes over a non-blocking socket. `host` is the name that was dialled, or NULL for a socket that was accepted.
   `done` is called later, from the loop, and ends the negotiation. One that takes ten seconds fails. */
struct negotiation *negotiation_start(struct network *network, int fd, const char *host, negotiation_done *done,
                                      void *context);
/* Closes the socket. `done` is not called. */
void negotiation_cancel(struct negotiation *negotiation);
/* How many are under way. */
size_t negotiation_count(const struct network *network);
void negotiation_cancel_all(struct network *network);
