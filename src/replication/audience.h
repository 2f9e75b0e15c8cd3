/*
 * Replicas of other kinds, which know fewer commands. All replicas get the same bytes, so effects are put in words that
 * all of them know. Where there are no such words:
 *
 * - A command that only sets TTLs of fields or members goes inside a script that ignores an unknown command. Redis
 *   would otherwise drop the whole transaction around it. The replica still gets the removals when they are due.
 * - Any other command ends the link of a replica that lacks it, by name, and only a full sync lets it back in.
 */
#pragma once

#include "replication/state.h"

struct replica;

/* For a replica that joins. The stream stays fit for its kind until the backlog is closed. */
void audience_add(struct replication *replication, const struct replica *replica);
void audience_reset(struct replication *replication);
/* Whether the replica would understand the stream from `offset` on. */
bool audience_may_continue(const struct replication *replication, const struct replica *replica, int64_t offset);
/* Adds one of this server's own effects to the stream. */
void audience_write(struct replication *replication, const struct effect *effect);
/* Call after passing on a command of a primary's, which cannot be reworded. `held_bytes` of its transaction
   have yet to join the stream. */
void audience_note_relayed(struct replication *replication, const struct command *command, size_t held_bytes);
