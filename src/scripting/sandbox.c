/*
 * LuaJIT has no read-only tables. Scripts see each shared table through an empty view, whose metatable reads from the
 * real table and refuses writes. The few functions that bypass metatables are wrapped, and know the views from a
 * table, view to real, that is their second upvalue; the first is the function that they wrap.
 */
#include "scripting/sandbox.h"

#include <lualib.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/libraries.h"
#include "scripting/order.h"
#include "scripting/standard.h"

#define WRAPPED lua_upvalueindex(1)
#define VIEWS lua_upvalueindex(2)
#define ORDERS lua_upvalueindex(3) /* the cache of order_next_cached */

static int refuse_write(lua_State *lua) {
    return luaL_error(lua, "Attempt to modify a readonly table");
}

static int refuse_unknown_global(lua_State *lua) {
    return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'", luaL_checkstring(lua, 2));
}

static int call_wrapped(lua_State *lua) {
    lua_pushvalue(lua, WRAPPED);
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

/* If the first argument is a view, pushes its real table. */
static bool push_real_table(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_pushvalue(lua, 1);
    lua_rawget(lua, VIEWS);
    if (lua_istable(lua, -1))
        return true;
    lua_pop(lua, 1);
    return false;
}

static void check_writable(lua_State *lua) {
    if (push_real_table(lua))
        refuse_write(lua);
}

static void look_through_view(lua_State *lua) {
    if (push_real_table(lua))
        lua_replace(lua, 1);
}

static int set_raw(lua_State *lua) {
    check_writable(lua);
    return interpreter_run_upvalue(lua);
}

static int insert_element(lua_State *lua) {
    check_writable(lua);
    return standard_insert(lua);
}

static int set_metatable(lua_State *lua) {
    check_writable(lua);
    luaL_argcheck(lua, lua_istable(lua, 2) || lua_isnil(lua, 2), 2, "nil or table expected");
    if (luaL_getmetafield(lua, 1, "__metatable"))
        return luaL_error(lua, "cannot change a protected metatable");
    lua_settop(lua, 2);
    lua_setmetatable(lua, 1);
    return 1;
}

static int get_raw(lua_State *lua) {
    look_through_view(lua);
    luaL_checkany(lua, 2);
    lua_settop(lua, 2);
    lua_rawget(lua, 1);
    return 1;
}

static int return_entry(lua_State *lua, bool is_found) {
    if (is_found)
        return 2;
    lua_pushnil(lua);
    return 1;
}

static int next_in_order(lua_State *lua) {
    look_through_view(lua);
    lua_settop(lua, 2);
    return return_entry(lua, order_next_cached(lua, 1, ORDERS));
}

/* Its upvalues are a table and its order. */
static int continue_pairs(lua_State *lua) {
    lua_settop(lua, 2);
    return return_entry(lua, order_next(lua, lua_upvalueindex(1), lua_upvalueindex(2)));
}

/* Wraps LuaJIT's `next`, which is much faster, and serves wherever its order is the right one. */
static int pairs_in_order(lua_State *lua) {
    lua_settop(lua, MIN(lua_gettop(lua), 1));
    bool is_view = push_real_table(lua);
    if (!is_view)
        lua_pushvalue(lua, 1);
    order_push(lua, 2);
    if (is_view || !lua_isnil(lua, 3))
        lua_pushcclosure(lua, continue_pairs, 2);
    else
        lua_pushvalue(lua, WRAPPED);
    lua_pushvalue(lua, 1);
    lua_pushnil(lua);
    return 3;
}

/* As in Lua 5.1. A chain of coroutines made of C functions would recurse without ever reaching the hook. */
static int start_lua_coroutine(lua_State *lua) {
    luaL_argcheck(lua, lua_isfunction(lua, 1) && !lua_iscfunction(lua, 1), 1, "Lua function expected");
    return call_wrapped(lua);
}

/* The collector's settings would outlast the script. */
static int collect_garbage(lua_State *lua) {
    static const char *const options[] = {"stop",    "setpause", "setstepmul", "restart",
                                          "collect", "count",    "step",       NULL};
    const int settings = 3;
    if (luaL_checkoption(lua, 1, "collect", options) >= settings)
        return interpreter_run_upvalue(lua);
    lua_pushinteger(lua, 0);
    return 1;
}

/* LuaJIT's own jumps to __tostring, and so can loop for ever without reaching the hook. */
static int to_string(lua_State *lua) {
    luaL_checkany(lua, 1);
    if (!luaL_getmetafield(lua, 1, "__tostring"))
        return standard_describe(lua);
    interpreter_enforce_limits(lua);
    lua_pushvalue(lua, 1);
    lua_call(lua, 1, 1);
    return 1;
}

static int sort_within_limits(lua_State *lua) {
    interpreter_enforce_limits(lua);
    return interpreter_run_upvalue(lua);
}

/* LuaJIT's widths go beyond eight digits, and wrap at 255. */
static int format_hex(lua_State *lua) {
    const int32_t widest = 8;
    if (lua_isnumber(lua, 2)) {
        /* As bit.tobit: this sum leaves the rounded number in the low bits. */
        double biased = lua_tonumber(lua, 2) + 0x1.8p52;
        int32_t width;
        memcpy(&width, &biased, sizeof width);
        lua_pushinteger(lua, MAX(-widest, MIN(width, widest)));
        lua_replace(lua, 2);
    }
    return call_wrapped(lua);
}

static int return_status(lua_State *lua, int status) {
    interpreter_check_stop(lua);
    lua_pushboolean(lua, status == 0);
    lua_insert(lua, 1);
    return lua_gettop(lua);
}

/* As in Redis, the error table of a failed redis.call is caught as its message. */
static int protected_call(lua_State *lua) {
    luaL_checkany(lua, 1);
    interpreter_enforce_limits(lua);
    int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
    if (status != 0 && lua_istable(lua, 1)) {
        if (interpreter_push_field(lua, 1, "err") == LUA_TSTRING)
            lua_replace(lua, 1);
        lua_settop(lua, 1);
    }
    return return_status(lua, status);
}

/* The handler of an error that the hook raised would run with the hook off. */
static int handle_unless_stopped(lua_State *lua) {
    return interpreter_of(lua)->stop_error ? 1 : call_wrapped(lua);
}

static int protected_call_with_handler(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    interpreter_enforce_limits(lua);
    lua_settop(lua, 2);
    lua_pushcclosure(lua, handle_unless_stopped, 1);
    lua_insert(lua, 1);
    int status = lua_pcall(lua, 0, LUA_MULTRET, 1);
    lua_remove(lua, 1);
    return return_status(lua, status);
}

static int return_compiled(lua_State *lua, struct slice source, const char *name) {
    if (interpreter_compile(lua, source, name))
        return 1;
    lua_pushnil(lua);
    lua_insert(lua, -2);
    return 2;
}

static int load_string(lua_State *lua) {
    struct slice source = interpreter_check_slice(lua, 1);
    return return_compiled(lua, source, luaL_optstring(lua, 2, source.data));
}

static int load_pieces(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    const char *name = luaL_optstring(lua, 2, "=(load)");
    luaL_Buffer source;
    luaL_buffinit(lua, &source);
    for (;;) {
        interpreter_enforce_limits(lua);
        lua_pushvalue(lua, 1);
        lua_call(lua, 0, 1);
        if (!lua_isstring(lua, -1) || lua_objlen(lua, -1) == 0)
            break;
        luaL_addvalue(&source);
    }
    lua_pop(lua, 1);
    luaL_pushresult(&source);
    return return_compiled(lua, interpreter_slice_at(lua, -1), name);
}

/* A member of one of Lua's libraries that scripts may have. */
struct member {
    const char *name;
    lua_CFunction wrapper; /* or NULL, to have it as it is */
    const char *original;  /* if LuaJIT knows it by another name */
};

#define AS_IS(name) \
    { name, NULL, NULL }

/* clang-format off */
static const struct member base_members[] = {
    AS_IS("_VERSION"), AS_IS("error"), AS_IS("gcinfo"), AS_IS("getmetatable"), AS_IS("ipairs"), AS_IS("rawequal"),
    AS_IS("type"), {"collectgarbage", collect_garbage, NULL}, {"load", load_pieces, NULL},
    {"loadstring", load_string, NULL}, {"next", next_in_order, NULL}, {"pairs", pairs_in_order, "next"},
    {"pcall", protected_call, NULL}, {"rawget", get_raw, NULL}, {"rawset", set_raw, NULL},
    {"setmetatable", set_metatable, NULL}, {"tostring", to_string, NULL}, {"xpcall", protected_call_with_handler, NULL},
    {0}};
static const struct member coroutine_members[] = {
    AS_IS("resume"), AS_IS("running"), AS_IS("status"), AS_IS("yield"),
    {"create", start_lua_coroutine, NULL}, {"wrap", start_lua_coroutine, NULL}, {0}};
static const struct member table_members[] = {
    AS_IS("foreachi"), AS_IS("maxn"), {"insert", insert_element, NULL}, {"sort", sort_within_limits, NULL}, {0}};
static const struct member string_members[] = {
    {"find", standard_search, NULL}, {"match", standard_search, NULL}, {"gsub", standard_substitute, NULL},
    {"gmatch", standard_match_all, NULL}, {"gfind", standard_match_all, "gmatch"}, {0}};
static const struct member math_members[] = {
    AS_IS("abs"), AS_IS("acos"), AS_IS("asin"), AS_IS("atan"), AS_IS("atan2"), AS_IS("ceil"), AS_IS("cos"),
    AS_IS("cosh"), AS_IS("exp"), AS_IS("floor"), AS_IS("fmod"), AS_IS("frexp"), AS_IS("huge"), AS_IS("log10"),
    AS_IS("modf"), AS_IS("pi"), AS_IS("pow"), AS_IS("sin"), AS_IS("sinh"), AS_IS("sqrt"), AS_IS("tan"), AS_IS("tanh"),
    {"mod", NULL, "fmod"}, {0}};
static const struct member bit_members[] = {
    AS_IS("arshift"), AS_IS("band"), AS_IS("bnot"), AS_IS("bor"), AS_IS("bswap"), AS_IS("bxor"), AS_IS("lshift"),
    AS_IS("rol"), AS_IS("ror"), AS_IS("rshift"), AS_IS("tobit"), {"tohex", format_hex, NULL}, {0}};
static const struct member os_members[] = {AS_IS("clock"), {0}};
/* clang-format on */

/* Where the tables are on the stack while the sandbox is built. */
struct site {
    lua_State *lua;
    int views, orders, globals, empty_view;
};

/* Pushes a table with the chosen members of the library, which is one of the state's original globals, and with
   `replacements` for others unless that is NULL. */
static void push_members(const struct site *site, const char *library, const struct member *members,
                         const luaL_Reg *replacements) {
    lua_State *lua = site->lua;
    lua_newtable(lua);
    if (replacements)
        luaL_register(lua, NULL, replacements);
    lua_getglobal(lua, library);
    for (const struct member *member = members; member->name; member++) {
        lua_getfield(lua, -1, member->original ? member->original : member->name);
        CHECK(!lua_isnil(lua, -1));
        if (member->wrapper) {
            lua_pushvalue(lua, site->views);
            lua_pushvalue(lua, site->orders);
            lua_pushcclosure(lua, member->wrapper, 3);
        }
        lua_setfield(lua, -3, member->name);
    }
    lua_pop(lua, 1);
}

/* Replaces the table on top by a view of it. */
static void seal(const struct site *site) {
    lua_State *lua = site->lua;
    int real = lua_gettop(lua);
    lua_newtable(lua);
    lua_createtable(lua, 0, 3);
    lua_pushvalue(lua, real);
    lua_setfield(lua, -2, "__index");
    lua_pushcfunction(lua, refuse_write);
    lua_setfield(lua, -2, "__newindex");
    lua_pushvalue(lua, site->empty_view ? site->empty_view : real + 1);
    lua_setfield(lua, -2, "__metatable");
    lua_setmetatable(lua, -2);
    lua_pushvalue(lua, -1);
    lua_pushvalue(lua, real);
    lua_rawset(lua, site->views);
    lua_replace(lua, real);
}

static void publish(const struct site *site, const char *name) {
    seal(site);
    lua_setfield(site->lua, site->globals, name);
}

/* The methods of strings are the library's table, reached through their metatable. */
static void publish_strings(const struct site *site) {
    lua_State *lua = site->lua;
    lua_pushliteral(lua, "");
    lua_getmetatable(lua, -1);
    push_members(site, LUA_STRLIBNAME, string_members, standard_string_functions);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, -3, "__index");
    publish(site, LUA_STRLIBNAME);
    lua_newtable(lua);
    lua_getfield(lua, site->globals, LUA_STRLIBNAME);
    lua_setfield(lua, -2, "__index");
    seal(site);
    lua_setfield(lua, -2, "__metatable");
    lua_pop(lua, 2);
}

static void publish_libraries(const struct site *site) {
    static const struct {
        const char *name;
        const struct member *members;
        const luaL_Reg *replacements;
    } standard[] = {{LUA_COLIBNAME, coroutine_members, NULL},
                    {LUA_TABLIBNAME, table_members, standard_table_functions},
                    {LUA_MATHLIBNAME, math_members, standard_math_functions},
                    {LUA_BITLIBNAME, bit_members, NULL},
                    {LUA_OSLIBNAME, os_members, NULL}};
    static const struct {
        const char *name;
        void (*push)(lua_State *lua);
    } added[] = {
        {"cjson", libraries_push_cjson}, {"cmsgpack", libraries_push_cmsgpack}, {"struct", libraries_push_struct}};
    for (size_t i = 0; i < COUNT_OF(standard); i++) {
        push_members(site, standard[i].name, standard[i].members, standard[i].replacements);
        publish(site, standard[i].name);
    }
    publish_strings(site);
    for (size_t i = 0; i < COUNT_OF(added); i++) {
        added[i].push(site->lua);
        publish(site, added[i].name);
    }
}

static void open_standard_libraries(lua_State *lua) {
    static const lua_CFunction openers[] = {luaopen_base, luaopen_table, luaopen_string,
                                            luaopen_math, luaopen_bit,   luaopen_os};
    for (size_t i = 0; i < COUNT_OF(openers); i++) {
        lua_pushcfunction(lua, openers[i]);
        lua_call(lua, 0, 0);
    }
}

/* Of the table on top. */
static void refuse_unknown_names(lua_State *lua) {
    lua_newtable(lua);
    lua_pushcfunction(lua, refuse_unknown_global);
    lua_setfield(lua, -2, "__index");
    lua_setmetatable(lua, -2);
}

/* From here on, whatever is compiled gets the view as its environment. */
static void seal_globals(const struct site *site) {
    lua_State *lua = site->lua;
    lua_pushvalue(lua, site->globals);
    refuse_unknown_names(lua);
    seal(site);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, site->globals, "_G");
    lua_replace(lua, LUA_GLOBALSINDEX);
}

static int make_loading_globals(struct site site) {
    lua_newtable(site.lua);
    site.globals = lua_gettop(site.lua);
    for (size_t i = 0; i < COUNT_OF(server_wordings); i++) {
        libraries_push_server_for_loading(site.lua, &server_wordings[i]);
        refuse_unknown_names(site.lua);
        publish(&site, server_wordings[i].table);
    }
    refuse_unknown_names(site.lua);
    return luaL_ref(site.lua, LUA_REGISTRYINDEX);
}

static void push_weak_table(lua_State *lua) {
    lua_newtable(lua);
    lua_createtable(lua, 0, 1);
    lua_pushliteral(lua, "kv");
    lua_setfield(lua, -2, "__mode");
    lua_setmetatable(lua, -2);
}

struct sandbox sandbox_open(lua_State *lua, enum routine_kind kind) {
    int bottom = lua_gettop(lua);
    open_standard_libraries(lua);
    lua_newtable(lua);
    push_weak_table(lua);
    struct site site = {.lua = lua, .views = bottom + 1, .orders = bottom + 2};
    lua_newtable(lua);
    seal(&site);
    site.empty_view = lua_gettop(lua);
    push_members(&site, "_G", base_members, standard_base_functions);
    site.globals = lua_gettop(lua);
    publish_libraries(&site);
    for (size_t i = 0; i < COUNT_OF(server_wordings); i++) {
        libraries_push_server(lua, kind, &server_wordings[i]);
        publish(&site, server_wordings[i].table);
    }
    seal_globals(&site);
    struct sandbox sandbox = {luaL_ref(lua, LUA_REGISTRYINDEX), LUA_NOREF};
    if (kind == ROUTINE_FUNCTION)
        sandbox.loading_globals = make_loading_globals(site);
    lua_settop(lua, bottom);
    return sandbox;
}

void sandbox_show(lua_State *lua, int globals) {
    lua_getmetatable(lua, LUA_GLOBALSINDEX);
    lua_rawgeti(lua, LUA_REGISTRYINDEX, globals);
    lua_setfield(lua, -2, "__index");
    lua_pop(lua, 1);
}
