/* Those of `string`. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/standard.h"

enum {
    FLAGS_MAX = 5,
    FORMAT_SIZE = 16,
    ITEM_SIZE = 512,   /* for "%99.99f" of the largest number */
    LONG_STRING = 100, /* a width does not apply to one this long */
};

/* A negative position counts from the end. */
static int64_t position_in(struct slice string, int64_t position) {
    return position < 0 ? MAX(position + (int64_t)string.length + 1, 0) : position;
}

static struct slice part_of(struct slice string, int64_t first, int64_t last) {
    first = MAX(first, 1);
    last = MIN(last, (int64_t)string.length);
    return first <= last ? (struct slice){string.data + first - 1, (size_t)(last - first + 1)} : SLICE("");
}

static int substring(lua_State *lua) {
    struct slice string = interpreter_check_slice(lua, 1);
    int64_t first = position_in(string, coercion_check_integer(lua, 2));
    interpreter_push_slice(lua, part_of(string, first, position_in(string, coercion_optional_integer(lua, 3, -1))));
    return 1;
}

static int to_bytes(lua_State *lua) {
    struct slice string = interpreter_check_slice(lua, 1);
    int64_t first = position_in(string, coercion_optional_integer(lua, 2, 1));
    struct slice part = part_of(string, first, position_in(string, coercion_optional_integer(lua, 3, first)));
    luaL_checkstack(lua, (int)part.length, "string slice too long");
    for (size_t i = 0; i < part.length; i++)
        lua_pushinteger(lua, (unsigned char)part.data[i]);
    return (int)part.length;
}

static int from_bytes(lua_State *lua) {
    interpreter_clear_scratch(lua);
    for (int i = 1; i <= lua_gettop(lua); i++) {
        int byte = (int)coercion_check_integer(lua, i);
        luaL_argcheck(lua, byte >= 0 && byte <= UCHAR_MAX, i, "invalid value");
        *interpreter_extend_scratch(lua, 1) = (char)byte;
    }
    return interpreter_return_scratch(lua);
}

static int measure(lua_State *lua) {
    lua_pushnumber(lua, (double)interpreter_check_slice(lua, 1).length);
    return 1;
}

static int repeat(lua_State *lua) {
    struct slice string = interpreter_check_slice(lua, 1);
    int count = (int)coercion_check_integer(lua, 2);
    size_t length = count > 0 ? string.length * (size_t)count : 0;
    interpreter_clear_scratch(lua);
    char *whole = interpreter_extend_scratch(lua, length);
    for (size_t filled = 0, more; filled < length; filled += more) {
        more = filled ? MIN(filled, length - filled) : string.length;
        memcpy(whole + filled, filled ? whole : string.data, more);
    }
    return interpreter_return_scratch(lua);
}

static int map_bytes(lua_State *lua, int (*map)(int byte)) {
    struct slice string = interpreter_check_slice(lua, 1);
    interpreter_clear_scratch(lua);
    char *to = interpreter_extend_scratch(lua, string.length);
    for (size_t i = 0; i < string.length; i++)
        to[i] = (char)(map ? map((unsigned char)string.data[i]) : string.data[string.length - 1 - i]);
    return interpreter_return_scratch(lua);
}

static int to_lower(lua_State *lua) {
    return map_bytes(lua, tolower);
}

static int to_upper(lua_State *lua) {
    return map_bytes(lua, toupper);
}

static int reverse(lua_State *lua) {
    return map_bytes(lua, NULL);
}

/* Replaces an argument, if it is given, by a value that LuaJIT's 32 bits read as Lua 5.1 reads the original. */
static void narrow_argument(lua_State *lua, int argument, bool saturates) {
    if (lua_isnoneornil(lua, argument))
        return;
    int64_t value = coercion_check_integer(lua, argument);
    lua_pushinteger(lua, saturates ? MAX(MIN(value, INT_MAX), -INT_MAX) : (int)value);
    lua_replace(lua, argument);
}

int standard_search(lua_State *lua) {
    interpreter_check_slice(lua, 1);
    interpreter_check_slice(lua, 2);
    narrow_argument(lua, 3, true);
    return interpreter_run_upvalue(lua);
}

int standard_substitute(lua_State *lua) {
    interpreter_check_slice(lua, 1);
    interpreter_check_slice(lua, 2);
    coercion_to_string(lua, 3);
    narrow_argument(lua, 4, false);
    return interpreter_run_upvalue(lua);
}

int standard_match_all(lua_State *lua) {
    interpreter_check_slice(lua, 1);
    interpreter_check_slice(lua, 2);
    return interpreter_run_upvalue(lua);
}

static void append_quoted(lua_State *lua, struct slice string) {
    interpreter_append_scratch(lua, SLICE("\""));
    for (const char *at = string.data; at < string.data + string.length; at++) {
        if (*at == '"' || *at == '\\' || *at == '\n')
            interpreter_append_scratch(lua, SLICE("\\"));
        interpreter_append_scratch(lua, *at == '\r' ? SLICE("\\r") : *at ? (struct slice){at, 1} : SLICE("\\000"));
    }
    interpreter_append_scratch(lua, SLICE("\""));
}

static const char *skip_two_digits(const char *at) {
    for (int i = 0; i < 2 && isdigit((unsigned char)*at); i++)
        at++;
    return at;
}

/* Copies the directive that starts after a '%' as printf needs it, and returns where its letter is. */
static const char *read_directive(lua_State *lua, const char *start, char format[FORMAT_SIZE]) {
    size_t flags = strspn(start, "-+ #0");
    if (flags > FLAGS_MAX)
        luaL_error(lua, "invalid format (repeated flags)");
    const char *letter = skip_two_digits(start + flags);
    if (*letter == '.')
        letter = skip_two_digits(letter + 1);
    if (isdigit((unsigned char)*letter))
        luaL_error(lua, "invalid format (width or precision too long)");
    char *end = mempcpy(format, start - 1, (size_t)(letter - start) + 1);
    if (*letter && strchr("diouxX", *letter))
        *end++ = 'l';
    end[0] = *letter;
    end[1] = '\0';
    return letter;
}

static void append_item(lua_State *lua, const char *format, char letter, int argument) {
    char item[ITEM_SIZE];
    bool is_plain = format[1] == letter || (format[1] == 'l' && letter == 'd');
    item[0] = '\0';
    if (letter == 'q') {
        append_quoted(lua, interpreter_check_slice(lua, argument));
    } else if (letter == 's') {
        struct slice string = interpreter_check_slice(lua, argument);
        if (string.length >= LONG_STRING && !strchr(format, '.'))
            interpreter_append_scratch(lua, string);
        else if (is_plain)
            interpreter_append_scratch(lua, slice_of(string.data));
        else
            (void)snprintf(item, sizeof item, format, string.data);
    } else if (letter == 'c') {
        int64_t code = coercion_check_integer(lua, argument);
        (void)snprintf(item, sizeof item, format, code == (int)code ? (int)code : 0);
    } else if (letter == 'd' && is_plain) {
        interpreter_append_scratch(lua, number_format_integer(item, coercion_check_integer(lua, argument)));
        return;
    } else if (letter == 'd' || letter == 'i') {
        (void)snprintf(item, sizeof item, format, (long)coercion_check_integer(lua, argument));
    } else if (letter && strchr("ouxX", letter)) {
        (void)snprintf(item, sizeof item, format, coercion_truncate_unsigned(coercion_check_number(lua, argument)));
    } else if (letter && strchr("eEfgG", letter)) {
        (void)snprintf(item, sizeof item, format, coercion_check_number(lua, argument));
    } else {
        luaL_error(lua, "invalid option '%%%s' to 'format'", (char[]){letter, '\0'});
    }
    interpreter_append_scratch(lua, slice_of(item));
}

static int format_values(lua_State *lua) {
    struct slice rest = interpreter_check_slice(lua, 1);
    const char *end = rest.data + rest.length;
    interpreter_clear_scratch(lua);
    for (int argument = 1; rest.length;) {
        struct slice plain = slice_cut(&rest, '%');
        interpreter_append_scratch(lua, plain);
        if (plain.data + plain.length == end)
            break;
        const char *letter = rest.data;
        if (*letter == '%') {
            interpreter_append_scratch(lua, SLICE("%"));
        } else {
            char format[FORMAT_SIZE];
            luaL_argcheck(lua, ++argument <= lua_gettop(lua), argument, "no value");
            letter = read_directive(lua, letter, format);
            append_item(lua, format, *letter, argument);
        }
        rest = (struct slice){letter + 1, (size_t)(end - letter - 1)};
    }
    return interpreter_return_scratch(lua);
}

const luaL_Reg standard_string_functions[] = {
    {"byte", to_bytes}, {"char", from_bytes}, {"format", format_values}, {"len", measure},    {"lower", to_lower},
    {"rep", repeat},    {"reverse", reverse}, {"sub", substring},        {"upper", to_upper}, {0}};
