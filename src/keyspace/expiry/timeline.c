#include "keyspace/expiry/timeline.h"

#include "keyspace/expiry/expiry.h"
#include "keyspace/state.h"

/* The two clocks are read one after the other, so they disagree a little without any step. */
enum {
    STEP_MIN_MS = 50
};

/* Far from zero, so that a restored idle time can be taken from it. */
#define ELAPSED_START_MS (INT64_C(1) << 40)

static void set_now(struct timeline *time, int64_t now_ms) {
    time->now_ms = now_ms;
    time->due_before_ms = time->replaying ? INT64_MIN : now_ms;
}

static int64_t skew_ms(const struct timeline *time) {
    return time->kept_skew_ms + time->held_back_ms;
}

static int64_t advance(struct keyspace *keyspace, int64_t wall_ms, int64_t monotonic_ms) {
    struct timeline *time = &keyspace->time;
    int64_t passed_ms = MAX(monotonic_ms - time->monotonic_ms, 0), step_ms = wall_ms - time->wall_ms - passed_ms;
    if (!time->elapsed_ms) {
        time->elapsed_ms = ELAPSED_START_MS;
        passed_ms = step_ms = 0;
    }
    time->wall_ms = wall_ms;
    time->monotonic_ms = monotonic_ms;
    time->elapsed_ms += passed_ms;
    use_note_time(keyspace);
    if (step_ms > -STEP_MIN_MS && step_ms < STEP_MIN_MS)
        step_ms = 0;
    keyspace->stats.clock_steps += step_ms != 0;
    if (keyspace->settings.clock_step == CLOCK_STEP_HOLD)
        time->kept_skew_ms -= step_ms;
    else
        time->held_back_ms = MAX(time->held_back_ms - step_ms, 0);
    /* After a step too small to be told from noise, the time waits for the clock. */
    set_now(time, MAX(time->now_ms, wall_ms + skew_ms(time)));
    return step_ms;
}

int64_t timeline_set(struct keyspace *keyspace, int64_t wall_ms, int64_t monotonic_ms) {
    keyspace_end_entries(keyspace);
    struct timeline *time = &keyspace->time;
    bool has_moved = wall_ms != time->wall_ms || monotonic_ms != time->monotonic_ms || !time->elapsed_ms;
    int64_t step_ms = has_moved ? advance(keyspace, wall_ms, monotonic_ms) : 0;
    /* A replica cannot remove its due keys, so it does not wait for them. */
    if (UNLIKELY(time->held_back_ms) &&
        (expiry_bound_ms(keyspace) >= time->now_ms || time->holders & HOLD_FOR_REPLICA)) {
        time->held_back_ms = 0;
        set_now(time, wall_ms + skew_ms(time));
    }
    return step_ms;
}

int64_t timeline_now(const struct keyspace *keyspace) {
    return keyspace->time.now_ms;
}

int64_t timeline_due_before(const struct keyspace *keyspace) {
    return keyspace->time.due_before_ms;
}

static int64_t shift(int64_t time_ms, int64_t by_ms) {
    int64_t shifted_ms;
    if (time_ms == NO_DEADLINE)
        return NO_DEADLINE;
    if (__builtin_add_overflow(time_ms, by_ms, &shifted_ms))
        return by_ms < 0 ? INT64_MIN : NO_DEADLINE - 1;
    return MIN(shifted_ms, NO_DEADLINE - 1);
}

int64_t timeline_from_unix(const struct keyspace *keyspace, int64_t unix_ms) {
    return shift(unix_ms, skew_ms(&keyspace->time));
}

int64_t timeline_to_unix(const struct keyspace *keyspace, int64_t deadline_ms) {
    return shift(deadline_ms, -skew_ms(&keyspace->time));
}

void timeline_hold(struct keyspace *keyspace, enum expiry_holder holder, bool held) {
    keyspace->time.holders = held ? keyspace->time.holders | holder : keyspace->time.holders & ~(unsigned)holder;
}

bool timeline_is_held(const struct keyspace *keyspace) {
    return keyspace->time.holders && !keyspace->time.replaying;
}

void timeline_override_hold(struct keyspace *keyspace, bool overrides) {
    keyspace->time.overrides_hold = overrides;
}

void timeline_set_replaying(struct keyspace *keyspace, bool replaying) {
    keyspace->time.replaying = replaying;
    set_now(&keyspace->time, keyspace->time.now_ms);
}
