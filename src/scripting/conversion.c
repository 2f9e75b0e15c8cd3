#include "scripting/conversion.h"

#include <stdio.h>
#include <stdlib.h>

#include "scripting/interpreter.h"
#include "scripting/order.h"

enum {
    DEPTH_MAX = 1000,
    STACK_SLOTS_PER_LEVEL = 6,
    FORMAT_LENGTH = 3, /* of a verbatim string: "txt" */
    LINE_END_LENGTH = 2
};

/* The replies that are read here are the server's own, and so well formed. */
static struct slice take_line(const char **cursor) {
    struct slice line = {*cursor, 0};
    while (line.data[line.length] != '\r')
        line.length++;
    *cursor += line.length + LINE_END_LENGTH;
    return line;
}

static int64_t integer_in(struct slice line) {
    bool is_negative = line.data[0] == '-';
    uint64_t magnitude = 0;
    for (size_t i = is_negative; i < line.length; i++)
        magnitude = magnitude * 10 + (uint64_t)(line.data[i] - '0');
    return (int64_t)(is_negative ? -magnitude : magnitude);
}

static struct slice take_bulk(const char **cursor, struct slice header) {
    struct slice bytes = {*cursor, (size_t)integer_in(header)};
    *cursor += bytes.length + LINE_END_LENGTH;
    return bytes;
}

/* Replaces the value on top by {[name] = value}. */
static void tag(lua_State *lua, const char *name) {
    lua_createtable(lua, 0, 1);
    lua_insert(lua, -2);
    lua_setfield(lua, -2, name);
}

void conversion_push_tagged(lua_State *lua, const char *name, struct slice text) {
    interpreter_push_slice(lua, text);
    tag(lua, name);
}

static void push_next(lua_State *lua, const char **cursor);

static void push_aggregate(lua_State *lua, const char **cursor, char type, int count) {
    luaL_checkstack(lua, STACK_SLOTS_PER_LEVEL, "reply");
    bool is_keyed = type == '%' || type == '~';
    lua_createtable(lua, is_keyed ? 0 : count, is_keyed ? count : 0);
    for (int i = 1; i <= count; i++) {
        push_next(lua, cursor);
        if (type == '%')
            push_next(lua, cursor);
        else if (type == '~')
            lua_pushboolean(lua, true);
        if (is_keyed)
            lua_rawset(lua, -3);
        else
            lua_rawseti(lua, -2, i);
    }
    if (is_keyed)
        tag(lua, type == '%' ? "map" : "set");
}

static void push_verbatim(lua_State *lua, struct slice bytes) {
    conversion_push_tagged(lua, "format", (struct slice){bytes.data, FORMAT_LENGTH});
    lua_pushlstring(lua, bytes.data + FORMAT_LENGTH + 1, bytes.length - FORMAT_LENGTH - 1);
    lua_setfield(lua, -2, "string");
    tag(lua, "verbatim_string");
}

static void push_next(lua_State *lua, const char **cursor) {
    char type = *(*cursor)++;
    struct slice line = take_line(cursor);
    if ((type == '$' || type == '*') && line.data[0] == '-') {
        lua_pushboolean(lua, false);
        return;
    }
    switch (type) {
    case '$':
        interpreter_push_slice(lua, take_bulk(cursor, line));
        break;
    case ':':
        lua_pushnumber(lua, (double)integer_in(line));
        break;
    case '+':
        conversion_push_tagged(lua, "ok", line);
        break;
    case '-':
        conversion_push_tagged(lua, "err", line);
        lua_pushboolean(lua, true);
        lua_setfield(lua, -2, CONVERSION_COUNTED_FIELD);
        break;
    case '_':
        lua_pushnil(lua);
        break;
    case '#':
        lua_pushboolean(lua, line.data[0] == 't');
        break;
    case ',':
        lua_pushnumber(lua, strtod(line.data, NULL));
        tag(lua, "double");
        break;
    case '(':
        conversion_push_tagged(lua, "big_number", line);
        break;
    case '=':
        push_verbatim(lua, take_bulk(cursor, line));
        break;
    case '|': /* attributes of the reply that follows, which scripts do not see */
        push_aggregate(lua, cursor, '%', (int)integer_in(line));
        lua_pop(lua, 1);
        push_next(lua, cursor);
        break;
    default:
        push_aggregate(lua, cursor, type, (int)integer_in(line));
    }
}

/* Moves a reply that lies in several chunks into the scratch buffer. */
static const char *gather(lua_State *lua, struct output *reply) {
    interpreter_of(lua)->scratch.length = 0;
    char *whole = interpreter_extend_scratch(lua, output_size(reply));
    struct iovec piece;
    for (char *to = whole; output_peek(reply, &piece, 1); to += piece.iov_len) {
        memcpy(to, piece.iov_base, piece.iov_len);
        output_consume(reply, piece.iov_len);
    }
    return whole;
}

void conversion_push_reply(lua_State *lua, struct output *reply) {
    struct iovec pieces[2];
    size_t count = output_peek(reply, pieces, COUNT_OF(pieces));
    CHECK(count > 0);
    const char *cursor = count == 1 ? pieces[0].iov_base : gather(lua, reply);
    push_next(lua, &cursor);
    output_clear(reply);
}

struct writer {
    lua_State *lua;
    struct output *out;
    int script_protocol;
    unsigned depth;
};

static bool write_value(struct writer *writer, int index);

/* Writes the value on top, and pops it. */
static bool write_top(struct writer *writer) {
    bool written = write_value(writer, lua_gettop(writer->lua));
    lua_pop(writer->lua, 1);
    return written;
}

/* An array ends at its first nil. */
static bool write_array(struct writer *writer, int table) {
    lua_State *lua = writer->lua;
    int count = 0;
    for (bool more = true; more; count += more) {
        lua_rawgeti(lua, table, count + 1);
        more = !lua_isnil(lua, -1);
        lua_pop(lua, 1);
    }
    reply_array(writer->out, (size_t)count);
    for (int i = 1; i <= count; i++) {
        lua_rawgeti(lua, table, i);
        if (!write_top(writer))
            return false;
    }
    return true;
}

static bool write_keyed(struct writer *writer, int table, bool with_values) {
    lua_State *lua = writer->lua;
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
        count++;
    (with_values ? reply_map : reply_set)(writer->out, count);
    order_push(lua, table);
    int order = lua_gettop(lua);
    for (lua_pushnil(lua); order_next(lua, table, order); lua_pop(lua, 1)) {
        int value = lua_gettop(lua);
        if (!write_value(writer, value - 1) || (with_values && !write_value(writer, value)))
            return false;
    }
    return true;
}

/* As in Redis, a line ends at a zero byte. */
static struct slice line_on_top(lua_State *lua) {
    return slice_of(lua_tostring(lua, -1));
}

static void write_big_number(struct writer *writer) {
    luaL_gsub(writer->lua, luaL_gsub(writer->lua, lua_tostring(writer->lua, -1), "\r", " "), "\n", " ");
    struct slice digits = line_on_top(writer->lua);
    if (writer->out->protocol == 2) {
        reply_bulk(writer->out, digits);
        return;
    }
    output_append(writer->out, SLICE("("));
    output_append(writer->out, digits);
    output_append(writer->out, SLICE("\r\n"));
}

/* False, with nothing written, when the table on top lacks a part. */
static bool write_verbatim(struct writer *writer) {
    lua_State *lua = writer->lua;
    int table = lua_gettop(lua);
    if (interpreter_push_field(lua, table, "format") != LUA_TSTRING ||
        interpreter_push_field(lua, table, "string") != LUA_TSTRING)
        return false;
    struct slice format = interpreter_slice_at(lua, -2), text = interpreter_slice_at(lua, -1);
    if (writer->out->protocol == 2) {
        reply_bulk(writer->out, text);
        return true;
    }
    char header[OUTPUT_RESERVE_MAX];
    int length = snprintf(header, sizeof header, "=%zu\r\n%-3.3s:", FORMAT_LENGTH + 1 + text.length, format.data);
    output_append(writer->out, (struct slice){header, (size_t)length});
    output_append(writer->out, text);
    output_append(writer->out, SLICE("\r\n"));
    return true;
}

/* Whether the table has such a field, which is then on top. */
static bool has_field(lua_State *lua, int table, const char *name, int type) {
    if (interpreter_push_field(lua, table, name) == type)
        return true;
    lua_pop(lua, 1);
    return false;
}

static bool write_table(struct writer *writer, int table) {
    lua_State *lua = writer->lua;
    if (has_field(lua, table, "err", LUA_TSTRING))
        reply_error(writer->out, line_on_top(lua));
    else if (has_field(lua, table, "ok", LUA_TSTRING))
        reply_status(writer->out, line_on_top(lua));
    else if (has_field(lua, table, "double", LUA_TNUMBER))
        reply_double(writer->out, lua_tonumber(lua, -1));
    else if (has_field(lua, table, "big_number", LUA_TSTRING))
        write_big_number(writer);
    else if (has_field(lua, table, "verbatim_string", LUA_TTABLE) && write_verbatim(writer))
        return true;
    else if (has_field(lua, table, "map", LUA_TTABLE))
        return write_keyed(writer, lua_gettop(lua), true);
    else if (has_field(lua, table, "set", LUA_TTABLE))
        return write_keyed(writer, lua_gettop(lua), false);
    else
        return write_array(writer, table);
    return true;
}

static bool write_nested(struct writer *writer, int table) {
    if (writer->depth == DEPTH_MAX || !lua_checkstack(writer->lua, 2 * STACK_SLOTS_PER_LEVEL))
        return false;
    int top = lua_gettop(writer->lua);
    writer->depth++;
    bool written = write_table(writer, table);
    writer->depth--;
    lua_settop(writer->lua, top);
    return written;
}

static bool write_value(struct writer *writer, int index) {
    lua_State *lua = writer->lua;
    int type = lua_type(lua, index);
    if (type == LUA_TTABLE)
        return write_nested(writer, index) && !writer->out->overflowed;
    if (type == LUA_TSTRING)
        reply_bulk(writer->out, interpreter_slice_at(lua, index));
    else if (type == LUA_TNUMBER)
        reply_integer(writer->out, coercion_truncate(lua_tonumber(lua, index)));
    else if (type == LUA_TBOOLEAN && writer->script_protocol == 3)
        reply_bool(writer->out, lua_toboolean(lua, index));
    else if (type == LUA_TBOOLEAN && lua_toboolean(lua, index))
        reply_integer(writer->out, 1);
    else
        reply_null(writer->out);
    return !writer->out->overflowed;
}

bool conversion_write_value(lua_State *lua, struct output *out, int script_protocol) {
    return write_value(&(struct writer){lua, out, script_protocol, 0}, lua_gettop(lua));
}
