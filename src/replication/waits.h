/* Waiting for replicas to confirm writes: a client in WAIT, and the server before it stops. */
#pragma once

#include "replication/state.h"

struct waits *waits_create(struct replication *replication);
void waits_destroy(struct waits *waits);
/* Call when a replica has confirmed an offset, and now and then. */
void waits_review(struct waits *waits);
void waits_before_replies(struct waits *waits);
/* For when the server becomes a replica. */
void waits_fail_all(struct waits *waits);
/* Holds every client, and returns when the replicas have all or shutdown-timeout is over. */
void waits_before_shutdown(struct waits *waits);
