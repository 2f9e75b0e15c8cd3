#include "net/loop.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/check.h"
#include "base/clock.h"
#include "memory/heap.h"

enum {
    EVENTS_MAX = 128,
    ALARM_SLACK_US = 20,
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
    struct watch alarm; /* finer than epoll's own timeout. It is never read: each ring makes an edge */
    int64_t alarm_us;   /* INT64_MAX once it has rung */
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
    loop->alarm_us = INT64_MAX;
    loop->alarm = (struct watch){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    if (loop->alarm.fd >= 0 && loop_watch(loop, &loop->alarm, EPOLLIN | EPOLLET))
        return loop;
    int cause = errno;
    loop_destroy(loop);
    errno = cause;
    return NULL;
}

void loop_destroy(struct loop *loop) {
    CHECK(!loop->timers.count);
    if (loop->alarm.fd >= 0)
        close(loop->alarm.fd);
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
    for (int i = raised; i < round->count; i++) {
        if (round->events[i].data.ptr == &loop->alarm) {
            loop->alarm_us = INT64_MAX;
            round->events[i] = round->events[--round->count];
        }
    }
}

/* An alarm that is set for earlier is left alone, so most waits set no timer at all. */
static void set_alarm(struct loop *loop, int64_t deadline_us) {
    if (deadline_us > loop->alarm_us - ALARM_SLACK_US)
        return;
    int64_t delay_us = deadline_us - clock_monotonic_us();
    delay_us = MAX(delay_us, 1);
    struct itimerspec setting = {.it_value = {delay_us / 1000000, delay_us % 1000000 * 1000}};
    CHECK(timerfd_settime(loop->alarm.fd, 0, &setting, NULL) == 0);
    loop->alarm_us = deadline_us;
}

int loop_wait_until(struct loop *loop, int64_t deadline_us) {
    int64_t timer_us = heap_least_time(&loop->timers);
    if (deadline_us && timer_us < deadline_us)
        deadline_us = timer_us > clock_monotonic_us() ? timer_us : 0;
    if (deadline_us)
        set_alarm(loop, deadline_us);
    wait_for(loop, &loop->round, deadline_us ? -1 : 0);
    return loop->round.count;
}

int loop_wait(struct loop *loop, int64_t timeout_ms) {
    return loop_wait_until(loop, timeout_ms > 0 ? clock_monotonic_us() + MIN(timeout_ms, DELAY_MAX_MS) * 1000 : 0);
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
