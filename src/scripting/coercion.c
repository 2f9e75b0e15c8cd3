#include "scripting/coercion.h"

#include <ctype.h>
#include <lauxlib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_short_integer(double number) {
    return fabs(number) < 1e14 && (double)(int64_t)number == number;
}

/* A number such as a price is the double nearest to a short decimal, and so is written as that. Empty for any other. */
static struct slice format_short_decimal(char to[NUMBER_DOUBLE_SIZE], double number) {
    const int64_t scale = 1000000;
    const double least_without_exponent = 1e-4;
    double scaled = rint(fabs(number) * (double)scale);
    if (!(scaled < 1e14) || scaled / (double)scale != fabs(number) || fabs(number) < least_without_exponent)
        return (struct slice){to, 0};
    char digits[NUMBER_INTEGER_SIZE], *at = to;
    struct slice whole = number_format_integer(digits, (int64_t)scaled / scale);
    if (number < 0)
        *at++ = '-';
    at = mempcpy(at, whole.data, whole.length);
    *at++ = '.';
    for (int64_t rest = (int64_t)scaled % scale; rest; rest = rest * 10 % scale)
        *at++ = (char)('0' + rest * 10 / scale);
    return (struct slice){to, (size_t)(at - to)};
}

struct slice coercion_format(char to[NUMBER_DOUBLE_SIZE], double number, int precision) {
    if (precision == COERCION_DIGITS && is_short_integer(number) && (number != 0 || !signbit(number)))
        return number_format_integer(to, (int64_t)number);
    struct slice text = precision == COERCION_DIGITS ? format_short_decimal(to, number) : SLICE("");
    if (text.length)
        return text;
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
