/* Functions of Lua's standard libraries that LuaJIT has with other answers than Lua 5.1's. Each list ends with NULL. */
#pragma once

#include <lauxlib.h>

extern const luaL_Reg standard_base_functions[], standard_string_functions[], standard_table_functions[],
    standard_math_functions[];

/* Wrappers of string.find and string.match, of string.gsub, of string.gmatch and of table.insert, which is their
   first upvalue. */
int standard_search(lua_State *lua);
int standard_substitute(lua_State *lua);
int standard_match_all(lua_State *lua);
int standard_insert(lua_State *lua);
/* `tostring` for a value without __tostring. */
int standard_describe(lua_State *lua);
