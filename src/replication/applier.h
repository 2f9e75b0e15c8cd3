/* Applies a primary's stream, and adds it to this server's history. The offset passes only whole transactions. */
#pragma once

#include "replication/state.h"
#include "runtime/replay.h"

struct applier {
    struct replication *replication;
    struct client *client; /* NULL while it is closed */
    struct replay replay;
    struct output transaction;   /* its bytes so far */
    struct assembler *assembler; /* of a command that comes in pieces, or NULL */
    size_t assembled_bytes;
    bool is_assembled;        /* that command is whole, but has had to wait */
    struct observer recorder; /* of a command that may wait: it joins the history once it has run, */
    struct slice unrecorded;  /* with these bytes, or those in `transaction` */
    uint64_t start_ticks;     /* of the present applier_feed */
    struct text *error;
    /* An offset that the log is yet to sync, with its effects_position, and the last that it has. */
    int64_t pending_offset, synced_offset;
    uint64_t pending_position;
};

/* The applier speaks for `client` until it is closed, and drops its replies. */
void applier_open(struct applier *applier, struct replication *replication, struct client *client);
/* Drops what is incomplete. Does nothing to one that is closed. */
void applier_close(struct applier *applier);
/* Takes from the front of `input` for about a millisecond, or until replay_is_waiting. Once that has ended, or if
   `is_assembled`, call it again without more input. False when a command cannot be applied: `error` names it, and the
   data may no longer be that of any offset. */
bool applier_feed(struct applier *applier, struct slice *input, struct text *error);
/* Up to where the stream is known to be synced to this server's log, or -1. Call it now and then to keep it fresh. */
int64_t applier_synced_offset(struct applier *applier);
