/* What a script can see: a fixed list of globals, none of which it can change. */
#pragma once

#include <lua.h>

/* Opens the libraries and seals them. Returns the registry's reference to the table behind the globals, through which
   the server can still set them. */
int sandbox_open(lua_State *lua);
