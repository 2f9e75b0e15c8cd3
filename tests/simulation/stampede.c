#include "stampede.h"

#include <sys/socket.h>
#include <unistd.h>

#include "runtime/main_loop.h"
#include "simulation.h"

enum {
    STEPS = 4000,
    READERS = 5,
    NOBODY = -1,
    FLIGHT_MS = 50,
    AHEAD_MS = 120,
    TTL_MS = 300,
    LEADERS_MAX = 4,
    OPEN_MS = 10 * FLIGHT_MS,
};

/* One key, as docs/stampedes.md describes it. */
struct stampede {
    struct whereabouts whereabouts;
    struct random random;
    struct machine *machine;
    uint64_t *tallies;
    struct node node;
    int sockets[READERS];
    const char *owed[READERS]; /* the reply that each must have by the end of the step */

    int64_t deadline_ms;
    int64_t flight_end_ms; /* 0 without a flight */
    int leader, failed_leaders;
    int waiters[READERS], waiter_count;
};

static const char hit[] = "$1\r\nv\r\n", miss[] = "$-1\r\n";

static void connect_reader(struct stampede *run, int reader) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 && client_accept(run->node.instance, ends[1]));
    run->sockets[reader] = ends[0];
}

static int place_in_line(const struct stampede *run, int reader) {
    int place = run->waiter_count - 1;
    while (place >= 0 && run->waiters[place] != reader)
        place--;
    return place;
}

static int leave_line(struct stampede *run, int place) {
    int reader = run->waiters[place];
    memmove(run->waiters + place, run->waiters + place + 1, (size_t)(--run->waiter_count - place) * sizeof(int));
    return reader;
}

static void lead(struct stampede *run, int reader) {
    run->leader = reader;
    run->owed[reader] = miss;
    run->flight_end_ms = run->machine->wall_ms + FLIGHT_MS;
}

static void end_flight(struct stampede *run, const char *reply) {
    while (run->waiter_count)
        run->owed[leave_line(run, 0)] = reply;
    run->leader = NOBODY;
    run->flight_end_ms = run->failed_leaders = 0;
}

static void replace_leader(struct stampede *run) {
    if (run->waiter_count)
        lead(run, leave_line(run, 0));
    else
        end_flight(run, NULL);
}

static void read_key(struct stampede *run, int reader) {
    int64_t left_ms = run->deadline_ms - run->machine->wall_ms;
    CHECK(write(run->sockets[reader], "GET k\r\n", 7) == 7);
    if (left_ms <= AHEAD_MS && !run->flight_end_ms) {
        lead(run, reader);
        run->tallies[left_ms < 0 ? TALLY_FLIGHTS : TALLY_REFRESHES]++;
    } else if (left_ms >= 0 || run->leader == reader || run->leader == NOBODY) {
        run->owed[reader] = left_ms >= 0 ? hit : miss;
    } else {
        run->waiters[run->waiter_count++] = reader;
        run->tallies[TALLY_FLIGHT_WAITS]++;
    }
}

static void write_key(struct stampede *run) {
    node_call(&run->node, "SET k v PX %d", TTL_MS);
    run->deadline_ms = run->machine->wall_ms + TTL_MS;
    end_flight(run, hit);
}

static void reconnect(struct stampede *run, int reader) {
    close(run->sockets[reader]);
    if (place_in_line(run, reader) >= 0)
        leave_line(run, place_in_line(run, reader));
    if (run->leader == reader)
        replace_leader(run);
    connect_reader(run, reader);
}

static void pass_time(struct stampede *run, int64_t elapsed_ms) {
    run->machine->wall_ms += elapsed_ms;
    run->machine->monotonic_ms += elapsed_ms;
    instance_read_clock(run->node.instance);
    if (!run->flight_end_ms || run->machine->wall_ms < run->flight_end_ms)
        return;
    if (!run->waiter_count || ++run->failed_leaders < LEADERS_MAX) {
        replace_leader(run);
        return;
    }
    end_flight(run, miss);
    run->flight_end_ms = run->machine->wall_ms + OPEN_MS;
}

static void check_replies(struct stampede *run) {
    struct instance *instance = run->node.instance;
    for (int turn = 0; turn < 3; turn++) {
        loop_wait(instance->loop, 0);
        loop_serve(instance->loop);
        network_run_resumed(instance->network);
        network_flush(instance->network);
    }
    for (int reader = 0; reader < READERS; reader++) {
        char bytes[32];
        ssize_t size = read(run->sockets[reader], bytes, sizeof bytes);
        struct slice got = {bytes, (size_t)MAX(size, 0)}, owed = slice_of(run->owed[reader] ? run->owed[reader] : "");
        REQUIRE(slice_equal(got, owed), "Reader %d got '%.*s', not '%.*s'", reader, SHOWN(got), SHOWN(owed));
        run->owed[reader] = NULL;
    }
}

void stampede_run(uint64_t seed, uint64_t *tallies) {
    struct stampede run = {.whereabouts.seed = seed,
                           .random = {seed},
                           .machine = machine_boot(seed),
                           .tallies = tallies,
                           .leader = NOBODY};
    failure_watch(&run.whereabouts);
    node_open(&run.node);
    node_call(&run.node, "EBB RULE SET k single-flight %dms refresh-ahead %dms", FLIGHT_MS, AHEAD_MS);
    for (int reader = 0; reader < READERS; reader++)
        connect_reader(&run, reader);
    while (run.whereabouts.step++ < STEPS) {
        uint64_t kind = random_below(&run.random, 100);
        int reader = (int)random_below(&run.random, READERS);
        if (kind < 50 && place_in_line(&run, reader) < 0)
            read_key(&run, reader);
        else if (kind < 94)
            pass_time(&run, (int64_t)random_below(&run.random, 20));
        else if (kind < 98)
            reconnect(&run, reader);
        else
            write_key(&run);
        check_replies(&run);
    }
    node_close(&run.node);
    for (int reader = 0; reader < READERS; reader++)
        close(run.sockets[reader]);
    failure_watch(NULL);
}
