/*
 * The system's lua-cjson. Its encoder takes memory from the C heap without any limit, counts it in an int and ends the
 * process when it gets none, so a value is measured before the encoder sees it. The encoder and the decoder both leak
 * their buffers if Lua refuses them memory, so a text is measured too, and neither is refused any.
 */
#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/libraries.h"

int luaopen_cjson(lua_State *lua);

#define WRAPPED lua_upvalueindex(1)
#define SPARSE_ARRAY_SETTINGS lua_upvalueindex(2)

enum {
    /* The encoder reserves six bytes for each of a string's, in a buffer that doubles. */
    VALUE_MAX_BYTES = 128 * MIB,
    BYTES_PER_ITEM = 8,
    DEPTH_MAX = 1000,
    DECODED_TABLE_BYTES = 96,
    DECODED_ITEM_BYTES = 24,
};

struct json_measure {
    size_t bytes, most_bytes;
};

/* Whether the encoder would write the gaps of such an array as nulls. */
static bool fills_gaps(lua_State *lua, double highest_index, size_t count) {
    lua_pushvalue(lua, SPARSE_ARRAY_SETTINGS);
    lua_call(lua, 0, 3);
    double ratio = lua_tonumber(lua, -2), safe_index = lua_tonumber(lua, -1);
    lua_pop(lua, 3);
    return ratio == 0 || highest_index <= ratio * (double)count || highest_index <= safe_index;
}

static void add_bytes(lua_State *lua, struct json_measure *measure, size_t bytes) {
    measure->bytes += bytes;
    if (measure->bytes > measure->most_bytes)
        luaL_error(lua, "Cannot serialise, the value is too large");
}

static void measure_value(lua_State *lua, int index, int depth, struct json_measure *measure) {
    int type = lua_type(lua, index);
    add_bytes(lua, measure, BYTES_PER_ITEM + (type == LUA_TSTRING ? lua_objlen(lua, index) : 0));
    if (type != LUA_TTABLE)
        return;
    if (depth > DEPTH_MAX || !lua_checkstack(lua, LUA_MINSTACK))
        luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    size_t count = 0;
    double highest_index = 0;
    bool is_array = true;
    for (lua_pushnil(lua); lua_next(lua, index); lua_pop(lua, 1), count++) {
        int value = lua_gettop(lua), key = value - 1;
        is_array &= lua_type(lua, key) == LUA_TNUMBER;
        if (is_array)
            highest_index = MAX(highest_index, lua_tonumber(lua, key));
        else if (!lua_istable(lua, key))
            measure_value(lua, key, depth + 1, measure);
        measure_value(lua, value, depth + 1, measure);
    }
    if (is_array && highest_index > 2 * (double)count && fills_gaps(lua, highest_index, count))
        add_bytes(lua, measure, (size_t)MIN(highest_index, VALUE_MAX_BYTES) * BYTES_PER_ITEM);
}

static int call_wrapped(lua_State *lua) {
    lua_pushvalue(lua, WRAPPED);
    lua_insert(lua, 1);
    interpreter_call_whole(lua);
    return 1;
}

static int encode(lua_State *lua) {
    luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
    size_t spare_bytes = interpreter_spare_bytes(interpreter_of(lua));
    measure_value(lua, 1, 1, &(struct json_measure){.most_bytes = MIN(spare_bytes, VALUE_MAX_BYTES)});
    return call_wrapped(lua);
}

static size_t decoded_bytes(struct slice text) {
    size_t bytes = text.length;
    bool in_string = false;
    for (size_t i = 0; i < text.length; i++) {
        char letter = text.data[i];
        if (letter == '\\')
            i++;
        else if (letter == '"')
            in_string = !in_string;
        else if (!in_string && (letter == '[' || letter == '{'))
            bytes += DECODED_TABLE_BYTES;
        else if (!in_string && (letter == ',' || letter == ':'))
            bytes += DECODED_ITEM_BYTES;
    }
    return bytes;
}

static int decode(lua_State *lua) {
    luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
    struct slice text = interpreter_check_slice(lua, 1);
    if (text.length > interpreter_spare_bytes(interpreter_of(lua)) / DECODED_TABLE_BYTES)
        interpreter_check_room(lua, decoded_bytes(text));
    return call_wrapped(lua);
}

void libraries_push_cjson(lua_State *lua) {
    lua_pushcfunction(lua, luaopen_cjson);
    lua_call(lua, 0, 1);
    /* Otherwise the buffer of the largest result would be held for good. */
    lua_getfield(lua, -1, "encode_keep_buffer");
    lua_pushboolean(lua, false);
    lua_call(lua, 1, 0);
    lua_getfield(lua, -1, "encode");
    lua_getfield(lua, -2, "encode_sparse_array");
    lua_pushcclosure(lua, encode, 2);
    lua_setfield(lua, -2, "encode");
    lua_getfield(lua, -1, "decode");
    lua_pushcclosure(lua, decode, 1);
    lua_setfield(lua, -2, "decode");
    /* It would hand out an encoder without the check. */
    lua_pushnil(lua);
    lua_setfield(lua, -2, "new");
}
