/* Lets a library that reads and writes a socket by itself speak through a transport's layer. */
#pragma once

#include "net/loop.h"
#include "net/transport.h"

struct relays {
    struct memory *memory;
    struct loop *loop;
    struct chain all; /* the oldest first */
    size_t count, count_max;
};

void relays_init(struct relays *relays, struct memory *memory, struct loop *loop, size_t count_max);
void relays_close_all(struct relays *relays);
/* Takes over the transport, and returns a non-blocking socket for its plain bytes, or -1. The relay ends when that is
   closed. When there are too many, the oldest is ended. */
int relays_open(struct relays *relays, struct transport transport);
