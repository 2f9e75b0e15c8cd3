/* The stream's identity, and what goes into it. */
#pragma once

#include "replication/state.h"

void history_init(struct replication *replication);
/* Goes on from the snapshot that was loaded at start, if that says where it stood. */
void history_resume(struct replication *replication);
/* Opens the backlog, or gives it the size that the settings now ask for. Only between commands, or in one that cannot
   be part of a transaction. */
void history_open(struct replication *replication);
bool history_is_open(const struct replication *replication);
/* The data no longer follows from any stream. The backlog must have no readers. */
void history_close(struct replication *replication);
/* The data is now that of a primary at this position. The backlog must have no readers. */
void history_adopt(struct replication *replication, const struct rdb_position *position);
/* The stream goes on under `id`, or with NULL under a new one. */
void history_branch(struct replication *replication, const char *id);
/* After a change of role: a primary records its effects, and a replica only passes on what it gets. */
void history_follow_role(struct replication *replication);

/* Whether a server that stands at `offset` of stream `id` has had nothing that this one has not. */
bool history_includes(const struct replication *replication, struct slice id, int64_t offset);
void history_describe(const struct replication *replication, struct rdb_position *position);
/* Sends a command that changes no data to the replicas. Only on a primary, between commands. */
void history_signal(struct replication *replication, const struct slice *argv, size_t argc);
/* 40 random hexadecimal digits. */
void history_draw_id(char id[ID_LENGTH + 1]);
