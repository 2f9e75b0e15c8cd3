/* Those of the base functions, `table` and `math`. */
#include "scripting/standard.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/order.h"

#define RADIANS_PER_DEGREE (M_PI / 180)

static int return_number(lua_State *lua, double number) {
    lua_pushnumber(lua, number);
    return 1;
}

static bool parse_in_base(const char *text, int base, double *number) {
    char *end;
    *number = (double)strtoul(text, &end, base);
    if (end == text)
        return false;
    while (isspace((unsigned char)*end))
        end++;
    return !*end;
}

static int to_number(lua_State *lua) {
    int base = (int)coercion_optional_integer(lua, 2, 10), type = lua_type(lua, 1);
    double number;
    if (base != 10) {
        const char *text = interpreter_check_slice(lua, 1).data;
        luaL_argcheck(lua, base >= 2 && base <= 36, 2, "base out of range");
        if (parse_in_base(text, base, &number))
            return return_number(lua, number);
    } else if (type == LUA_TSTRING && coercion_parse(lua_tostring(lua, 1), &number)) {
        return return_number(lua, number);
    } else if (type == LUA_TNUMBER) {
        lua_settop(lua, 1);
        return 1;
    }
    luaL_checkany(lua, 1);
    lua_pushnil(lua);
    return 1;
}

int standard_describe(lua_State *lua) {
    lua_settop(lua, 1);
    int type = lua_type(lua, 1);
    if (type == LUA_TNUMBER) {
        coercion_to_string(lua, 1);
    } else if (type == LUA_TNIL || type == LUA_TBOOLEAN) {
        lua_pushstring(lua, type == LUA_TNIL ? "nil" : lua_toboolean(lua, 1) ? "true" : "false");
    } else if (type != LUA_TSTRING) {
        char text[2 * NUMBER_DOUBLE_SIZE];
        (void)snprintf(text, sizeof text, "%s: %p", lua_typename(lua, type), lua_topointer(lua, 1));
        lua_pushstring(lua, text);
    }
    return 1;
}

static int assert_true(lua_State *lua) {
    luaL_checkany(lua, 1);
    if (lua_toboolean(lua, 1))
        return lua_gettop(lua);
    return luaL_error(lua, "%s", lua_isnoneornil(lua, 2) ? "assertion failed!" : interpreter_check_slice(lua, 2).data);
}

static int select_arguments(lua_State *lua) {
    int count = lua_gettop(lua);
    if (lua_type(lua, 1) == LUA_TSTRING && *lua_tostring(lua, 1) == '#')
        return return_number(lua, count - 1);
    int first = (int)coercion_check_integer(lua, 1);
    first = first < 0 ? count + first : MIN(first, count);
    luaL_argcheck(lua, first >= 1, 1, "index out of range");
    return count - first;
}

static int unpack_list(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    int first = (int)coercion_optional_integer(lua, 2, 1);
    int last = (int)coercion_optional_integer(lua, 3, (int64_t)lua_objlen(lua, 1));
    int64_t count = MAX((int64_t)last - first + 1, 0);
    if (count > INT_MAX || !lua_checkstack(lua, (int)count))
        return luaL_error(lua, "too many results to unpack");
    for (int i = 0; i < count; i++)
        lua_rawgeti(lua, 1, first + i);
    return (int)count;
}

const luaL_Reg standard_base_functions[] = {
    {"assert", assert_true}, {"select", select_arguments}, {"tonumber", to_number}, {"unpack", unpack_list}, {0}};

static int concatenate(lua_State *lua) {
    struct slice separator = lua_isnoneornil(lua, 2) ? SLICE("") : interpreter_check_slice(lua, 2);
    luaL_checktype(lua, 1, LUA_TTABLE);
    int first = (int)coercion_optional_integer(lua, 3, 1);
    int last = (int)coercion_optional_integer(lua, 4, (int64_t)lua_objlen(lua, 1));
    interpreter_clear_scratch(lua);
    for (int64_t i = first; i <= last; i++, lua_pop(lua, 1)) {
        char digits[NUMBER_DOUBLE_SIZE];
        lua_rawgeti(lua, 1, (int)i);
        if (lua_type(lua, -1) == LUA_TNUMBER)
            interpreter_append_scratch(lua, coercion_format(digits, lua_tonumber(lua, -1), COERCION_DIGITS));
        else if (lua_isstring(lua, -1))
            interpreter_append_scratch(lua, interpreter_slice_at(lua, -1));
        else
            luaL_error(lua, "invalid value (%s) at index %d in table for 'concat'", luaL_typename(lua, -1), (int)i);
        if (i < last)
            interpreter_append_scratch(lua, separator);
    }
    return interpreter_return_scratch(lua);
}

static int call_for_each(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_settop(lua, 2);
    order_push(lua, 1);
    for (lua_pushnil(lua); order_next(lua, 1, 3); lua_pop(lua, 2)) {
        interpreter_enforce_limits(lua);
        lua_pushvalue(lua, 2);
        lua_pushvalue(lua, -3);
        lua_pushvalue(lua, -3);
        lua_call(lua, 2, 1);
        if (!lua_isnil(lua, -1))
            return 1;
    }
    return 0;
}

static int get_length(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    return return_number(lua, (double)lua_objlen(lua, 1));
}

static int set_length(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    return luaL_error(lua, "'setn' is obsolete");
}

static int remove_element(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    int last = (int)lua_objlen(lua, 1), at = (int)coercion_optional_integer(lua, 2, last);
    if (at < 1 || at > last)
        return 0;
    lua_rawgeti(lua, 1, at);
    for (; at < last; at++) {
        lua_rawgeti(lua, 1, at + 1);
        lua_rawseti(lua, 1, at);
    }
    lua_pushnil(lua);
    lua_rawseti(lua, 1, last);
    return 1;
}

int standard_insert(lua_State *lua) {
    if (lua_gettop(lua) == 3) {
        lua_pushinteger(lua, (int)coercion_check_integer(lua, 2));
        lua_replace(lua, 2);
    }
    return interpreter_run_upvalue(lua);
}

const luaL_Reg standard_table_functions[] = {{"concat", concatenate}, {"foreach", call_for_each},
                                             {"getn", get_length},    {"remove", remove_element},
                                             {"setn", set_length},    {0}};

static int to_degrees(lua_State *lua) {
    return return_number(lua, coercion_check_number(lua, 1) / RADIANS_PER_DEGREE);
}

static int to_radians(lua_State *lua) {
    return return_number(lua, coercion_check_number(lua, 1) * RADIANS_PER_DEGREE);
}

static int natural_logarithm(lua_State *lua) {
    return return_number(lua, log(coercion_check_number(lua, 1)));
}

static int scale(lua_State *lua) {
    int exponent = (int)coercion_check_integer(lua, 2);
    return return_number(lua, ldexp(coercion_check_number(lua, 1), exponent));
}

static int find_extreme(lua_State *lua, double sign) {
    double extreme = coercion_check_number(lua, 1);
    for (int i = 2; i <= lua_gettop(lua); i++) {
        double number = coercion_check_number(lua, i);
        if (number * sign > extreme * sign)
            extreme = number;
    }
    return return_number(lua, extreme);
}

static int find_greatest(lua_State *lua) {
    return find_extreme(lua, 1);
}

static int find_least(lua_State *lua) {
    return find_extreme(lua, -1);
}

/* Redis's generator is POSIX's rand48, so a seed gives the same sequence in both. */
static int draw_random(lua_State *lua) {
    double share = (double)(nrand48(interpreter_of(lua)->random_state) % INT32_MAX) / INT32_MAX;
    int count = lua_gettop(lua);
    if (count == 0)
        return return_number(lua, share);
    if (count > 2)
        return luaL_error(lua, "wrong number of arguments");
    int low = count == 2 ? (int)coercion_check_integer(lua, 1) : 1, high = (int)coercion_check_integer(lua, count);
    luaL_argcheck(lua, low <= high, count, "interval is empty");
    return return_number(lua, floor(share * (int)((int64_t)high - low + 1)) + low);
}

static int seed_random(lua_State *lua) {
    uint32_t seed = (uint32_t)coercion_check_integer(lua, 1);
    const unsigned short state[] = {0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)};
    memcpy(interpreter_of(lua)->random_state, state, sizeof state);
    return 0;
}

const luaL_Reg standard_math_functions[] = {{"deg", to_degrees},
                                            {"ldexp", scale},
                                            {"log", natural_logarithm},
                                            {"max", find_greatest},
                                            {"min", find_least},
                                            {"rad", to_radians},
                                            {"random", draw_random},
                                            {"randomseed", seed_random},
                                            {0}};
