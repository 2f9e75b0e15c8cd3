/* cjson.encode. It gives the library's text, but with the members of an object in order, and on accounted memory. */
#pragma once

#include <lua.h>

/* In a table's metatable: it is an array even when it is empty. The name is Redis's. */
#define JSON_ARRAY_MARK "__is_cjson_array"

/* A closure whose upvalue is the library's table, from which it reads the settings. */
int json_encode(lua_State *lua);
