/*
 * Where LuaJIT's virtual machine differs from Lua 5.1's, no library function can make up for it, so the source is
 * amended before it is compiled. Every line keeps its number.
 *
 *   a .. b            Each operand passes through a helper, which writes a number as Lua 5.1 would.
 *   return lib.f()    It is no tail call, so that an error still has its line and the function's name.
 *   function(...)     It gets the table `arg`, if it uses that and not `...`.
 *   {a, nil, f()}     A list gets the size that decides its length in Lua 5.1, if it has holes.
 */
#pragma once

#include <lua.h>

#include "memory/buffer.h"

/* For source that compiles. Appends a chunk that takes the helpers and returns the amended function; or returns false
   when there is nothing to amend. */
bool rewriter_amend(struct slice source, struct buffer *to);
/* Returns how many it pushed. */
int rewriter_push_helpers(lua_State *lua);
