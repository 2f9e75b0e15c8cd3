/*
 * The thread that runs the steps of handshakes. One step can take a millisecond or more, which the main thread's
 * clients would otherwise wait. All calls are for the main thread.
 */
#pragma once

#include "net/loop.h"
#include "net/transport.h"

/* From its submission until `done`, its layer and its result are the thread's. */
struct handshake_step {
    struct chain link;
    struct transport_layer *layer;
    void (*done)(struct handshake_step *step); /* called from the loop, even while that is busy */
    enum transport_progress progress;
    struct text error;
};

struct handshaker;

/* NULL, with errno, on failure. */
struct handshaker *handshaker_create(struct memory *memory, struct loop *loop);
/* No step may be left. `handshaker` may be NULL. */
void handshaker_destroy(struct handshaker *handshaker);
/* An urgent step goes before all that wait. */
void handshaker_submit(struct handshaker *handshaker, struct handshake_step *step, bool is_urgent);
/* Takes a step back, and waits for it if it is running. `done` is not called. */
void handshaker_withdraw(struct handshaker *handshaker, struct handshake_step *step);
