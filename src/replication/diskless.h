/* repl-diskless-load: a primary's image is loaded as it arrives, and touches no disk. */
#pragma once

#include "net/transport.h"
#include "replication/handshake.h"
#include "replication/state.h"

struct diskless_source {
    struct replication *replication;
    const struct transport *transport;
    const struct handshake *handshake;
    char *buffer; /* for reads */
    size_t buffer_bytes;
    struct slice *unread; /* in the buffer: what has come of the image, and afterwards what has come after it */
};

/* Whether the settings ask for it, with the data and the directory as they are now. */
bool diskless_is_wanted(const struct replication *replication);
/* Returns when the load has ended, as persistence_load_feed does. */
bool diskless_load(const struct diskless_source *source, struct rdb_position *position, struct text *error);
