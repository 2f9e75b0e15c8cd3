/* The table that scripts know as `redis` and as `server`. */
#include <limits.h>

#include "base/log.h"
#include "base/number.h"
#include "commands/connection/sessions.h"
#include "runtime/effects.h"
#include "runtime/rights.h"
#include "scripting/cache.h"
#include "scripting/conversion.h"
#include "scripting/libraries.h"
#include "scripting/registration.h"

const struct server_wording server_wordings[] = {
    {"redis", "Redis ", "ERR Please specify at least one argument for this redis lib call",
     "ERR Lua redis lib command arguments must be strings or integers"},
    {"server", "", "ERR Please specify at least one argument for this call",
     "ERR Command arguments must be strings or integers"}};

static struct runner *runner_of(lua_State *lua) {
    return interpreter_of(lua)->owner;
}

static int return_error(lua_State *lua, const char *message) {
    conversion_push_tagged(lua, "err", slice_of(message));
    return 1;
}

static int raise_error(lua_State *lua, const char *message) {
    return_error(lua, message);
    return lua_error(lua);
}

/* The format takes the library's name. */
static int raise_misuse(lua_State *lua, const char *format) {
    return raise_error(lua, lua_pushfstring(lua, format, server_wording_of(lua)->table));
}

/* Lua's own format would lose digits. */
static struct slice format_number(char to[NUMBER_DOUBLE_SIZE], double number) {
    int64_t integer = coercion_truncate(number);
    return (double)integer == number ? number_format_integer(to, integer) : number_format_double(to, number);
}

/* The arguments of the call as those of a command, or NULL when one is neither a string nor a number. */
static const struct slice *collect_arguments(lua_State *lua, struct buffer *storage, size_t count) {
    storage->length = 0;
    struct slice *argv = buffer_extend(storage, count * (sizeof *argv + NUMBER_DOUBLE_SIZE));
    char *digits = (char *)(argv + count);
    for (size_t i = 0; i < count; i++) {
        int index = (int)i + 1, type = lua_type(lua, index);
        if (type == LUA_TSTRING)
            argv[i] = interpreter_slice_at(lua, index);
        else if (type == LUA_TNUMBER)
            argv[i] = format_number(digits + i * NUMBER_DOUBLE_SIZE, lua_tonumber(lua, index));
        else
            return NULL;
    }
    return argv;
}

/* Pushes the reply, and returns false when it is an error. */
static bool call_command(lua_State *lua) {
    struct runner *runner = runner_of(lua);
    interpreter_check_stop(lua);
    size_t argc = (size_t)lua_gettop(lua);
    if (argc == 0)
        return !return_error(lua, server_wording_of(lua)->no_arguments);
    const struct slice *argv = collect_arguments(lua, &runner->arguments, argc);
    if (!argv)
        return !return_error(lua, server_wording_of(lua)->bad_argument);
    output_clear(&runner->replies);
    bool succeeded = runner_execute(runner, argv, argc, server_wording_of(lua)->product);
    if (UNLIKELY(runner->replies.overflowed))
        interpreter_check_room(lua, SIZE_MAX);
    lua_settop(lua, 0);
    conversion_push_reply(lua, &runner->replies);
    return succeeded;
}

static int call_or_raise(lua_State *lua) {
    return call_command(lua) ? 1 : lua_error(lua);
}

static int call_or_return_error(lua_State *lua) {
    call_command(lua);
    return 1;
}

static bool has_one_string(lua_State *lua) {
    return lua_gettop(lua) == 1 && lua_type(lua, 1) == LUA_TSTRING;
}

/* A message of one word has no code, and gets ERR. */
static int make_error_reply(lua_State *lua) {
    if (!has_one_string(lua))
        return return_error(lua, "ERR wrong number or type of arguments");
    const char *message = lua_tostring(lua, 1);
    message += message[0] == '-';
    struct slice text = slice_of(strchr(message, ' ') ? message : lua_pushfstring(lua, "ERR %s", message));
    while (text.data[text.length - 1] == '\r' || text.data[text.length - 1] == '\n')
        text.length--;
    conversion_push_tagged(lua, "err", text);
    return 1;
}

static int make_status_reply(lua_State *lua) {
    if (!has_one_string(lua))
        return return_error(lua, "ERR wrong number or type of arguments");
    conversion_push_tagged(lua, "ok", interpreter_slice_at(lua, 1));
    return 1;
}

static int sha1_in_hex(lua_State *lua) {
    if (lua_gettop(lua) != 1)
        return raise_error(lua, "ERR wrong number of arguments");
    char digest[SCRIPT_DIGEST_LENGTH + 1];
    script_digest(lua_isstring(lua, 1) ? interpreter_slice_at(lua, 1) : SLICE(""), digest);
    lua_pushstring(lua, digest);
    return 1;
}

static int write_log(lua_State *lua) {
    int count = lua_gettop(lua);
    if (count < 2)
        return raise_misuse(lua, "ERR %s.log() requires two arguments or more.");
    if (!lua_isnumber(lua, 1))
        return raise_error(lua, "ERR First argument must be a number (log level).");
    int64_t level = coercion_truncate(lua_tonumber(lua, 1));
    if (level < LOG_LEVEL_DEBUG || level > LOG_LEVEL_WARNING)
        return raise_error(lua, "ERR Invalid log level.");
    struct buffer *line = &interpreter_of(lua)->scratch;
    line->length = 0;
    for (int i = 2; i <= count; i++) {
        if (!lua_isstring(lua, i))
            continue;
        struct slice word = interpreter_slice_at(lua, i);
        if (line->length)
            *interpreter_extend_scratch(lua, 1) = ' ';
        memcpy(interpreter_extend_scratch(lua, word.length), word.data, word.length);
    }
    log_write(runner_of(lua)->instance->log, (enum log_level)level, "%.*s", (int)MIN(line->length, INT_MAX),
              buffer_slice(line).data);
    return 0;
}

static int set_protocol(lua_State *lua) {
    if (lua_gettop(lua) != 1)
        return raise_misuse(lua, "ERR %s.setresp() requires one argument.");
    int64_t version = coercion_truncate(lua_tonumber(lua, 1));
    if (version != 2 && version != 3)
        return raise_error(lua, "ERR RESP version must be 2 or 3.");
    runner_of(lua)->replies.protocol = (int)version;
    return 0;
}

static int set_replication(lua_State *lua) {
    if (lua_gettop(lua) != 1)
        return raise_misuse(lua, "ERR %s.set_repl() requires one argument.");
    int64_t routes = coercion_truncate(lua_tonumber(lua, 1));
    if (routes < 0 || routes > EFFECTS_TO_ALL)
        return raise_error(lua, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
    effects_route(runner_of(lua)->instance->effects, (unsigned)routes);
    return 0;
}

/* Effects are all that is ever replicated. */
static int replicate_commands(lua_State *lua) {
    lua_pushboolean(lua, true);
    return 1;
}

static int check_permission(lua_State *lua) {
    struct runner *runner = runner_of(lua);
    size_t argc = (size_t)lua_gettop(lua);
    if (argc == 0)
        return raise_error(lua, server_wording_of(lua)->no_arguments);
    const struct slice *argv = collect_arguments(lua, &runner->arguments, argc);
    if (!argv)
        return raise_error(lua, server_wording_of(lua)->bad_argument);
    const struct command *command = command_table_resolve(runner->instance->commands, argv, argc);
    if (!command || (command->subcommands && argc > 1))
        return raise_misuse(lua, "ERR Invalid command passed to %s.acl_check_cmd()");
    if (!command_accepts(command, argc))
        return raise_misuse(lua, "ERR Wrong number of args for %s.acl_check_cmd()");
    lua_pushboolean(lua, rights_allow_request(runner->client, command, argv, argc));
    return 1;
}

/* These two are as in Redis outside its debugger. */
static int return_false(lua_State *lua) {
    lua_pushboolean(lua, false);
    return 1;
}

static int do_nothing(lua_State *lua) {
    (void)lua;
    return 0;
}

static void set_number(lua_State *lua, const char *name, int value) {
    lua_pushinteger(lua, value);
    lua_setfield(lua, -2, name);
}

static void set_function(lua_State *lua, const char *name, lua_CFunction function,
                         const struct server_wording *wording) {
    lua_pushlightuserdata(lua, (void *)wording);
    lua_pushcclosure(lua, function, 1);
    lua_setfield(lua, -2, name);
}

static void push_with_log(lua_State *lua, const struct server_wording *wording) {
    lua_newtable(lua);
    set_function(lua, "log", write_log, wording);
    set_number(lua, "LOG_DEBUG", LOG_LEVEL_DEBUG);
    set_number(lua, "LOG_VERBOSE", LOG_LEVEL_VERBOSE);
    set_number(lua, "LOG_NOTICE", LOG_LEVEL_NOTICE);
    set_number(lua, "LOG_WARNING", LOG_LEVEL_WARNING);
    set_number(lua, "REDIS_VERSION_NUM", SESSION_REDIS_VERSION_NUMBER);
    lua_pushliteral(lua, SESSION_REDIS_VERSION);
    lua_setfield(lua, -2, "REDIS_VERSION");
}

void libraries_push_server(lua_State *lua, enum routine_kind kind, const struct server_wording *wording) {
    static const luaL_Reg functions[] = {{"call", call_or_raise},
                                         {"pcall", call_or_return_error},
                                         {"error_reply", make_error_reply},
                                         {"status_reply", make_status_reply},
                                         {"sha1hex", sha1_in_hex},
                                         {"setresp", set_protocol},
                                         {"set_repl", set_replication},
                                         {"acl_check_cmd", check_permission},
                                         {NULL, NULL}};
    static const luaL_Reg for_scripts[] = {
        {"replicate_commands", replicate_commands}, {"debug", do_nothing}, {"breakpoint", return_false}, {NULL, NULL}};
    push_with_log(lua, wording);
    for (const luaL_Reg *function = functions; function->name; function++)
        set_function(lua, function->name, function->func, wording);
    if (kind == ROUTINE_SCRIPT)
        luaL_register(lua, NULL, for_scripts);
    set_number(lua, "REPL_NONE", 0);
    set_number(lua, "REPL_AOF", EFFECTS_TO_LOG);
    set_number(lua, "REPL_REPLICA", EFFECTS_TO_REPLICAS);
    set_number(lua, "REPL_SLAVE", EFFECTS_TO_REPLICAS);
    set_number(lua, "REPL_ALL", EFFECTS_TO_ALL);
}

void libraries_push_server_for_loading(lua_State *lua, const struct server_wording *wording) {
    push_with_log(lua, wording);
    set_function(lua, "register_function", registration_register, wording);
}
