/*
 * The system's lua-cjson, for its decoder and its settings. The decoder leaks its buffer if Lua refuses it memory, so a
 * text is measured first, and then nothing is refused.
 */
#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/json_encoder.h"
#include "scripting/libraries.h"

int luaopen_cjson(lua_State *lua);

#define DECODER lua_upvalueindex(1)
#define MARKS_ARRAYS lua_upvalueindex(2) /* a userdata of one bool */

enum {
    DECODED_TABLE_BYTES = 96,
    DECODED_ITEM_BYTES = 24,
    DEPTH_MAX = 2000
};

/* The next byte from `at` that is outside a string, or the length. */
static size_t skip_strings(struct slice text, size_t at) {
    while (at < text.length && text.data[at] == '"') {
        for (at++; at < text.length && text.data[at] != '"'; at++)
            at += text.data[at] == '\\';
        at++;
    }
    return MIN(at, text.length);
}

static size_t decoded_bytes(struct slice text) {
    size_t bytes = text.length;
    for (size_t at = 0; (at = skip_strings(text, at)) < text.length; at++) {
        if (text.data[at] == '[' || text.data[at] == '{')
            bytes += DECODED_TABLE_BYTES;
        else if (text.data[at] == ',' || text.data[at] == ':')
            bytes += DECODED_ITEM_BYTES;
    }
    return bytes;
}

/* Replaces the text on top by its value. */
static void decode_top(lua_State *lua) {
    struct slice text = interpreter_slice_at(lua, -1);
    if (text.length > interpreter_spare_bytes(interpreter_of(lua)) / DECODED_TABLE_BYTES)
        interpreter_check_room(lua, decoded_bytes(text));
    lua_pushvalue(lua, DECODER);
    lua_insert(lua, -2);
    interpreter_call_whole(lua);
}

/* The decoder gives the same table for [] and {}. One more element at the end of each array tells them apart. */
static void push_with_longer_arrays(lua_State *lua, struct slice text) {
    interpreter_clear_scratch(lua);
    size_t copied = 0;
    for (size_t at = 0; (at = skip_strings(text, at)) < text.length; at++) {
        if (text.data[at] != ']')
            continue;
        size_t last = at - 1;
        while (strchr(" \t\r\n", text.data[last]))
            last--;
        interpreter_append_scratch(lua, (struct slice){text.data + copied, at - copied});
        interpreter_append_scratch(lua, text.data[last] == '[' ? SLICE("0") : SLICE(",0"));
        copied = at;
    }
    interpreter_append_scratch(lua, (struct slice){text.data + copied, text.length - copied});
    interpreter_return_scratch(lua);
}

/* Takes that element off again, in the value on top and in all that it holds. */
static void mark_arrays(lua_State *lua, int mark, int depth) {
    int table = lua_gettop(lua);
    if (!lua_istable(lua, table))
        return;
    if (depth > DEPTH_MAX || !lua_checkstack(lua, LUA_MINSTACK))
        luaL_error(lua, "Found too many nested data structures (%d)", depth);
    int length = (int)lua_objlen(lua, table);
    if (length) {
        lua_pushnil(lua);
        lua_rawseti(lua, table, length);
        lua_pushvalue(lua, mark);
        lua_setmetatable(lua, table);
    }
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
        mark_arrays(lua, mark, depth + 1);
}

static int decode(lua_State *lua) {
    luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
    struct slice text = interpreter_check_slice(lua, 1);
    lua_pushvalue(lua, 1);
    decode_top(lua);
    if (!*(const bool *)lua_touserdata(lua, MARKS_ARRAYS))
        return 1;
    lua_createtable(lua, 0, 1);
    lua_pushboolean(lua, true);
    lua_setfield(lua, -2, JSON_ARRAY_MARK);
    lua_replace(lua, 2);
    push_with_longer_arrays(lua, slice_of(text.data));
    decode_top(lua);
    mark_arrays(lua, 2, 1);
    return 1;
}

static int choose_array_marks(lua_State *lua) {
    static const char *const states[] = {"off", "on", NULL};
    bool *marks = lua_touserdata(lua, MARKS_ARRAYS);
    luaL_argcheck(lua, lua_gettop(lua) <= 1, 2, "found too many arguments");
    if (!lua_isnoneornil(lua, 1))
        *marks = lua_isboolean(lua, 1) ? lua_toboolean(lua, 1) : luaL_checkoption(lua, 1, NULL, states);
    lua_pushboolean(lua, *marks);
    return 1;
}

static void push_instance(lua_State *lua) {
    lua_pushcfunction(lua, luaopen_cjson);
    lua_call(lua, 0, 1);
    /* Its own encoder is not used, and neither is the buffer that it would keep for that. */
    lua_getfield(lua, -1, "encode_keep_buffer");
    lua_pushboolean(lua, false);
    lua_call(lua, 1, 0);
}

static int make_library(lua_State *lua) {
    libraries_push_cjson(lua);
    return 1;
}

void libraries_push_cjson(lua_State *lua) {
    static const luaL_Reg decoding[] = {{"decode", decode}, {"decode_array_with_array_mt", choose_array_marks}, {0}};
    push_instance(lua);
    int original = lua_gettop(lua);
    /* A copy, as a script can change what `new` returns. */
    lua_newtable(lua);
    for (lua_pushnil(lua); lua_next(lua, original); lua_rawset(lua, original + 1)) {
        lua_pushvalue(lua, -2);
        lua_insert(lua, -2);
    }
    lua_getfield(lua, original, "decode");
    *(bool *)lua_newuserdata(lua, sizeof(bool)) = false;
    luaL_setfuncs(lua, decoding, 2);
    lua_pushcfunction(lua, make_library);
    lua_setfield(lua, -2, "new");
    lua_insert(lua, original);
    lua_pushcclosure(lua, json_encode, 1);
    lua_setfield(lua, -2, "encode");
}
