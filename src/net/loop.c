#include "net/loop.h"

#include <unistd.h>

#include "base/check.h"
#include "base/clock.h"
#include "memory/heap.h"

enum {
    EVENTS_MAX = 128,
    TIMERS_PER_TURN = 256
};

/* Some 35,000 years, which leaves room to count in microseconds. */
#define DELAY_MAX_MS (INT64_C(1) << 50)

/* What one wait returned. A watch that goes is struck from every round that is being served. */
struct round {
    struct round *outer;
    int count;
    struct epoll_event events[EVENTS_MAX];
};

struct loop {
    struct memory *memory;
    int epoll_fd;
    struct heap timers; /* by monotonic microseconds */
    struct chain raised;
    struct round *innermost;
    struct round round;
};

struct loop *loop_create(struct memory *memory) {
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return NULL;
    struct loop *loop = memory_allocate_zeroed(memory, sizeof *loop);
    loop->memory = loop->timers.memory = memory;
    loop->epoll_fd = epoll_fd;
    loop->innermost = &loop->round;
    chain_init(&loop->raised);
    return loop;
}

void loop_destroy(struct loop *loop) {
    CHECK(!loop->timers.count);
    close(loop->epoll_fd);
    memory_free(loop->memory, loop);
}

bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events) {
    if (watch->registered && watch->events == events)
        return true;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(loop->epoll_fd, watch->registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watch->fd, &event) != 0)
        return false;
    watch->registered = true;
    watch->events = events;
    return true;
}

void loop_unwatch(struct loop *loop, struct watch *watch) {
    if (!watch->registered)
        return;
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->registered = false;
    chain_remove(&watch->raised_link);
    for (struct round *round = loop->innermost; round; round = round->outer) {
        for (int i = 0; i < round->count; i++) {
            if (round->events[i].data.ptr == watch)
                round->events[i].data.ptr = NULL;
        }
    }
}

void loop_raise(struct loop *loop, struct watch *watch) {
    if (watch->registered && watch->events & EPOLLIN && !chain_is_linked(&watch->raised_link))
        chain_append(&loop->raised, &watch->raised_link);
}

void loop_start_timer(struct loop *loop, struct timer *timer, int64_t delay_ms) {
    heap_set(&loop->timers, &timer->heap_place, clock_monotonic_us() + MIN(delay_ms, DELAY_MAX_MS) * 1000);
}

void loop_stop_timer(struct loop *loop, struct timer *timer) {
    heap_remove(&loop->timers, &timer->heap_place);
}

static int take_raised(struct loop *loop, struct round *round) {
    int count = 0;
    CHAIN_EACH (link, &loop->raised) {
        struct watch *watch = CONTAINER_OF(link, struct watch, raised_link);
        if (count == EVENTS_MAX / 2)
            break;
        if (round->outer && !watch->while_busy)
            continue;
        chain_remove(link);
        if (watch->events & EPOLLIN)
            round->events[count++] = (struct epoll_event){.events = EPOLLIN, .data.ptr = watch};
    }
    return count;
}

/* A signal ends the wait early, with no events. */
static void wait_for(struct loop *loop, struct round *round, int timeout_ms) {
    int raised = take_raised(loop, round);
    int count = epoll_wait(loop->epoll_fd, round->events + raised, EVENTS_MAX - raised, raised ? 0 : timeout_ms);
    round->count = raised + MAX(count, 0);
}

int loop_wait(struct loop *loop, int64_t timeout_ms) {
    if (loop->timers.count && timeout_ms) {
        int64_t timer_ms = (heap_least_time(&loop->timers) - clock_monotonic_us() + 999) / 1000;
        timeout_ms = MIN(timeout_ms, timer_ms);
    }
    wait_for(loop, &loop->round, (int)MAX(timeout_ms, 0));
    return loop->round.count;
}

bool loop_is_crowded(const struct loop *loop) {
    return loop->round.count > 1;
}

static void serve_round(struct round *round, bool busy) {
    for (int i = 0; i < round->count; i++) {
        struct watch *watch = round->events[i].data.ptr;
        if (watch && (!busy || watch->while_busy))
            watch->ready(watch, round->events[i].events);
    }
    round->count = 0;
}

void loop_serve(struct loop *loop) {
    serve_round(&loop->round, false);
    if (!loop->timers.count)
        return;
    int64_t now_us = clock_monotonic_us();
    for (int fired = 0; fired < TIMERS_PER_TURN && heap_least_time(&loop->timers) <= now_us; fired++) {
        struct timer *timer = CONTAINER_OF(loop->timers.items[1].member, struct timer, heap_place);
        loop_stop_timer(loop, timer);
        timer->fire(timer);
    }
}

void loop_poll_busy(struct loop *loop) {
    struct round round = {.outer = loop->innermost};
    loop->innermost = &round;
    wait_for(loop, &round, 0);
    serve_round(&round, true);
    loop->innermost = round.outer;
}
