#include "scripting/json_encoder.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/order.h"

#define LIBRARY lua_upvalueindex(1)

enum {
    DEPTH_MAX = 1000
};

struct json_encoder {
    lua_State *lua;
    int precision, depth_max; /* 0 until they are needed */
};

/* Called without arguments, a setter returns the present values. */
static void push_setting(lua_State *lua, const char *name, int count) {
    lua_getfield(lua, LIBRARY, name);
    lua_call(lua, 0, count);
}

static int integer_setting(lua_State *lua, const char *name, int *known) {
    if (!*known) {
        push_setting(lua, name, 1);
        *known = (int)lua_tointeger(lua, -1);
        lua_pop(lua, 1);
    }
    return *known;
}

static void refuse(lua_State *lua, int index, const char *reason) {
    luaL_error(lua, "Cannot serialise %s: %s", luaL_typename(lua, index), reason);
}

static struct slice escape_of(unsigned char byte, char to[sizeof "\\u0000"]) {
    static const char plain[] = "\"\\/\b\t\n\f\r", letters[] = "\"\\/btnfr";
    const char *known = memchr(plain, byte, sizeof plain - 1);
    int length = known ? sprintf(to, "\\%c", letters[known - plain]) : sprintf(to, "\\u%04x", byte);
    return (struct slice){to, (size_t)length};
}

static void write_string(lua_State *lua, struct slice string) {
    interpreter_append_scratch(lua, SLICE("\""));
    size_t copied = 0;
    for (size_t at = 0; at < string.length; at++) {
        unsigned char byte = (unsigned char)string.data[at];
        if (LIKELY(byte >= ' ' && byte != '"' && byte != '\\' && byte != '/' && byte != 0x7f))
            continue;
        char escape[sizeof "\\u0000"];
        interpreter_append_scratch(lua, (struct slice){string.data + copied, at - copied});
        interpreter_append_scratch(lua, escape_of(byte, escape));
        copied = at + 1;
    }
    interpreter_append_scratch(lua, (struct slice){string.data + copied, string.length - copied});
    interpreter_append_scratch(lua, SLICE("\""));
}

static struct slice text_of_number(struct json_encoder *encoder, int index, char digits[NUMBER_DOUBLE_SIZE]) {
    lua_State *lua = encoder->lua;
    double number = lua_tonumber(lua, index);
    if (isfinite(number))
        return coercion_format(digits, number, integer_setting(lua, "encode_number_precision", &encoder->precision));
    push_setting(lua, "encode_invalid_numbers", 1);
    bool as_null = lua_isstring(lua, -1), is_allowed = lua_toboolean(lua, -1);
    lua_pop(lua, 1);
    if (!is_allowed)
        refuse(lua, index, "must not be NaN or Inf");
    return as_null ? SLICE("null") : isnan(number) ? SLICE("nan") : number < 0 ? SLICE("-inf") : SLICE("inf");
}

/* False when it is to be an object instead. */
static bool may_fill_gaps(lua_State *lua, int table, int length, int count) {
    push_setting(lua, "encode_sparse_array", 3);
    bool converts = lua_toboolean(lua, -3);
    double ratio = lua_tonumber(lua, -2), safe_length = lua_tonumber(lua, -1);
    lua_pop(lua, 3);
    bool is_too_sparse = ratio > 0 && length > ratio * count && length > safe_length;
    if (is_too_sparse && !converts)
        refuse(lua, table, "excessively sparse array");
    return !is_too_sparse;
}

/* 0 for an object. */
static int array_length(lua_State *lua, int table) {
    int length = 0, count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1), count++) {
        double key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        if (key < 1 || key > INT_MAX || key != floor(key)) {
            lua_pop(lua, 2);
            return 0;
        }
        length = MAX(length, (int)key);
    }
    return length == count || may_fill_gaps(lua, table, length, count) ? length : 0;
}

static bool is_marked_as_array(lua_State *lua, int table) {
    if (!luaL_getmetafield(lua, table, JSON_ARRAY_MARK))
        return false;
    bool is_marked = lua_toboolean(lua, -1);
    lua_pop(lua, 1);
    return is_marked;
}

static void write_top(struct json_encoder *encoder, int depth);

static void write_array(struct json_encoder *encoder, int table, int length, int depth) {
    lua_State *lua = encoder->lua;
    interpreter_append_scratch(lua, SLICE("["));
    for (int i = 0; i < length; i++) {
        if (i)
            interpreter_append_scratch(lua, SLICE(","));
        lua_rawgeti(lua, table, i + 1);
        write_top(encoder, depth);
    }
    interpreter_append_scratch(lua, SLICE("]"));
}

static void write_object(struct json_encoder *encoder, int table, int depth) {
    lua_State *lua = encoder->lua;
    int order = table + 1, key = table + 2;
    interpreter_append_scratch(lua, SLICE("{"));
    order_push(lua, table);
    lua_pushnil(lua);
    for (bool is_first = true; order_next(lua, table, order); is_first = false) {
        char digits[NUMBER_DOUBLE_SIZE];
        if (!is_first)
            interpreter_append_scratch(lua, SLICE(","));
        if (!lua_isstring(lua, key))
            refuse(lua, key, "table key must be a number or string");
        bool is_number = lua_type(lua, key) == LUA_TNUMBER;
        write_string(lua, is_number ? text_of_number(encoder, key, digits) : interpreter_slice_at(lua, key));
        interpreter_append_scratch(lua, SLICE(":"));
        write_top(encoder, depth);
    }
    lua_pop(lua, 1);
    interpreter_append_scratch(lua, SLICE("}"));
}

static void write_table(struct json_encoder *encoder, int table, int depth) {
    lua_State *lua = encoder->lua;
    if (depth > DEPTH_MAX || !lua_checkstack(lua, LUA_MINSTACK) ||
        (depth > 1 && depth > integer_setting(lua, "encode_max_depth", &encoder->depth_max)))
        luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    /* A table that holds another many times over keeps this call going until the cap. */
    interpreter_enforce_limits(lua);
    bool is_marked = is_marked_as_array(lua, table);
    int length = is_marked ? (int)lua_objlen(lua, table) : array_length(lua, table);
    if (length || is_marked)
        write_array(encoder, table, length, depth);
    else
        write_object(encoder, table, depth);
}

/* Pops the value. */
static void write_top(struct json_encoder *encoder, int depth) {
    lua_State *lua = encoder->lua;
    int top = lua_gettop(lua), type = lua_type(lua, top);
    char digits[NUMBER_DOUBLE_SIZE];
    if (type == LUA_TSTRING)
        write_string(lua, interpreter_slice_at(lua, top));
    else if (type == LUA_TNUMBER)
        interpreter_append_scratch(lua, text_of_number(encoder, top, digits));
    else if (type == LUA_TTABLE)
        write_table(encoder, top, depth + 1);
    else if (type == LUA_TBOOLEAN)
        interpreter_append_scratch(lua, lua_toboolean(lua, top) ? SLICE("true") : SLICE("false"));
    else if (type == LUA_TNIL || (type == LUA_TLIGHTUSERDATA && !lua_touserdata(lua, top)))
        interpreter_append_scratch(lua, SLICE("null"));
    else
        refuse(lua, top, "type not supported");
    lua_pop(lua, 1);
}

int json_encode(lua_State *lua) {
    luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
    interpreter_clear_scratch(lua);
    write_top(&(struct json_encoder){.lua = lua}, 0);
    return interpreter_return_scratch(lua);
}
