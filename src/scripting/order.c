#include "scripting/order.h"

#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/slice.h"

enum key_rank {
    RANK_INDEX,
    RANK_NUMBER,
    RANK_STRING,
    RANK_BOOLEAN,
    RANK_OTHER
};

struct ordered_key {
    enum key_rank rank;
    int slot; /* in the environment of the key_order, which keeps the key alive */
    union {
        double number;
        struct slice string;
    };
};

/* A userdata. */
struct key_order {
    size_t count, next;
    struct ordered_key keys[];
};

static inline struct ordered_key describe(lua_State *lua, int index) {
    struct ordered_key key = {.rank = RANK_STRING};
    switch (lua_type(lua, index)) {
    case LUA_TSTRING:
        key.string.data = lua_tolstring(lua, index, &key.string.length);
        return key;
    case LUA_TNUMBER:
        key.number = lua_tonumber(lua, index);
        key.rank = key.number >= 1 && key.number < INT_MAX && (int)key.number == key.number ? RANK_INDEX : RANK_NUMBER;
        return key;
    case LUA_TBOOLEAN:
        return (struct ordered_key){.rank = RANK_BOOLEAN, .number = lua_toboolean(lua, index)};
    default:
        return (struct ordered_key){.rank = RANK_OTHER, .number = (double)(uintptr_t)lua_topointer(lua, index)};
    }
}

static int compare(const void *left, const void *right) {
    const struct ordered_key *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->rank == RANK_STRING)
        return slice_compare(a->string, b->string);
    return (a->number > b->number) - (a->number < b->number);
}

/* Among `count` keys that are in order. */
static void insert_key(struct ordered_key *keys, size_t count, struct ordered_key key) {
    for (; count && compare(&key, &keys[count - 1]) < 0; count--)
        keys[count] = keys[count - 1];
    keys[count] = key;
}

static size_t count_keys(lua_State *lua, int table, bool *is_ordered) {
    size_t count = 0;
    struct ordered_key previous = {.rank = RANK_INDEX};
    *is_ordered = true;
    for (lua_pushnil(lua); lua_next(lua, table); count++) {
        lua_pop(lua, 1);
        if (*is_ordered) {
            struct ordered_key key = describe(lua, -1);
            *is_ordered = compare(&previous, &key) < 0;
            previous = key;
        }
    }
    return count;
}

/* A weak table may lose keys while this allocates, but none is gained. */
static void push_sorted_keys(lua_State *lua, int table, size_t count) {
    struct key_order *order = lua_newuserdata(lua, sizeof *order + count * sizeof *order->keys);
    *order = (struct key_order){0};
    lua_createtable(lua, (int)count, 0);
    for (lua_pushnil(lua); lua_next(lua, table);) {
        lua_pop(lua, 1);
        struct ordered_key key = describe(lua, -1);
        key.slot = (int)order->count + 1;
        if (count <= ORDER_FEW_MAX)
            insert_key(order->keys, order->count++, key);
        else
            order->keys[order->count++] = key;
        lua_pushvalue(lua, -1);
        lua_rawseti(lua, -3, key.slot);
    }
    lua_setfenv(lua, -2);
    if (count > ORDER_FEW_MAX)
        qsort(order->keys, order->count, sizeof *order->keys, compare);
}

void order_push(lua_State *lua, int table) {
    bool is_ordered;
    size_t count = count_keys(lua, table, &is_ordered);
    if (is_ordered)
        lua_pushnil(lua);
    else
        push_sorted_keys(lua, table, count);
}

int order_push_few(lua_State *lua, int table, int places[ORDER_FEW_MAX]) {
    struct ordered_key keys[ORDER_FEW_MAX];
    int bottom = lua_gettop(lua), count = 0;
    if (!lua_checkstack(lua, 2 * ORDER_FEW_MAX + LUA_MINSTACK))
        return -1;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pushvalue(lua, -2)) {
        if (count == ORDER_FEW_MAX) {
            lua_settop(lua, bottom);
            return -1;
        }
        struct ordered_key key = describe(lua, -2);
        key.slot = bottom + 2 * count + 1;
        insert_key(keys, (size_t)count++, key);
    }
    for (int i = 0; i < count; i++)
        places[i] = keys[i].slot;
    return count;
}

/* Of the first key after the one on top, which need not be among them. */
static size_t position_after(lua_State *lua, const struct key_order *order) {
    if (lua_isnil(lua, -1))
        return 0;
    struct ordered_key key = describe(lua, -1);
    if (order->next > 0 && compare(&key, &order->keys[order->next - 1]) == 0)
        return order->next;
    size_t low = 0, high = order->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare(&order->keys[middle], &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool order_next(lua_State *lua, int table, int order_index) {
    struct key_order *order = lua_touserdata(lua, order_index);
    if (!order)
        return lua_next(lua, table);
    order->next = position_after(lua, order);
    int key = lua_gettop(lua);
    while (order->next < order->count) {
        lua_getfenv(lua, order_index);
        lua_rawgeti(lua, -1, order->keys[order->next++].slot);
        lua_copy(lua, -1, key);
        lua_rawget(lua, table);
        lua_replace(lua, key + 1);
        if (!lua_isnil(lua, -1))
            return true;
        lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
    return false;
}

/* Where the key on top is nil or an index, and the next index has a value, there is no need to look at other keys. */
static bool step_to_next_index(lua_State *lua, int table) {
    struct ordered_key key = lua_isnil(lua, -1) ? (struct ordered_key){.rank = RANK_INDEX} : describe(lua, -1);
    if (key.rank != RANK_INDEX)
        return false;
    lua_rawgeti(lua, table, (int)key.number + 1);
    if (lua_isnil(lua, -1)) {
        lua_pop(lua, 1);
        return false;
    }
    lua_pushnumber(lua, key.number + 1);
    lua_replace(lua, -3);
    return true;
}

/* Replaces the nil on top by the least key and its value. */
static bool step_to_first(lua_State *lua, int table) {
    int least = lua_gettop(lua);
    struct ordered_key least_key = {.rank = RANK_OTHER, .number = INFINITY};
    for (lua_pushnil(lua); lua_next(lua, table);) {
        lua_pop(lua, 1);
        struct ordered_key key = describe(lua, -1);
        if (compare(&key, &least_key) < 0) {
            least_key = key;
            lua_copy(lua, -1, least);
        }
    }
    if (lua_isnil(lua, least)) {
        lua_pop(lua, 1);
        return false;
    }
    lua_pushvalue(lua, least);
    lua_rawget(lua, table);
    return true;
}

static void push_cached(lua_State *lua, int table, int cache) {
    lua_pushvalue(lua, table);
    lua_rawget(lua, cache);
}

/* Takes the value on top. */
static void set_cached(lua_State *lua, int table, int cache) {
    lua_pushvalue(lua, table);
    lua_insert(lua, -2);
    lua_rawset(lua, cache);
}

/* The table may have gained keys since its last walk. */
static void forget_cached(lua_State *lua, int table, int cache) {
    push_cached(lua, table, cache);
    bool is_cached = !lua_isnil(lua, -1);
    lua_pop(lua, 1);
    if (is_cached) {
        lua_pushnil(lua);
        set_cached(lua, table, cache);
    }
}

bool order_next_cached(lua_State *lua, int table, int cache) {
    bool begins = lua_isnil(lua, -1);
    if (begins)
        forget_cached(lua, table, cache);
    if (step_to_next_index(lua, table))
        return true;
    if (begins)
        return step_to_first(lua, table);
    push_cached(lua, table, cache);
    if (lua_isnil(lua, -1)) {
        bool is_ordered;
        lua_pop(lua, 1);
        push_sorted_keys(lua, table, count_keys(lua, table, &is_ordered));
        lua_pushvalue(lua, -1);
        set_cached(lua, table, cache);
    }
    lua_insert(lua, -2);
    int order = lua_gettop(lua) - 1;
    bool found = order_next(lua, table, order);
    lua_remove(lua, order);
    if (!found)
        forget_cached(lua, table, cache);
    return found;
}
