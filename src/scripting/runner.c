#include "scripting/runner.h"

#include "base/clock.h"
#include "base/log.h"
#include "keyspace/room.h"
#include "runtime/admission.h"
#include "runtime/dispatch.h"
#include "runtime/effects.h"
#include "runtime/main_loop.h"
#include "scripting/conversion.h"
#include "scripting/sandbox.h"

enum {
    /* What a script is expected to store besides its arguments. */
    USUAL_GROWTH_BYTES = 64,
    FIRST_KEY = 3,
};

static enum verdict refuse_while_busy(struct gate *gate, struct call *call) {
    (void)gate;
    if (call->client->flags & CLIENT_SCRIPT || call->flags & COMMAND_WHILE_BUSY)
        return VERDICT_PASS;
    call_busy_error(call);
    return VERDICT_REFUSE;
}

static void serve_others_if_slow(void *owner) {
    struct runner *runner = owner;
    struct instance *instance = runner->instance;
    if (LIKELY(!chain_is_linked(&runner->busy_gate.link))) {
        double elapsed_ms = (double)(int64_t)(clock_ticks() - runner->run.start_ticks) * instance->us_per_tick / 1000;
        if (LIKELY(elapsed_ms < (double)runner->busy_threshold_ms || runner->busy_threshold_ms == 0))
            return;
        struct slice digest = runner->run.script->by_digest->name;
        log_write(instance->log, LOG_LEVEL_WARNING,
                  "Script %.*s is still running after %.0f ms; SCRIPT KILL may stop it", CALL_SHOWN(digest),
                  elapsed_ms);
        admission_add_gate(instance, &runner->busy_gate);
    }
    instance_serve_while_busy(instance);
    if (instance->stopping)
        interpreter_stop(runner->interpreter, "ERR Script stopped because the server is shutting down");
}

void runner_kill(struct runner *runner, struct call *call) {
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
        interpreter_stop(runner->interpreter, "ERR Script killed by user with SCRIPT KILL...");
        reply_ok(call->out);
    }
}

void runner_init(struct runner *runner, struct instance *instance) {
    *runner = (struct runner){.instance = instance,
                              .arguments.memory = instance->memory,
                              .busy_gate = {.place = GATE_BUSY, .check = refuse_while_busy}};
    output_init(&runner->replies, instance->memory);
}

lua_State *runner_open(struct runner *runner, struct call *call) {
    if (LIKELY(runner->interpreter))
        return runner->interpreter->lua;
    runner->interpreter = interpreter_create(call->memory, serve_others_if_slow, runner);
    if (!runner->interpreter) {
        call_error(call, "ERR The Lua interpreter could not be started");
        return NULL;
    }
    runner->globals = sandbox_open(runner->interpreter->lua);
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
    size_t cap_bytes = (size_t)runner->memory_limit_bytes, free_bytes = room_free_bytes(keyspace);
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

static bool is_allowed(const struct script_run *run, struct call *call) {
    if (admission_is_unknown(call))
        call_error(call, "ERR Unknown Redis command called from script");
    else if (!command_accepts(call->command, call->argc))
        call_error(call, "ERR Wrong number of args calling Redis command from script");
    else if (call->flags & COMMAND_NO_SCRIPT)
        call_error(call, "ERR This Redis command is not allowed from script");
    else if (run->read_only && call->flags & (COMMAND_WRITE | COMMAND_MAY_REPLICATE))
        call_error(call, "ERR Write commands are not allowed from read-only scripts.");
    /* Once it has written, a script is not cut short because a replica has gone or a save has failed. */
    else if (run->has_written ? !admission_recheck(call) : admission_ask_gates(call) != VERDICT_PASS)
        return false;
    else if (!has_room(run, call))
        call_memory_error(call);
    return !call->failed;
}

bool runner_execute(struct runner *runner, const struct slice *argv, size_t argc) {
    struct call call;
    struct command *command = command_table_resolve(runner->instance->commands, argv, argc);
    dispatch_prepare(&call, runner->client, command, argv, argc);
    call.nested = true;
    if (is_allowed(&runner->run, &call)) {
        runner->run.has_written |= call.flags & COMMAND_WRITE;
        dispatch_run(&call);
    } else if (command) {
        command->rejected_calls++;
    }
    serve_others_if_slow(runner);
    return !call.failed;
}

static size_t argument_bytes(const struct call *call) {
    size_t bytes = 0;
    for (size_t i = FIRST_KEY; i < call->argc; i++)
        bytes += call->argv[i].length;
    return bytes;
}

/* A script with a shebang has declared what it does, and is refused before it starts, like any such command. */
static bool passes_gates(struct call *call, unsigned script_flags) {
    if (!(script_flags & SCRIPT_NO_WRITES))
        call->flags |= script_flags & SCRIPT_HAS_SHEBANG ? COMMAND_WRITE : 0;
    if (!(script_flags & SCRIPT_ALLOW_STALE))
        call->flags &= ~(unsigned)COMMAND_WHILE_STALE;
    return admission_ask_gates(call) != VERDICT_REFUSE;
}

static bool admit(struct script_run *run) {
    struct call *call = run->call;
    unsigned flags = run->script->flags;
    bool declares_writes = (flags & (SCRIPT_HAS_SHEBANG | SCRIPT_NO_WRITES)) == SCRIPT_HAS_SHEBANG;
    run->read_only = call->command->row.flags & COMMAND_READONLY || flags & SCRIPT_NO_WRITES;
    if (declares_writes && run->read_only) {
        call_error(call, "ERR Can not execute a script with write flag using *_ro command.");
        return false;
    }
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

/* Sets a field of the table on top to an array of the strings, or to nil without any array. */
static void set_strings(lua_State *lua, const char *name, const struct slice *strings, size_t count) {
    lua_pushstring(lua, name);
    if (strings)
        lua_createtable(lua, (int)count, 0);
    else
        lua_pushnil(lua);
    for (size_t i = 0; strings && i < count; i++) {
        interpreter_push_slice(lua, strings[i]);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_rawset(lua, -3);
}

static void set_arguments(const struct runner *runner, const struct slice *keys, size_t key_count, size_t count) {
    lua_State *lua = runner->interpreter->lua;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, runner->globals);
    set_strings(lua, "KEYS", keys, key_count);
    set_strings(lua, "ARGV", keys ? keys + key_count : NULL, count - key_count);
    lua_pop(lua, 1);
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
    const struct script *script = runner->run.script;
    lua_State *lua = interpreter->lua;
    int table = lua_istable(lua, -1) && !interpreter->stop_error ? lua_gettop(lua) : 0;
    struct text message = {0};
    describe_error(interpreter, &message);
    text_printf(&message, " script: %.*s", CALL_SHOWN(script->by_digest->name));
    /* After `return f()` LuaJIT has no frame of the script left, and the line is known only if there is but one. */
    if (interpreter->error_line)
        text_printf(&message, ", on %s:%d.", interpreter->error_source, interpreter->error_line);
    else if (!memchr(script->by_text->name.data, '\n', script->by_text->name.length))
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
    set_arguments(runner, NULL, 0, 0);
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
    set_arguments(runner, call->argv + FIRST_KEY, key_count, call->argc - FIRST_KEY);
    lua_rawgeti(runner->interpreter->lua, LUA_REGISTRYINDEX, runner->run.script->function);
    runner->run.start_ticks = clock_ticks();
    if (interpreter_call(runner->interpreter, cap_bytes))
        reply_result(runner);
    else
        reply_failure(runner);
    end_session(runner);
}

void runner_run(struct runner *runner, struct call *call, const struct script *script, size_t key_count) {
    CHECK(!runner->run.call);
    runner->run = (struct script_run){.call = call, .script = script};
    call->instance->execution->runs_script = true;
    if (admit(&runner->run))
        execute(runner, key_count);
    call->instance->execution->runs_script = false;
    runner->run.call = NULL;
}
