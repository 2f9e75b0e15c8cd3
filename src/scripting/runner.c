#include "scripting/runner.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/number.h"
#include "keyspace/room.h"
#include "runtime/admission.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"
#include "runtime/main_loop.h"
#include "runtime/unsupported.h"
#include "scripting/conversion.h"

enum {
    /* What a name takes in Lua beyond its bytes in a reply: its string's header, and places in two tables. */
    LISTED_NAME_BYTES = 44,
    /* What a script is expected to store besides its arguments. */
    USUAL_GROWTH_BYTES = 64,
    FIRST_KEY = 3,
};

static const char *killer_of(enum routine_kind kind) {
    return kind == ROUTINE_SCRIPT ? "SCRIPT KILL" : "FUNCTION KILL";
}

static void reply_busy(struct call *call, enum routine_kind kind) {
    call_error(call, "BUSY Redis is busy running a script. You can only call %s or SHUTDOWN NOSAVE.", killer_of(kind));
}

static enum verdict refuse_while_busy(struct gate *gate, struct call *call) {
    if (call->client->flags & CLIENT_SCRIPT || call->flags & COMMAND_WHILE_BUSY)
        return VERDICT_PASS;
    reply_busy(call, CONTAINER_OF(gate, struct runner, busy_gate)->kind);
    return VERDICT_REFUSE;
}

bool runner_refuse_for_other(const struct runner *runner, struct call *call) {
    if (runner->run.call || !call->instance->execution->runs_script)
        return false;
    reply_busy(call, runner->kind == ROUTINE_SCRIPT ? ROUTINE_FUNCTION : ROUTINE_SCRIPT);
    return true;
}

static void serve_others_if_slow(struct runner *runner) {
    struct instance *instance = runner->instance;
    if (LIKELY(!chain_is_linked(&runner->busy_gate.link))) {
        double elapsed_ms = (double)(int64_t)(clock_ticks() - runner->run.start_ticks) * instance->us_per_tick / 1000;
        if (LIKELY(elapsed_ms < (double)runner->limits->busy_threshold_ms || runner->limits->busy_threshold_ms == 0))
            return;
        log_write(instance->log, LOG_LEVEL_WARNING, "Script %.*s is still running after %.0f ms; %s may stop it",
                  CALL_SHOWN(runner->run.routine->name), elapsed_ms, killer_of(runner->kind));
        admission_add_gate(instance, &runner->busy_gate);
    }
    instance_serve_while_busy(instance);
    if (instance->stopping)
        interpreter_stop(runner->interpreter, "ERR Script stopped because the server is shutting down");
}

/* As in Redis, TIME moves only here, and only once the script is busy. So one that waits for it comes to an end. */
static void poll(void *owner) {
    struct runner *runner = owner;
    if (LIKELY(runner->run.call))
        serve_others_if_slow(runner);
    else if (clock_monotonic_us() > runner->load_deadline_us)
        interpreter_stop(runner->interpreter, "ERR FUNCTION LOAD timeout");
}

void runner_kill(struct runner *runner, struct call *call) {
    if (runner_refuse_for_other(runner, call))
        return;
    if (!runner->run.call) {
        call_error(call, "NOTBUSY No scripts in execution right now.");
    } else if (runner->run.call->client->flags & CLIENT_REPLAYING) {
        call_error(call, "UNKILLABLE The busy script was sent by a master instance in the context of replication and "
                         "cannot be killed.");
    } else if (runner->run.has_written) {
        call_error(call, "UNKILLABLE Sorry the script already executed write commands against the dataset. You can "
                         "either wait the script termination or kill the server in a hard way using the SHUTDOWN "
                         "NOSAVE command.");
    } else {
        interpreter_stop(runner->interpreter, runner->kind == ROUTINE_SCRIPT
                                                  ? "ERR Script killed by user with SCRIPT KILL..."
                                                  : "ERR Script killed by user with FUNCTION KILL...");
        reply_ok(call->out);
    }
}

void runner_init(struct runner *runner, struct instance *instance, enum routine_kind kind,
                 const struct script_limits *limits) {
    *runner = (struct runner){.instance = instance,
                              .kind = kind,
                              .limits = limits,
                              .arguments.memory = instance->memory,
                              .busy_gate = {.place = GATE_BUSY, .check = refuse_while_busy}};
    output_init(&runner->replies, instance->memory);
}

lua_State *runner_open(struct runner *runner) {
    if (LIKELY(runner->interpreter))
        return runner->interpreter->lua;
    runner->interpreter = interpreter_create(runner->instance->memory, poll, runner);
    if (!runner->interpreter)
        return NULL;
    runner->sandbox = sandbox_open(runner->interpreter->lua, runner->kind);
    runner->client = client_create_internal(runner->instance, &runner->replies, CLIENT_SCRIPT);
    return runner->interpreter->lua;
}

void runner_close(struct runner *runner) {
    if (!runner->interpreter)
        return;
    interpreter_destroy(runner->interpreter);
    runner->interpreter = NULL;
    client_destroy(runner->client);
    buffer_free(&runner->arguments);
}

size_t runner_cap_bytes(const struct runner *runner) {
    const struct keyspace *keyspace = runner->instance->keyspace;
    size_t cap_bytes = (size_t)runner->limits->memory_bytes, free_bytes = room_free_bytes(keyspace);
    if (free_bytes >= cap_bytes)
        return cap_bytes;
    return MIN(cap_bytes, runner->interpreter->used_bytes + free_bytes + execution_reserve_bytes(keyspace));
}

static bool has_room(const struct script_run *run, const struct call *call) {
    if (!(call->flags & COMMAND_GROWS) || !room_limit(call->keyspace) || call_is_replayed(call))
        return true;
    return (run->may_grow || run->has_written) &&
           execution_make_room(call->instance->execution, admission_room_needed(call));
}

static bool is_allowed(const struct script_run *run, struct call *call, const char *product) {
    const char *feature = admission_is_unknown(call) ? unsupported_feature(call->argv[0]) : NULL;
    if (feature)
        call_error(call, "ERR Unknown %scommand called from script: Ebb does not support %s", product, feature);
    else if (admission_is_unknown(call))
        call_error(call, "ERR Unknown %scommand called from script", product);
    else if (!command_accepts(call->command, call->argc))
        call_error(call, "ERR Wrong number of args calling %scommand from script", product);
    else if (call->flags & COMMAND_NO_SCRIPT)
        call_error(call, "ERR This %scommand is not allowed from script", product);
    else if (run->read_only && call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE))
        call_error(call, "ERR Write commands are not allowed from read-only scripts.");
    /* Once it has written, a script is not cut short because a replica has gone or a save has failed. */
    else if (run->has_written ? !admission_recheck(call) : admission_ask_gates(call) != VERDICT_PASS)
        return false;
    else if (!has_room(run, call))
        call_memory_error(call);
    return !call->failed;
}

/* The usual "KEYS, then DEL each" needs far more heap for the names than the reserve has. So a command that lists the
   keyspace pays for its reply with keys, where the policy allows, and the cap rises by as much. */
static void run_listing(struct runner *runner, struct call *call) {
    struct interpreter *interpreter = runner->interpreter;
    size_t usual_limit_bytes = runner->replies.limit_bytes, most_bytes = (size_t)runner->limits->memory_bytes;
    runner->replies.limit_bytes = MAX(usual_limit_bytes, MIN(room_limit(call->keyspace) / 2, most_bytes));
    dispatch_run(call);
    runner->replies.limit_bytes = usual_limit_bytes;
    struct iovec first;
    int64_t count;
    if (runner->replies.overflowed || !output_peek(&runner->replies, &first, 1))
        return;
    struct slice rest = {(const char *)first.iov_base + 1, first.iov_len - 1};
    if (*(const char *)first.iov_base != '*' || !number_parse_integer(slice_cut(&rest, '\r'), &count))
        return;
    size_t bytes = output_size(&runner->replies) + (size_t)count * LISTED_NAME_BYTES;
    size_t wanted_bytes = (interpreter->used_bytes + bytes) / 3 * 4;
    size_t reserve_bytes = execution_reserve_bytes(call->keyspace);
    bytes += output_size(&runner->replies); /* which is held meanwhile */
    if (wanted_bytes > interpreter->cap_bytes && wanted_bytes <= most_bytes &&
        (room_make(call->keyspace, bytes) || bytes <= reserve_bytes ||
         room_make(call->keyspace, bytes - reserve_bytes)))
        interpreter_raise_cap(interpreter, wanted_bytes);
}

static bool lists_keyspace(const struct command *command) {
    const unsigned categories = CATEGORY_KEYSPACE | CATEGORY_READ | CATEGORY_DANGEROUS;
    return (command->categories & categories) == categories;
}

bool runner_execute(struct runner *runner, const struct slice *argv, size_t argc, const char *product) {
    struct call call;
    struct command *command = command_table_resolve(runner->instance->commands, argv, argc);
    dispatch_prepare(&call, runner->client, command, argv, argc);
    call.nested = true;
    if (is_allowed(&runner->run, &call, product)) {
        runner->run.has_written |= call.flags & COMMAND_WRITE;
        if (UNLIKELY(lists_keyspace(command)))
            run_listing(runner, &call);
        else
            dispatch_run(&call);
    } else if (command) {
        command->rejected_calls++;
    }
    runner->run.call->client->commands++;
    int64_t wall_us = runner->instance->wall_us;
    serve_others_if_slow(runner);
    runner->instance->wall_us = wall_us;
    return !call.failed;
}

static size_t argument_bytes(const struct call *call) {
    size_t bytes = 0;
    for (size_t i = FIRST_KEY; i < call->argc; i++)
        bytes += call->argv[i].length;
    return bytes;
}

/* A function, or a script with a shebang, has declared what it does, and is refused before it starts, like any such
 * command. */
static bool passes_gates(struct call *call, unsigned script_flags) {
    if (!(script_flags & SCRIPT_NO_WRITES))
        call->flags |= script_flags & SCRIPT_DECLARES_FLAGS ? COMMAND_WRITE : 0;
    if (!(script_flags & SCRIPT_ALLOW_STALE))
        call->flags &= ~(unsigned)COMMAND_WHILE_STALE;
    return admission_ask_gates(call) != VERDICT_REFUSE;
}

static bool admit(struct script_run *run) {
    struct call *call = run->call;
    unsigned flags = run->routine->flags;
    bool declares_writes = (flags & (SCRIPT_DECLARES_FLAGS | SCRIPT_NO_WRITES)) == SCRIPT_DECLARES_FLAGS;
    run->read_only = call->command->row.flags & COMMAND_READONLY || flags & SCRIPT_NO_WRITES;
    if (declares_writes && run->read_only) {
        call_error(call, "ERR Can not execute a script with write flag using *_ro command.");
        return false;
    }
    if (flags & SCRIPT_NO_CLUSTER && call->instance->sharding && !call_is_replayed(call)) {
        call_error(call, "ERR Can not run script on cluster, 'no-cluster' flag is set.");
        return false;
    }
    call->instance->execution->keeps_to_slot =
        (flags & (SCRIPT_DECLARES_FLAGS | SCRIPT_ALLOW_CROSS_SLOT)) == SCRIPT_DECLARES_FLAGS;
    call->instance->execution->script_slot = 0;
    if (!passes_gates(call, flags))
        return false;
    size_t limit_bytes = room_limit(call->keyspace);
    if (!limit_bytes || run->read_only || call_is_replayed(call))
        return true;
    size_t bytes = argument_bytes(call) + USUAL_GROWTH_BYTES;
    run->may_grow = (call->nested ? room_could_fit(call->keyspace, bytes) : room_make(call->keyspace, bytes)) ||
                    flags & SCRIPT_ALLOW_OOM;
    if (declares_writes && !run->may_grow)
        call_memory_error(call);
    return !call->failed;
}

static void push_strings(lua_State *lua, const struct slice *strings, size_t count) {
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        interpreter_push_slice(lua, strings[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
}

/* Takes the two values on top. */
static void set_keys_and_argv(const struct runner *runner) {
    lua_State *lua = runner->interpreter->lua;
    int keys = lua_gettop(lua) - 1;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, runner->sandbox.globals);
    lua_pushliteral(lua, "KEYS");
    lua_pushvalue(lua, keys);
    lua_rawset(lua, -3);
    lua_pushliteral(lua, "ARGV");
    lua_pushvalue(lua, keys + 1);
    lua_rawset(lua, -3);
    lua_settop(lua, keys - 1);
}

static void reply_error_table(struct call *call, lua_State *lua, int table, const char *message) {
    if (table && interpreter_push_field(lua, table, CONVERSION_COUNTED_FIELD) != LUA_TNIL) {
        reply_error(call->out, slice_of(message));
        call->failed = true;
    } else {
        call_error(call, "%s", message);
    }
}

static void describe_error(const struct interpreter *interpreter, struct text *message) {
    lua_State *lua = interpreter->lua;
    int error = lua_gettop(lua);
    if (interpreter->stop_error)
        text_printf(message, "%s", interpreter->stop_error);
    else if (lua_isstring(lua, error))
        text_printf(message, "ERR %s", lua_tostring(lua, error));
    else if (!lua_istable(lua, error))
        text_printf(message, "ERR %s", luaL_typename(lua, error));
    else if (interpreter_push_field(lua, error, "err") == LUA_TSTRING)
        text_printf(message, "%s", lua_tostring(lua, -1));
    else
        text_printf(message, "ERR unknown error");
}

static void reply_failure(const struct runner *runner) {
    const struct interpreter *interpreter = runner->interpreter;
    const struct routine *routine = runner->run.routine;
    lua_State *lua = interpreter->lua;
    int table = lua_istable(lua, -1) && !interpreter->stop_error ? lua_gettop(lua) : 0;
    struct text message = {0};
    describe_error(interpreter, &message);
    text_printf(&message, " script: %.*s", CALL_SHOWN(routine->name));
    /* After `return f()` LuaJIT has no frame of the script left, and the line is known only if there is but one. */
    if (interpreter->error_line)
        text_printf(&message, ", on %s:%d.", interpreter->error_source, interpreter->error_line);
    else if (routine->is_one_line)
        text_printf(&message, ", on @user_script:1.");
    reply_error_table(runner->run.call, lua, table, message.data);
    text_free(&message);
}

/* A table can hold itself, or another many times over, so its reply is built aside, where it can be given up. */
static void reply_result(struct runner *runner) {
    lua_State *lua = runner->interpreter->lua;
    struct call *call = runner->run.call;
    struct output *aside = &runner->replies;
    int script_protocol = aside->protocol, result = lua_gettop(lua);
    if (!lua_istable(lua, result)) {
        conversion_write_value(lua, call->out, script_protocol);
        return;
    }
    if (interpreter_push_field(lua, result, "err") == LUA_TSTRING) {
        reply_error_table(call, lua, result, lua_tostring(lua, -1));
        return;
    }
    lua_pop(lua, 1);
    output_clear(aside);
    aside->protocol = call->out->protocol;
    if (conversion_write_value(lua, aside, script_protocol))
        output_transfer(call->out, aside);
    else if (aside->overflowed)
        call_error(call, "OOM script's reply is larger than script-memory-limit and maxmemory allow");
    else
        call_error(call, "ERR reached lua stack limit");
}

static void begin_session(struct runner *runner, const struct client *caller, size_t cap_bytes) {
    const uint32_t inherited = CLIENT_REPLAYING | CLIENT_NO_TOUCH;
    struct client *client = runner->client;
    client->db = caller->db;
    client->flags = (client->flags & ~inherited) | (caller->flags & inherited);
    runner->replies.protocol = 2;
    runner->replies.limit_bytes = cap_bytes;
}

static void end_session(struct runner *runner) {
    admission_remove_gate(&runner->busy_gate);
    effects_route(runner->instance->effects, EFFECTS_TO_ALL);
    output_clear(&runner->replies);
    if (runner->arguments.capacity > MEMORY_PAGE_BYTES)
        buffer_free(&runner->arguments);
    if (runner->kind == ROUTINE_SCRIPT) {
        lua_settop(runner->interpreter->lua, lua_gettop(runner->interpreter->lua) + 2);
        set_keys_and_argv(runner);
    }
    interpreter_tidy(runner->interpreter);
}

static void execute(struct runner *runner, size_t key_count) {
    struct call *call = runner->run.call;
    size_t cap_bytes = runner_cap_bytes(runner);
    if (argument_bytes(call) > cap_bytes) {
        call_error(call, "OOM script's arguments are larger than script-memory-limit and maxmemory allow");
        return;
    }
    begin_session(runner, call->client, cap_bytes);
    lua_State *lua = runner->interpreter->lua;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, runner->run.routine->function);
    push_strings(lua, call->argv + FIRST_KEY, key_count);
    push_strings(lua, call->argv + FIRST_KEY + key_count, call->argc - FIRST_KEY - key_count);
    if (runner->kind == ROUTINE_SCRIPT)
        set_keys_and_argv(runner);
    runner->run.start_ticks = clock_ticks();
    if (interpreter_call(runner->interpreter, runner->kind == ROUTINE_SCRIPT ? 0 : 2, cap_bytes))
        reply_result(runner);
    else
        reply_failure(runner);
    end_session(runner);
}

bool runner_load(struct runner *runner, size_t cap_bytes, int64_t patience_ms, struct text *error) {
    struct interpreter *interpreter = runner->interpreter;
    runner->load_deadline_us = clock_monotonic_us() + patience_ms * 1000;
    sandbox_show(interpreter->lua, runner->sandbox.loading_globals);
    bool succeeded = interpreter_call(interpreter, 0, cap_bytes);
    sandbox_show(interpreter->lua, runner->sandbox.globals);
    if (!succeeded)
        describe_error(interpreter, error);
    interpreter_tidy(interpreter);
    return succeeded;
}

bool runner_parse_key_count(struct call *call, const char *message, size_t *key_count) {
    int64_t count;
    if (!call_integer(call, call->argv[2], &count, message))
        return false;
    if (count > (int64_t)call->argc - FIRST_KEY)
        call_error(call, "ERR Number of keys can't be greater than number of args");
    else if (count < 0)
        call_error(call, "ERR Number of keys can't be negative");
    *key_count = (size_t)count;
    return !call->failed;
}

void runner_run(struct runner *runner, struct call *call, const struct routine *routine, size_t key_count) {
    CHECK(!runner->run.call);
    runner->run = (struct script_run){.call = call, .routine = routine};
    call->instance->execution->runs_script = true;
    if (admit(&runner->run))
        execute(runner, key_count);
    call->instance->execution->runs_script = false;
    runner->run.call = NULL;
}
