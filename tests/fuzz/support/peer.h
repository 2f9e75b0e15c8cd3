/* A client of the server in this process, through a pipe. Every byte that it is sent must be well-formed RESP. */
#pragma once

#include "fuzz/support/server.h"

enum {
    PEERS_MAX = 3
};

/* Connects if need be, and turns the server until it has read the bytes or stops reading. */
void peer_send(struct server *server, size_t index, struct slice bytes);
void peers_close(void);
