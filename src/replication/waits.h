/* WAIT: clients that wait for replicas to confirm their writes. */
#pragma once

#include "replication/state.h"

struct waits *waits_create(struct replication *replication);
void waits_destroy(struct waits *waits);
/* Call when a replica has confirmed an offset. */
void waits_review(struct waits *waits);
/* Has the replicas asked for their offsets, once for all who want to know in this turn. */
void waits_ask_soon(struct waits *waits);
void waits_before_replies(struct waits *waits);
/* For when the server becomes a replica. */
void waits_fail_all(struct waits *waits);
