/*
 * Walks a table in an order that depends on its keys alone: the positive integers, the other numbers, the strings by
 * their bytes, false and true. Keys that are tables or functions come last, by address.
 *
 * LuaJIT's own order depends on when each string was made, so that one table could be encoded in several ways.
 */
#pragma once

#include <lua.h>
#include <stdbool.h>

enum {
    ORDER_FEW_MAX = 16
};

/* Pushes the keys of the table at `table` in order, as a value for order_next; or nil if lua_next has that order. In
   these calls no index may count from the top. */
void order_push(lua_State *lua, int table);
/* As lua_next, with the result of order_push at `order`. Fields may be changed or cleared during the walk. */
bool order_next(lua_State *lua, int table, int order);
/* A quicker way, which allocates nothing. Pushes each key with its value above it, leaves the keys' indexes in order in
   `places`, and returns their number. For a table with more keys it pushes nothing, and returns -1. */
int order_push_few(lua_State *lua, int table, int places[ORDER_FEW_MAX]);
/* As lua_next, for a walk that keeps no state of its own. `cache` is a table with weak keys and values. */
bool order_next_cached(lua_State *lua, int table, int cache);
