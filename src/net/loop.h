/* The event loop: descriptors and timers. */
#pragma once

#include <sys/epoll.h>

#include "base/chain.h"
#include "memory/memory.h"

struct loop;

/* Level-triggered. `events` are epoll's. */
struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t events);
    bool while_busy; /* also served by loop_poll_busy */
    bool registered;
    uint32_t events;
    struct chain raised_link;
};

/* Starts zeroed but for `fire`. Fires once. */
struct timer {
    void (*fire)(struct timer *timer);
    uint32_t heap_place;
};

/* NULL, with errno, on failure. */
struct loop *loop_create(struct memory *memory);
void loop_destroy(struct loop *loop);

/* Starts watching or changes the events. False, with errno, when the kernel refuses. */
bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events);
/* Call before closing the descriptor. The watch may be freed at once, even from a callback. */
void loop_unwatch(struct loop *loop, struct watch *watch);
/* Serves it in the next turn as if its descriptor were readable, if it then watches for that. */
void loop_raise(struct loop *loop, struct watch *watch);

/* Restarts a timer that is running. */
void loop_start_timer(struct loop *loop, struct timer *timer, int64_t delay_ms);
void loop_stop_timer(struct loop *loop, struct timer *timer);

/* Waits up to `timeout_ms` for events, and returns how many came. */
int loop_wait(struct loop *loop, int64_t timeout_ms);
/* The same, until a time in monotonic microseconds, or with 0 not at all. Both may end early. */
int loop_wait_until(struct loop *loop, int64_t deadline_us);
/* Whether that wait returned several. */
bool loop_is_crowded(const struct loop *loop);
/* Serves those events, and the timers that are due. */
void loop_serve(struct loop *loop);
/* From inside a long piece of work: serves, without waiting, only the watches that allow it. */
void loop_poll_busy(struct loop *loop);
