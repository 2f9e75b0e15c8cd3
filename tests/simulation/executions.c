#include "executions.h"

#include "archive.h"
#include "keyspace/expiry/timeline.h"
#include "keyspace/room.h"
#include "persistence/effect_stream.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"
#include "runtime/lifecycle.h"
#include "runtime/replay.h"
#include "scripting/scripting.h"
#include "server/modules.h"

enum {
    STEPS = 3000,
    KEYS = 6,
    UNIT_MAX_COMMANDS = 5,
    EFFECT_MAX_WORDS = 64,
    SLIDING_MS = 320,
    LARGE_BYTES = 700 * KIB,
    ROOM_BYTES = 2 * MIB,
};

struct execution_run {
    struct whereabouts whereabouts;
    struct random random;
    struct machine *machine;
    uint64_t *tallies;
    struct node primary, replica;
    struct node *logged; /* one of the two: there is one directory */
    struct effect_sink sink;
    struct output stream;
    int64_t selected_db;
    struct replay replay;
    struct observer stopper;
    uint64_t commands_until_stop;
    int64_t used_ms; /* when the sliding key was last used, or 0 */
};

static unsigned below(struct execution_run *run, unsigned bound) {
    return (unsigned)random_below(&run->random, bound);
}

/* Keys are named by `owner` and a number. Most of these writes depend on whether a key is due. */
static void draw_write(struct execution_run *run, char owner, struct text *to) {
    unsigned key = below(run, KEYS), other = below(run, KEYS), ttl_ms = 1 + below(run, 30);
    switch (below(run, 15)) {
    case 0:
        text_printf(to, "SET %c%u %u PX %u", owner, key, other, ttl_ms);
        break;
    case 1:
        text_printf(to, "PEXPIRE %c%u %u", owner, key, ttl_ms);
        break;
    case 2:
        text_printf(to, "RPUSH %c%u %u", owner, key, other);
        break;
    case 3:
        text_printf(to, "INCR %c%u", owner, key);
        break;
    case 4:
        text_printf(to, "SADD %c%u %u", owner, key, other);
        break;
    case 5:
        text_printf(to, "SUNIONSTORE %c%u %c%u", owner, key, owner, other);
        break;
    case 6:
        text_printf(to, "HSETEX %c%u PX %u FIELDS 1 f%u 1", owner, key, ttl_ms, other);
        break;
    case 7:
        text_printf(to, "HINCRBY %c%u f%u 1", owner, key, other);
        break;
    case 8:
        text_printf(to, "RENAMENX %c%u %c%u", owner, key, owner, other);
        break;
    case 9:
        text_printf(to, "PFADD %c%u %u", owner, key, ttl_ms);
        break;
    case 10:
        text_printf(to, "PFMERGE %c%u %c%u", owner, key, owner, other);
        break;
    case 11:
        text_printf(to, "GEOADD %c%u %u %u m%u", owner, key, ttl_ms, other, other);
        break;
    case 12:
        text_printf(to, "GEOSEARCHSTORE %c%u %c%u FROMLONLAT 0 0 BYRADIUS 2000 km", owner, key, owner, other);
        break;
    default:
        text_printf(to, "DEL %c%u", owner, key);
    }
}

static void send_write(struct execution_run *run, struct node *node, char owner) {
    struct text line = {0};
    unsigned kind = below(run, 16), key = below(run, KEYS), ttl_ms = 1 + below(run, 30);
    /* Scripts get neither of these: a stop in mid-script needs each of their commands to count as a write. */
    if (kind == 0)
        text_printf(&line, "FCALL limit 1 %c%u %u", owner, key, ttl_ms);
    else if (kind == 1)
        text_printf(&line, "PFCOUNT %c%u", owner, key);
    else
        draw_write(run, owner, &line);
    node_call(node, "%s", line.data);
    text_free(&line);
}

static void send_script(struct execution_run *run, size_t count) {
    static const char script[] = "for _, line in ipairs(ARGV) do local words = {} "
                                 "for word in line:gmatch('%S+') do words[#words + 1] = word end "
                                 "redis.pcall(unpack(words)) end";
    struct text lines[UNIT_MAX_COMMANDS] = {0};
    struct slice argv[3 + UNIT_MAX_COMMANDS] = {SLICE("EVAL"), slice_of(script), SLICE("0")};
    for (size_t i = 0; i < count; i++) {
        draw_write(run, 'p', &lines[i]);
        argv[3 + i] = text_slice(&lines[i]);
    }
    dispatch_request(run->primary.client, argv, 3 + count);
    run->tallies[TALLY_SCRIPTS] += node_take_reply(&run->primary).rest.length > 0;
    for (size_t i = 0; i < count; i++)
        text_free(&lines[i]);
}

static void send_transaction(struct execution_run *run) {
    struct node *primary = &run->primary;
    unsigned count = 1 + below(run, UNIT_MAX_COMMANDS), pause_at = below(run, 2 * count);
    node_call(primary, "MULTI");
    for (unsigned i = 0; i < count; i++) {
        if (i == pause_at)
            node_call(primary, "CLIENT PAUSE %u WRITE", below(run, 10));
        if (below(run, 4))
            send_write(run, primary, 'p');
        else
            send_script(run, 2);
    }
    run->tallies[TALLY_PAUSED_TRANSACTIONS] += node_call(primary, "EXEC").rest.length && pause_at < count;
    if (primary->client->flags & CLIENT_IN_MULTI)
        node_call(primary, "DISCARD");
}

static void press_limit(struct execution_run *run) {
    struct node *primary = &run->primary;
    struct memory *memory = primary->instance->memory;
    node_call(primary, "CLIENT UNPAUSE");
    node_set(primary, "maxmemory-policy", below(run, 2) ? "noeviction" : "allkeys-lru");
    size_t limit_bytes = memory_used(memory) + ROOM_BYTES;
    room_set_limit(primary->keyspace, limit_bytes);
    node_call(primary, "MULTI");
    for (unsigned i = 0; i < 2 * UNIT_MAX_COMMANDS; i++)
        node_call(primary, "SETRANGE large%u %u x", i, (unsigned)LARGE_BYTES);
    node_call(primary, "EXEC");
    REQUIRE(memory_used(memory) <= limit_bytes + limit_bytes / 16, "A transaction took %zu bytes past the limit",
            memory_used(memory) - limit_bytes);
    room_set_limit(primary->keyspace, 0);
    for (unsigned i = 0; i < 2 * UNIT_MAX_COMMANDS; i++)
        node_call(primary, "DEL large%u", i);
    run->used_ms = 0; /* it may have been evicted */
    run->tallies[TALLY_TRANSACTIONS_AT_LIMIT]++;
}

static void use_sliding_key(struct execution_run *run) {
    int64_t now_ms = run->machine->wall_ms, idle_ms = now_ms - run->used_ms;
    struct reply reply = node_call(&run->primary, "GET sliding");
    bool exists = !reply_is_null(&reply);
    REQUIRE(!run->used_ms || (exists ? idle_ms <= SLIDING_MS + SLIDING_MS / 16 : idle_ms > SLIDING_MS),
            "A sliding key is %s %lld ms after its last use", exists ? "there" : "gone", (long long)idle_ms);
    run->tallies[exists ? TALLY_SLIDING_HITS : TALLY_SLIDING_LAPSES] += run->used_ms != 0;
    run->used_ms = exists || node_call(&run->primary, "SET sliding v").rest.length ? now_ms : 0;
}

static void pass_time(struct execution_run *run, int64_t elapsed_ms) {
    run->machine->wall_ms += elapsed_ms;
    run->machine->monotonic_ms += elapsed_ms;
    instance_read_clock(run->primary.instance);
    instance_read_clock(run->replica.instance);
}

static void write_effect(struct effect_sink *sink, const struct effect *effect) {
    struct execution_run *run = CONTAINER_OF(sink, struct execution_run, sink);
    effect_stream_write(&run->stream, &run->selected_db, effect);
}

static void feed_replica(struct execution_run *run) {
    struct text stream = {0};
    drain_output(&run->stream, &stream);
    struct slice argv[EFFECT_MAX_WORDS];
    for (struct slice rest = text_slice(&stream); rest.length;) {
        size_t argc, size = request_parse(rest, argv, COUNT_OF(argv), &argc);
        CHECK(size);
        rest = (struct slice){rest.data + size, rest.length - size};
        REQUIRE(replay_apply(&run->replay, command_table_resolve(run->replica.instance->commands, argv, argc),
                             &(struct request){.argv = argv, .argc = argc}),
                "The replica %s", run->replay.failure.data);
    }
    text_free(&stream);
}

/* All that a client can see of one owner's keys. */
static struct text describe(struct node *node, char owner) {
    static const char *const questions[] = {
        "PEXPIRETIME %c%u",           "GET %c%u", "LRANGE %c%u 0 -1", "SMEMBERS %c%u", "HMGET %c%u f0 f1 f2 f3 f4 f5",
        "ZRANGE %c%u 0 -1 WITHSCORES"};
    struct text contents = {0};
    for (unsigned key = 0; key < KEYS; key++) {
        for (size_t i = 0; i < COUNT_OF(questions); i++)
            text_append(&contents, node_call(node, questions[i], owner, key).rest);
    }
    return contents;
}

static void require_same(const struct text *expected, struct node *node, char owner, const char *who) {
    struct text found = describe(node, owner);
    REQUIRE(slice_equal(text_slice(expected), text_slice(&found)), "%s holds other data", who);
    text_free(&found);
}

static void audit(struct execution_run *run) {
    struct text expected = describe(&run->primary, 'p');
    feed_replica(run);
    require_same(&expected, &run->replica, 'p', "The replica");
    text_free(&expected);
}

static void step(struct execution_run *run) {
    unsigned kind = below(run, 1000);
    if (kind < 250) {
        send_write(run, &run->primary, 'p');
    } else if (kind < 350) {
        send_script(run, 1 + below(run, UNIT_MAX_COMMANDS));
    } else if (kind < 450) {
        send_transaction(run);
    } else if (kind < 600) {
        send_write(run, &run->replica, 'r');
        run->tallies[TALLY_REPLICA_WRITES]++;
    } else if (kind < 800) {
        pass_time(run, below(run, 12));
    } else if (kind < 900) {
        node_end_turn(&run->primary);
        node_end_turn(&run->replica);
    } else if (kind < 920) {
        node_step(&run->primary);
    } else if (kind < 926) {
        use_sliding_key(run);
    } else if (kind < 927) {
        press_limit(run);
    } else if (kind < 990) {
        feed_replica(run);
    } else {
        audit(run);
    }
}

/* As SHUTDOWN NOSAVE does when it arrives while a script is busy. */
static void stop_in_script(struct observer *observer, const struct call *call) {
    struct execution_run *run = CONTAINER_OF(observer, struct execution_run, stopper);
    if (!call->nested || --run->commands_until_stop)
        return;
    node_end_turn(&run->primary);
    CHECK(instance_shut_down(call->instance, SHUTDOWN_NOSAVE));
    run->tallies[TALLY_STOPS_IN_SCRIPT]++;
}

static void open_node(struct node *node) {
    node_open(node);
    scripting_install(node->instance);
    pause_install(node->instance);
}

static void load_function(struct node *node) {
    static const char library[] =
        "#!lua name=limits\nredis.register_function('limit', function(keys, args) "
        "if redis.call('INCR', keys[1]) == 1 then redis.call('PEXPIRE', keys[1], args[1]) end end)";
    struct slice argv[] = {SLICE("FUNCTION"), SLICE("LOAD"), slice_of(library)};
    CHECK(dispatch_request(node->client, argv, COUNT_OF(argv)));
    node_take_reply(node);
}

static void set_up(struct execution_run *run) {
    open_node(&run->primary);
    open_node(&run->replica);
    run->logged = below(run, 2) ? &run->primary : &run->replica;
    node_start(run->logged);
    run->replica.instance->is_replica = true;
    timeline_hold(run->replica.keyspace, HOLD_FOR_REPLICA, true);
    replay_open(&run->replay, client_create_internal(run->replica.instance, NULL, 0));
    output_init(&run->stream, run->replica.instance->memory);
    effects_attach(run->primary.instance->effects, &run->sink);
    node_call(&run->primary, "EBB RULE SET sliding sliding %dms", SLIDING_MS);
    load_function(&run->primary);
}

static void stop_and_restart(struct execution_run *run) {
    node_call(&run->primary, "CLIENT UNPAUSE");
    struct text primarys = describe(&run->primary, 'p'), replicas = describe(&run->replica, 'r');
    run->commands_until_stop = 1 + below(run, UNIT_MAX_COMMANDS - 1);
    chain_append(&run->primary.instance->observers, &run->stopper.link);
    send_script(run, UNIT_MAX_COMMANDS);
    chain_remove(&run->stopper.link);
    feed_replica(run);
    require_same(&primarys, &run->replica, 'p', "After a stop in mid-script, the replica");
    CHECK(instance_shut_down(run->replica.instance, SHUTDOWN_NOSAVE));

    struct client *link = run->replay.client;
    replay_close(&run->replay);
    client_destroy(link);
    output_clear(&run->stream);
    effects_detach(run->primary.instance->effects, &run->sink);
    node_close(&run->primary);
    node_close(&run->replica);

    struct node restarted;
    open_node(&restarted);
    node_start(&restarted);
    REQUIRE(node_call(&restarted, "FUNCTION DELETE limits").rest.data[0] == '+', "The log has lost a library");
    require_same(&primarys, &restarted, 'p', "The server restarted from its log");
    if (run->logged == &run->replica)
        require_same(&replicas, &restarted, 'r', "The writable replica restarted from its log");
    node_close(&restarted);
    text_free(&primarys);
    text_free(&replicas);
}

void executions_run(uint64_t seed, uint64_t round, uint64_t *tallies) {
    struct execution_run run = {.whereabouts.seed = seed,
                                .random = {seed << 8 | round},
                                .machine = machine_boot(seed),
                                .tallies = tallies,
                                .sink.write = write_effect,
                                .selected_db = EFFECT_ANY_DB,
                                .stopper.ran = stop_in_script};
    failure_watch(&run.whereabouts);
    set_up(&run);
    while (run.whereabouts.step++ < STEPS)
        step(&run);
    stop_and_restart(&run);
    archive_remove_files();
    failure_watch(NULL);
}
