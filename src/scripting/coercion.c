#include "scripting/coercion.h"

#include <ctype.h>
#include <lauxlib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_short_integer(double number) {
    return fabs(number) < 1e14 && (double)(int64_t)number == number;
}

struct slice coercion_format(char to[NUMBER_DOUBLE_SIZE], double number, int precision) {
    if (precision == COERCION_DIGITS && is_short_integer(number) && (number != 0 || !signbit(number)))
        return number_format_integer(to, (int64_t)number);
    return (struct slice){to, (size_t)snprintf(to, NUMBER_DOUBLE_SIZE, "%.*g", precision, number)};
}

/* A tie has exactly 15 digits, which takes a large integer or a short binary fraction. */
bool coercion_is_delicate(double number) {
    return !is_short_integer(number) && (isnan(number) || number * 0x1p32 == trunc(number * 0x1p32));
}

static bool parse_digits(const char *text, double *number) {
    int64_t value = 0;
    size_t length = 0;
    for (; length <= COERCION_DIGITS && text[length] >= '0' && text[length] <= '9'; length++)
        value = value * 10 + (text[length] - '0');
    *number = (double)value;
    return length > 0 && !text[length];
}

bool coercion_parse(const char *text, double *number) {
    if (parse_digits(text, number))
        return true;
    char *end;
    *number = strtod(text, &end);
    if (end == text)
        return false;
    while (isspace((unsigned char)*end))
        end++;
    return !*end;
}

void coercion_to_string(lua_State *lua, int index) {
    if (lua_type(lua, index) != LUA_TNUMBER)
        return;
    char digits[NUMBER_DOUBLE_SIZE];
    struct slice text = coercion_format(digits, lua_tonumber(lua, index), COERCION_DIGITS);
    lua_pushlstring(lua, text.data, text.length);
    lua_replace(lua, index < 0 ? index - 1 : index);
}

double coercion_check_number(lua_State *lua, int argument) {
    int type = lua_type(lua, argument);
    if (type == LUA_TNUMBER)
        return lua_tonumber(lua, argument);
    double number = 0;
    if (type != LUA_TSTRING || !coercion_parse(lua_tostring(lua, argument), &number))
        luaL_typerror(lua, argument, "number");
    return number;
}

int64_t coercion_check_integer(lua_State *lua, int argument) {
    return coercion_truncate(coercion_check_number(lua, argument));
}

int64_t coercion_optional_integer(lua_State *lua, int argument, int64_t absent) {
    return lua_isnoneornil(lua, argument) ? absent : coercion_check_integer(lua, argument);
}
