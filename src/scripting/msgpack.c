/* `cmsgpack`: MessagePack, with the functions and the choices of encoding that scripts know from Redis. */
#include <float.h>
#include <limits.h>
#include <math.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/libraries.h"
#include "scripting/order.h"

/* The first byte of a value. Each of the sized ones is followed by the same for twice the size, and so on. */
enum marker {
    FIXED_MAP = 0x80,
    FIXED_ARRAY = 0x90,
    FIXED_STRING = 0xa0,
    NIL = 0xc0,
    FALSE = 0xc2,
    TRUE = 0xc3,
    BINARY_8 = 0xc4,
    FLOAT_32 = 0xca,
    FLOAT_64 = 0xcb,
    UNSIGNED_8 = 0xcc,
    SIGNED_8 = 0xd0,
    STRING_8 = 0xd9,
    ARRAY_16 = 0xdc,
    MAP_16 = 0xde,
    FIXED_NEGATIVE = 0xe0,
};

enum {
    PACK_DEPTH_MAX = 16, /* a deeper table becomes nil, which is also how a cycle ends */
    UNPACK_DEPTH_MAX = 1000,
    STACK_SLOTS_PER_LEVEL = 8,
};

/* A marker, and then the lowest `size` bytes of the number, highest first. */
static void put(lua_State *lua, unsigned marker, uint64_t number, unsigned size) {
    uint8_t *to = (uint8_t *)interpreter_extend_scratch(lua, 1 + size);
    to[0] = (uint8_t)marker;
    for (; size > 0; size--, number >>= 8)
        to[size] = (uint8_t)number;
}

/* In the narrowest form, from `marker` of `size` bytes on, in which `magnitude` fits. */
static void put_sized(lua_State *lua, unsigned marker, unsigned size, uint64_t magnitude, uint64_t number) {
    for (; size < sizeof number && magnitude >> 8 * size; size *= 2)
        marker++;
    put(lua, marker, number, size);
}

static void pack_float(lua_State *lua, double number) {
    if (isinf(number) || (fabs(number) <= FLT_MAX && (double)(float)number == number)) {
        float narrow = (float)number;
        uint32_t bits;
        memcpy(&bits, &narrow, sizeof bits);
        put(lua, FLOAT_32, bits, sizeof bits);
    } else {
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        put(lua, FLOAT_64, bits, sizeof bits);
    }
}

static void pack_number(lua_State *lua, double number) {
    int64_t integer = coercion_truncate(number);
    uint64_t bits = (uint64_t)integer;
    if ((double)integer != number)
        pack_float(lua, number);
    else if (integer >= (int8_t)FIXED_NEGATIVE && integer < FIXED_MAP)
        put(lua, (uint8_t)integer, 0, 0);
    else if (integer > 0)
        put_sized(lua, UNSIGNED_8, 1, bits, bits);
    else
        put_sized(lua, SIGNED_8, 1, ~bits << 1, bits);
}

static void pack_string(lua_State *lua, struct slice string) {
    if (string.length < NIL - FIXED_STRING)
        put(lua, FIXED_STRING + (unsigned)string.length, 0, 0);
    else
        put_sized(lua, STRING_8, 1, string.length, string.length);
    memcpy(interpreter_extend_scratch(lua, string.length), string.data, string.length);
}

/* Counts the entries, and returns whether their keys are just 1 to that count. */
static bool is_array(lua_State *lua, int table, size_t *count) {
    bool all_indexes = true;
    int64_t highest = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1), ++*count) {
        double key = lua_type(lua, -2) == LUA_TNUMBER ? lua_tonumber(lua, -2) : 0;
        int64_t index = coercion_truncate(key);
        all_indexes &= index > 0 && (double)index == key;
        highest = MAX(highest, index);
    }
    return all_indexes && (size_t)highest == *count;
}

static void pack_value(lua_State *lua, int index, unsigned depth);

static void pack_table(lua_State *lua, int table, unsigned depth) {
    luaL_checkstack(lua, STACK_SLOTS_PER_LEVEL, "in cmsgpack.pack");
    /* A table that holds itself many times over keeps this call going until the cap. */
    interpreter_enforce_limits(lua);
    size_t count = 0;
    bool as_array = is_array(lua, table, &count);
    if (count < FIXED_ARRAY - FIXED_MAP)
        put(lua, (as_array ? FIXED_ARRAY : FIXED_MAP) + (unsigned)count, 0, 0);
    else
        put_sized(lua, as_array ? ARRAY_16 : MAP_16, 2, count, count);
    int top = lua_gettop(lua);
    if (as_array) {
        for (size_t i = 1; i <= count; i++, lua_pop(lua, 1)) {
            lua_rawgeti(lua, table, (int)i);
            pack_value(lua, top + 1, depth + 1);
        }
        return;
    }
    order_push(lua, table);
    for (lua_pushnil(lua); order_next(lua, table, top + 1); lua_pop(lua, 1)) {
        pack_value(lua, top + 2, depth + 1);
        pack_value(lua, top + 3, depth + 1);
    }
    lua_pop(lua, 1);
}

static void pack_value(lua_State *lua, int index, unsigned depth) {
    int type = lua_type(lua, index);
    if (type == LUA_TSTRING)
        pack_string(lua, interpreter_slice_at(lua, index));
    else if (type == LUA_TNUMBER)
        pack_number(lua, lua_tonumber(lua, index));
    else if (type == LUA_TBOOLEAN)
        put(lua, lua_toboolean(lua, index) ? TRUE : FALSE, 0, 0);
    else if (type == LUA_TTABLE && depth < PACK_DEPTH_MAX)
        pack_table(lua, index, depth);
    else
        put(lua, NIL, 0, 0);
}

static int pack(lua_State *lua) {
    int count = lua_gettop(lua);
    luaL_argcheck(lua, count > 0, 0, "MessagePack pack needs input.");
    struct buffer *packed = &interpreter_of(lua)->scratch;
    packed->length = 0;
    for (int i = 1; i <= count; i++)
        pack_value(lua, i, 0);
    interpreter_push_slice(lua, buffer_slice(packed));
    return 1;
}

static struct slice take(lua_State *lua, struct slice *input, uint64_t size) {
    if (size > input->length)
        luaL_error(lua, "Missing bytes in input.");
    struct slice taken = {input->data, size};
    *input = (struct slice){input->data + size, input->length - size};
    return taken;
}

static uint64_t take_number(lua_State *lua, struct slice *input, unsigned size) {
    struct slice bytes = take(lua, input, size);
    uint64_t number = 0;
    for (unsigned i = 0; i < size; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

static bool is_among(unsigned marker, unsigned first, unsigned count) {
    return marker >= first && marker < first + count;
}

static double take_float(lua_State *lua, struct slice *input, unsigned marker) {
    if (marker == FLOAT_32) {
        uint32_t bits = (uint32_t)take_number(lua, input, sizeof bits);
        float number;
        memcpy(&number, &bits, sizeof number);
        return number;
    }
    uint64_t bits = take_number(lua, input, sizeof bits);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static double take_scalar(lua_State *lua, struct slice *input, unsigned marker) {
    if (marker < FIXED_MAP || marker >= FIXED_NEGATIVE)
        return (int8_t)marker;
    if (is_among(marker, FLOAT_32, 2))
        return take_float(lua, input, marker);
    if (is_among(marker, UNSIGNED_8, 4))
        return (double)take_number(lua, input, 1U << (marker - UNSIGNED_8));
    if (!is_among(marker, SIGNED_8, 4))
        return luaL_error(lua, "Bad data format in input.");
    unsigned size = 1U << (marker - SIGNED_8), spare_bits = 64 - 8 * size;
    return (double)((int64_t)(take_number(lua, input, size) << spare_bits) >> spare_bits);
}

static void unpack_value(lua_State *lua, struct slice *input, unsigned depth);

static void unpack_table(lua_State *lua, struct slice *input, unsigned depth, uint64_t count, bool is_map) {
    if (depth == UNPACK_DEPTH_MAX)
        luaL_error(lua, "Input is nested too deeply.");
    lua_newtable(lua);
    for (uint64_t i = 1; i <= count; i++) {
        if (is_map)
            unpack_value(lua, input, depth + 1);
        else
            lua_pushnumber(lua, (double)i);
        unpack_value(lua, input, depth + 1);
        lua_rawset(lua, -3);
    }
}

static void unpack_value(lua_State *lua, struct slice *input, unsigned depth) {
    luaL_checkstack(lua, STACK_SLOTS_PER_LEVEL,
                    "too many return values at once; use unpack_one or unpack_limit instead.");
    unsigned marker = (unsigned)take_number(lua, input, 1);
    if (is_among(marker, FIXED_MAP, FIXED_STRING - FIXED_MAP))
        unpack_table(lua, input, depth, marker % (FIXED_ARRAY - FIXED_MAP), marker < FIXED_ARRAY);
    else if (is_among(marker, ARRAY_16, 4))
        unpack_table(lua, input, depth, take_number(lua, input, 2U << marker % 2), marker >= MAP_16);
    else if (is_among(marker, FIXED_STRING, NIL - FIXED_STRING))
        interpreter_push_slice(lua, take(lua, input, marker - FIXED_STRING));
    else if (is_among(marker, STRING_8, 3))
        interpreter_push_slice(lua, take(lua, input, take_number(lua, input, 1U << (marker - STRING_8))));
    else if (is_among(marker, BINARY_8, 3))
        interpreter_push_slice(lua, take(lua, input, take_number(lua, input, 1U << (marker - BINARY_8))));
    else if (marker == NIL)
        lua_pushnil(lua);
    else if (is_among(marker, FALSE, 2))
        lua_pushboolean(lua, marker == TRUE);
    else
        lua_pushnumber(lua, take_scalar(lua, input, marker));
}

/* Leaves the values above the input. Returns the offset of the next, or -1 at the end. */
static lua_Integer unpack_values(lua_State *lua, lua_Integer limit, lua_Integer offset) {
    struct slice whole = interpreter_check_slice(lua, 1), input = whole;
    if (offset < 0 || limit < 0)
        luaL_error(lua, "Invalid request to unpack with offset of %d and limit of %d.", (int)offset, (int)limit);
    if ((size_t)offset > whole.length)
        luaL_error(lua, "Start offset %d greater than input length %d.", (int)offset, (int)whole.length);
    lua_settop(lua, 1);
    take(lua, &input, (uint64_t)offset);
    for (; input.length > 0 && limit > 0; limit--)
        unpack_value(lua, &input, 0);
    return input.length ? input.data - whole.data : -1;
}

static int unpack_all(lua_State *lua) {
    unpack_values(lua, INT_MAX, 0);
    return lua_gettop(lua) - 1;
}

static int unpack_with_offset(lua_State *lua, lua_Integer limit, lua_Integer offset) {
    if (limit == 0 && offset == 0)
        return unpack_all(lua);
    lua_pushinteger(lua, unpack_values(lua, limit, offset));
    lua_replace(lua, 1);
    return lua_gettop(lua);
}

static int unpack_one(lua_State *lua) {
    return unpack_with_offset(lua, 1, coercion_optional_integer(lua, 2, 0));
}

static int unpack_limit(lua_State *lua) {
    return unpack_with_offset(lua, coercion_check_integer(lua, 2), coercion_optional_integer(lua, 3, 0));
}

void libraries_push_cmsgpack(lua_State *lua) {
    static const luaL_Reg functions[] = {{"pack", pack},
                                         {"unpack", unpack_all},
                                         {"unpack_one", unpack_one},
                                         {"unpack_limit", unpack_limit},
                                         {NULL, NULL}};
    lua_newtable(lua);
    luaL_register(lua, NULL, functions);
}
