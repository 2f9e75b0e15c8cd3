/* `struct`: packs values into bytes and back, by a format such as ">I2c0". docs/scripting.md lists the letters. */
#include <ctype.h>
#include <limits.h>

#include "base/check.h"
#include "scripting/interpreter.h"
#include "scripting/libraries.h"

enum {
    INTEGER_MAX_BYTES = 32,
    NATIVE_ALIGNMENT = 8
};

/* A format being read, and its present field. */
struct layout {
    lua_State *lua;
    const char *format;
    bool big_endian;
    size_t alignment;
    char letter;
    size_t size; /* 0 for a string whose length is not fixed */
};

static struct layout open_layout(lua_State *lua) {
    return (struct layout){.lua = lua, .format = luaL_checkstring(lua, 1), .alignment = 1};
}

static size_t take_count(struct layout *layout, size_t usual) {
    if (!isdigit((unsigned char)*layout->format))
        return usual;
    size_t count = 0;
    while (isdigit((unsigned char)*layout->format)) {
        count = count * 10 + (size_t)(*layout->format++ - '0');
        if (count > INT_MAX)
            luaL_error(layout->lua, "integral size overflow");
    }
    return count;
}

static size_t take_size(struct layout *layout) {
    static const char letters[] = "sxbBhHfdlLT";
    static const uint8_t sizes[] = {0, 1, 1, 1, 2, 2, 4, 8, 8, 8, 8};
    const char *known = strchr(letters, layout->letter);
    if (known)
        return sizes[known - letters];
    if (layout->letter == 'c')
        return take_count(layout, 1);
    if (layout->letter != 'i' && layout->letter != 'I')
        luaL_argerror(layout->lua, 1, lua_pushfstring(layout->lua, "invalid format option '%c'", layout->letter));
    size_t size = take_count(layout, sizeof(int));
    if (size > INTEGER_MAX_BYTES)
        luaL_error(layout->lua, "integral size %d is larger than limit of %d", (int)size, INTEGER_MAX_BYTES);
    return size;
}

/* False at the end. */
static bool next_field(struct layout *layout) {
    while ((layout->letter = *layout->format)) {
        layout->format++;
        if (layout->letter == '<' || layout->letter == '>') {
            layout->big_endian = layout->letter == '>';
        } else if (layout->letter == '!') {
            layout->alignment = take_count(layout, NATIVE_ALIGNMENT);
            if (__builtin_popcountl(layout->alignment) != 1)
                luaL_error(layout->lua, "alignment %d is not a power of 2", (int)layout->alignment);
        } else if (layout->letter != ' ') {
            layout->size = take_size(layout);
            return true;
        }
    }
    return false;
}

static size_t padding_at(const struct layout *layout, size_t offset) {
    if (layout->size == 0 || layout->letter == 'c')
        return 0;
    size_t step = MIN(layout->size, layout->alignment);
    return (step - (offset & (step - 1))) & (step - 1);
}

/* Where the byte of the given weight lies in the field. */
static size_t place_of(const struct layout *layout, size_t weight) {
    return layout->big_endian ? layout->size - 1 - weight : weight;
}

union number_bits {
    uint64_t bits;
    uint32_t narrow_bits;
    double wide;
    float narrow;
};

static uint64_t bits_of(char letter, double number) {
    if (letter == 'f')
        return (union number_bits){.narrow = (float)number}.narrow_bits;
    if (letter == 'd')
        return (union number_bits){.wide = number}.bits;
    return coercion_truncate_unsigned(number);
}

static double number_of(const struct layout *layout, uint64_t bits) {
    if (layout->letter == 'f')
        return (union number_bits){.narrow_bits = (uint32_t)bits}.narrow;
    if (layout->letter == 'd')
        return (union number_bits){.bits = bits}.wide;
    if (isupper((unsigned char)layout->letter) || layout->size == 0)
        return (double)bits;
    size_t spare_bits = 64 - 8 * MIN(layout->size, sizeof bits);
    return (double)((int64_t)(bits << spare_bits) >> spare_bits);
}

static void pack_field(const struct layout *layout, int argument) {
    lua_State *lua = layout->lua;
    if (layout->letter == 'c' || layout->letter == 's') {
        struct slice string = interpreter_check_slice(lua, argument);
        luaL_argcheck(lua, string.length >= layout->size, argument, "string too short");
        size_t size = layout->size ? layout->size : string.length + (layout->letter == 's');
        memcpy(interpreter_extend_scratch(lua, size), string.data, size);
        return;
    }
    uint64_t bits = bits_of(layout->letter, coercion_check_number(lua, argument));
    char *field = interpreter_extend_scratch(lua, layout->size);
    for (size_t weight = 0; weight < layout->size; weight++, bits >>= 8)
        field[place_of(layout, weight)] = (char)bits;
}

static int pack(lua_State *lua) {
    struct buffer *packed = &interpreter_of(lua)->scratch;
    packed->length = 0;
    int argument = 2;
    for (struct layout layout = open_layout(lua); next_field(&layout);) {
        size_t zeros = padding_at(&layout, packed->length) + (layout.letter == 'x');
        memset(interpreter_extend_scratch(lua, zeros), 0, zeros);
        if (layout.letter != 'x')
            pack_field(&layout, argument++);
    }
    interpreter_push_slice(lua, buffer_slice(packed));
    return 1;
}

/* "c0" takes its length from the value before it, which it replaces. */
static size_t take_previous_as_size(lua_State *lua, int first_result) {
    if (lua_gettop(lua) < first_result || !lua_isnumber(lua, -1))
        luaL_error(lua, "format 'c0' needs a previous size");
    size_t size = (size_t)coercion_truncate(lua_tonumber(lua, -1));
    lua_pop(lua, 1);
    return size;
}

/* Pushes the field that starts `rest`, unless it is padding, and returns its size. */
static size_t unpack_field(const struct layout *layout, struct slice rest, int first_result) {
    lua_State *lua = layout->lua;
    size_t size = layout->letter == 'c' && !layout->size ? take_previous_as_size(lua, first_result) : layout->size;
    luaL_argcheck(lua, size <= rest.length, 2, "data string too short");
    if (layout->letter == 's') {
        size = strnlen(rest.data, rest.length);
        if (size == rest.length)
            luaL_error(lua, "unfinished string in data");
        lua_pushlstring(lua, rest.data, size++);
    } else if (layout->letter == 'c') {
        lua_pushlstring(lua, rest.data, size);
    } else if (layout->letter != 'x') {
        uint64_t bits = 0;
        for (size_t weight = size; weight-- > 0;)
            bits = bits << 8 | (uint8_t)rest.data[place_of(layout, weight)];
        lua_pushnumber(lua, number_of(layout, bits));
    }
    return size;
}

/* Returns the values, and then the position after them. */
static int unpack(lua_State *lua) {
    struct slice data = interpreter_check_slice(lua, 2);
    lua_Integer position = coercion_optional_integer(lua, 3, 1);
    luaL_argcheck(lua, position > 0, 3, "offset must be 1 or greater");
    size_t offset = (size_t)position - 1;
    int arguments = lua_gettop(lua);
    for (struct layout layout = open_layout(lua); next_field(&layout);) {
        offset += padding_at(&layout, offset);
        luaL_argcheck(lua, offset <= data.length, 2, "data string too short");
        luaL_checkstack(lua, 2, "too many results");
        offset += unpack_field(&layout, (struct slice){data.data + offset, data.length - offset}, arguments + 1);
    }
    lua_pushnumber(lua, (double)offset + 1);
    return lua_gettop(lua) - arguments;
}

static int measure(lua_State *lua) {
    size_t size = 0;
    for (struct layout layout = open_layout(lua); next_field(&layout);) {
        luaL_argcheck(lua, layout.letter != 's', 1, "option 's' has no fixed size");
        luaL_argcheck(lua, layout.letter != 'c' || layout.size, 1, "option 'c0' has no fixed size");
        size += padding_at(&layout, size) + layout.size;
    }
    lua_pushnumber(lua, (double)size);
    return 1;
}

void libraries_push_struct(lua_State *lua) {
    static const luaL_Reg functions[] = {{"pack", pack}, {"unpack", unpack}, {"size", measure}, {NULL, NULL}};
    lua_newtable(lua);
    luaL_register(lua, NULL, functions);
}
