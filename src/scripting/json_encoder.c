#include "scripting/json_encoder.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/order.h"

#define LIBRARY lua_upvalueindex(1)

enum {
    DEPTH_MAX = 1000,
    /* Down to here a small object's fields may all lie on Lua's stack. */
    SHALLOW_DEPTH_MAX = 32
};

struct json_encoder {
    lua_State *lua;
    struct buffer *text;      /* the interpreter's scratch */
    int precision, depth_max; /* 0 until they are needed */
};

/* Only growth is checked against the cap. */
static inline void append(struct json_encoder *encoder, struct slice bytes) {
    struct buffer *text = encoder->text;
    if (UNLIKELY(bytes.length >= text->capacity - text->length)) {
        interpreter_append_scratch(encoder->lua, bytes);
        return;
    }
    memcpy(text->data + text->length, bytes.data, bytes.length);
    text->length += bytes.length;
}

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

static void write_string(struct json_encoder *encoder, struct slice string) {
    append(encoder, SLICE("\""));
    size_t copied = 0;
    for (size_t at = 0; at < string.length; at++) {
        unsigned char byte = (unsigned char)string.data[at];
        if (LIKELY(byte >= ' ' && byte != '"' && byte != '\\' && byte != '/' && byte != 0x7f))
            continue;
        char escape[sizeof "\\u0000"];
        append(encoder, (struct slice){string.data + copied, at - copied});
        append(encoder, escape_of(byte, escape));
        copied = at + 1;
    }
    append(encoder, (struct slice){string.data + copied, string.length - copied});
    append(encoder, SLICE("\""));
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
    append(encoder, SLICE("["));
    for (int i = 0; i < length; i++) {
        if (i)
            append(encoder, SLICE(","));
        lua_rawgeti(lua, table, i + 1);
        write_top(encoder, depth);
    }
    append(encoder, SLICE("]"));
}

/* Pops the value. */
static void write_field(struct json_encoder *encoder, int key, bool is_first, int depth) {
    lua_State *lua = encoder->lua;
    int type = lua_type(lua, key);
    char digits[NUMBER_DOUBLE_SIZE];
    if (!is_first)
        append(encoder, SLICE(","));
    if (type != LUA_TSTRING && type != LUA_TNUMBER)
        refuse(lua, key, "table key must be a number or string");
    write_string(encoder, type == LUA_TNUMBER ? text_of_number(encoder, key, digits) : interpreter_slice_at(lua, key));
    append(encoder, SLICE(":"));
    write_top(encoder, depth);
}

static void write_object(struct json_encoder *encoder, int table, int depth) {
    lua_State *lua = encoder->lua;
    int places[ORDER_FEW_MAX], count = depth <= SHALLOW_DEPTH_MAX ? order_push_few(lua, table, places) : -1;
    append(encoder, SLICE("{"));
    for (int i = 0; i < count; i++) {
        lua_pushvalue(lua, places[i] + 1);
        write_field(encoder, places[i], i == 0, depth);
    }
    if (count < 0) {
        int order = table + 1, key = table + 2;
        order_push(lua, table);
        lua_pushnil(lua);
        for (bool is_first = true; order_next(lua, table, order); is_first = false)
            write_field(encoder, key, is_first, depth);
    }
    lua_settop(lua, table);
    append(encoder, SLICE("}"));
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
        write_string(encoder, interpreter_slice_at(lua, top));
    else if (type == LUA_TNUMBER)
        append(encoder, text_of_number(encoder, top, digits));
    else if (type == LUA_TTABLE)
        write_table(encoder, top, depth + 1);
    else if (type == LUA_TBOOLEAN)
        append(encoder, lua_toboolean(lua, top) ? SLICE("true") : SLICE("false"));
    else if (type == LUA_TNIL || (type == LUA_TLIGHTUSERDATA && !lua_touserdata(lua, top)))
        append(encoder, SLICE("null"));
    else
        refuse(lua, top, "type not supported");
    lua_pop(lua, 1);
}

int json_encode(lua_State *lua) {
    luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
    interpreter_clear_scratch(lua);
    write_top(&(struct json_encoder){.lua = lua, .text = &interpreter_of(lua)->scratch}, 0);
    return interpreter_return_scratch(lua);
}
