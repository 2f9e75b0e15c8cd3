/* Applies a primary's stream, and adds it to this server's history. The offset passes only whole transactions. */
#pragma once

#include "replication/state.h"

struct applier {
    struct replication *replication;
    struct client *client; /* NULL while it is closed */
    struct output replies;
    struct output transaction;   /* its bytes so far */
    struct assembler *assembler; /* of a command that comes in pieces, or NULL */
    size_t assembled_bytes;
    struct observer observer;
    struct text *error;
    bool is_asked_for_offset; /* for the owner to clear */
    /* An offset that the log is yet to sync, with its effects_position, and the last that it has. */
    int64_t pending_offset, synced_offset;
    uint64_t pending_position;
};

/* The applier speaks for `client` until it is closed, and drops its replies. */
void applier_open(struct applier *applier, struct replication *replication, struct client *client);
/* Drops what is incomplete. Does nothing to one that is closed. */
void applier_close(struct applier *applier);
/* False when a command cannot be applied: `error` names it, and the data may no longer be that of any offset. */
bool applier_feed(struct applier *applier, struct slice input, struct text *error);
/* Up to where the stream is known to be synced to this server's log, or -1. Call it now and then to keep it fresh. */
int64_t applier_synced_offset(struct applier *applier);
