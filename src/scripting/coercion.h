/*
 * Between numbers and strings as Lua 5.1 does it, through the C library. LuaJIT has routines of its own, which round a
 * tie away from zero, read binary numerals, and cut every integer argument down to 32 bits.
 */
#pragma once

#include <lua.h>
#include <stdint.h>

#include "base/number.h"

enum {
    COERCION_DIGITS = 14 /* the precision of Lua's own conversions */
};

/* As "%.*g". */
struct slice coercion_format(char to[NUMBER_DOUBLE_SIZE], double number, int precision);
/* Whether LuaJIT might write it otherwise. */
bool coercion_is_delicate(double number);
/* The string must be terminated. */
bool coercion_parse(const char *text, double *number);
/* Replaces a number at `index` by its text, and leaves any other value alone. */
void coercion_to_string(lua_State *lua, int index);

/* Arguments, with the usual errors. Take an `int` by casting. */
double coercion_check_number(lua_State *lua, int argument);
int64_t coercion_check_integer(lua_State *lua, int argument);
int64_t coercion_optional_integer(lua_State *lua, int argument, int64_t absent);

/* Truncates. What does not fit, NaN included, gives INT64_MIN, as it does in Redis on x86-64. */
static inline int64_t coercion_truncate(double number) {
    return number >= -0x1p63 && number < 0x1p63 ? (int64_t)number : INT64_MIN;
}

/* Likewise. A negative number wraps, and one that is too large gives 0. */
static inline uint64_t coercion_truncate_unsigned(double number) {
    return number >= 0x1p63 ? (number < 0x1p64 ? (uint64_t)number : 0) : (uint64_t)coercion_truncate(number);
}
